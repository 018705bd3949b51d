"""From samples to the levels of bins or bands, by the fused kernel where it serves."""

import torch
from torch import Tensor

from sonograd._core import dft, padded, safe
from sonograd._core.framing import as_rows, fit_length
from sonograd._core.graphs import constant
from sonograd._core.precision import matmul
from sonograd._core.stft import Edges, fft
from sonograd._kernels.bands import Analysis, Cleaning, fused_bands, serves_frames
from sonograd.compliance.kaldi._frames import (
    Conditioning,
    Sizes,
    check_steps,
    cut_frames,
    design_window,
    extend,
    least_length,
    log_energy,
    shape_frames,
)


def _try_fused(
    samples: Tensor, sizes: Sizes, steps: Conditioning, lengths: Tensor | None, bank: Tensor | None, use_power: bool
) -> Tensor | None:
    """The levels, or ``None`` if no kernel serves them. Dither is drawn for each frame, so the frames must be made."""
    # The compiler cannot pass a size that was rounded from symbolic milliseconds into a backward pass.
    sizes = Sizes(constant(sizes.frame), constant(sizes.hop), constant(sizes.n_fft), sizes.snip_edges)
    cleaning = Cleaning(steps.remove_dc_offset, steps.preemphasis_coefficient)
    analysis = Analysis(sizes.n_fft, sizes.hop, Edges(0), use_power, cleaning=cleaning)
    if steps.dither != 0 or not serves_frames(samples, sizes.frame, analysis):
        return None
    if samples.shape[-1] < least_length(sizes):
        return None
    if lengths is None:
        ends = None
    else:
        ends = padded.row_lengths(samples, (lengths + sizes.frame - least_length(sizes)).clamp_min(0))
    if bank is None:
        bank = torch.eye(sizes.n_fft // 2 + 1, dtype=samples.dtype, device=samples.device)
    signal = samples if sizes.snip_edges else extend(samples, sizes, lengths)
    window = design_window(sizes, steps, samples.dtype, samples.device)
    levels = fused_bands(as_rows(signal), window, bank, analysis, ends)
    return levels.view(*samples.shape[:-1], *levels.shape[1:])


def _bin_levels(frames: Tensor, sizes: Sizes, exponent: float) -> Tensor:
    if dft.should_multiply(sizes.n_fft):
        real, imag = dft.transform(frames, frames.new_ones(sizes.frame), sizes.n_fft, 0, True)
        return safe.magnitude_of_parts(real, imag, exponent)
    return safe.magnitude(fft(fit_length(frames, sizes.n_fft)), exponent)


def analyse(
    samples: Tensor,
    sizes: Sizes,
    steps: Conditioning,
    lengths: Tensor | None,
    bank: Tensor | None,
    use_power: bool,
    energy_floor: float | None,
) -> tuple[Tensor, Tensor | None]:
    """The levels ``(..., frame, band)``, or those of the bins if there is no bank; and with a floor, the log energy."""
    check_steps(steps)
    if bank is not None:
        bank = bank.to(samples.dtype)
    levels: Tensor | None = None
    if not torch.jit.is_scripting():
        levels = _try_fused(samples, sizes, steps, lengths, bank, use_power)
    if levels is not None and energy_floor is None:
        return levels, None

    frames = cut_frames(samples, sizes, steps, lengths)
    shaped = shape_frames(frames, sizes, steps) if levels is None or not steps.raw_energy else frames
    if levels is None:
        levels = _bin_levels(shaped, sizes, 2.0 if use_power else 1.0)
        if bank is not None:
            levels = matmul(levels, bank)
    return levels, None if energy_floor is None else log_energy(frames if steps.raw_energy else shaped, energy_floor)
