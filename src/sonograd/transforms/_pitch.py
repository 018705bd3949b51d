"""Changes of speed, of tempo and of pitch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_framing, check_integer, check_waveform
from sonograd._core.framing import fit_length
from sonograd._core.graphs import refuse_export
from sonograd._core.precision import restore
from sonograd._design.sinc import Lowpass
from sonograd._design.windows import design_window
from sonograd.functional._pitch import change_tempo, shift_rates, speed_lengths, speed_rates
from sonograd.functional._stretch import check_rate, phase_vocoder
from sonograd.transforms._resample import Resample, Resampling


class Speed(nn.Module):
    """Play a clip faster or slower, which also changes its pitch; see :func:`sonograd.functional.speed`.

    Args:
        orig_freq: The sample rate.
        factor: Above 1 is faster and shorter.

    Example:
        >>> faster, lengths = Speed(16000, 1.25)(torch.randn(2, 1000), torch.tensor([1000, 501]))
        >>> faster.shape, lengths
        (torch.Size([2, 800]), tensor([800, 401]))
    """

    def __init__(self, orig_freq: int, factor: float) -> None:
        super().__init__()
        self.orig_freq = orig_freq
        self.factor = factor
        self.source_sample_rate, self.target_sample_rate = speed_rates(orig_freq, factor)
        self.resampler = Resample(self.source_sample_rate, self.target_sample_rate)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Resample ``(..., time)``, and give the new lengths if there are any."""
        check_waveform("waveform", waveform)  # also at the speed of 1, which would let anything pass
        return self.resampler(waveform), speed_lengths(lengths, self.source_sample_rate, self.target_sample_rate)


class SpeedPerturbation(nn.Module):
    """Apply a :class:`Speed` that is drawn anew on each call, for the whole batch and also in ``eval`` mode.

    Args:
        orig_freq: The sample rate.
        factors: The speeds, all equally likely.

    Example:
        >>> SpeedPerturbation(16000, [0.8, 1.0, 1.25])(torch.randn(1000))[0].shape[0] in (1250, 1000, 800)
        True
    """

    def __init__(self, orig_freq: int, factors: Sequence[float]) -> None:
        super().__init__()
        self.speeders = nn.ModuleList(Speed(orig_freq, factor) for factor in factors)
        if not self.speeders:
            raise ValueError(f"factors must hold at least one speed, but got {factors}")

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Resample ``(..., time)``, and give the new lengths if there are any."""
        refuse_export("SpeedPerturbation", "a graph would keep one draw; use Speed")
        chosen = int(torch.randint(len(self.speeders), [], device=torch.device("cpu")))
        for index, speeder in enumerate(self.speeders):  # TorchScript cannot subscript modules by a variable
            if index == chosen:
                waveform, lengths = speeder(waveform, lengths)
        return waveform, lengths


class PitchShift(Resampling):
    """Change the pitch and keep the duration; see :func:`sonograd.functional.pitch_shift`.

    It has nothing to train. Its ``kernel`` is a compact buffer, as in :class:`Resample`.

    Args:
        sample_rate: Samples per second.
        n_steps: Steps up, or down if negative. It may have a fraction.
        bins_per_octave: Steps in an octave.
        n_fft: Samples in a frame.
        win_length: Samples in the window; by default ``n_fft``.
        hop_length: Samples from one frame to the next; by default ``win_length // 4``.
        window_fn: What makes the window, given its length.
        wkwargs: Its further arguments.

    Example:
        >>> PitchShift(44100, 4)(torch.randn(2, 44100)).shape
        torch.Size([2, 44100])
    """

    __constants__ = ("sample_rate", "n_steps", "bins_per_octave", "n_fft", "win_length", "hop_length")
    window: Tensor

    def __init__(
        self,
        sample_rate: int,
        n_steps: int,
        bins_per_octave: int = 12,
        n_fft: int = 512,
        win_length: int | None = None,
        hop_length: int | None = None,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        wkwargs: dict[str, Any] | None = None,
    ) -> None:
        tempo, stretched_rate = shift_rates(sample_rate, n_steps, bins_per_octave)
        super().__init__(stretched_rate, sample_rate, Lowpass(6.0, 0.99, None))
        self._tempo = tempo
        self.sample_rate = sample_rate
        self.n_steps = n_steps
        self.bins_per_octave = bins_per_octave
        n_fft, _, win_length = check_framing(n_fft, 1, win_length)
        hop_length = win_length // 4 if hop_length is None else hop_length
        self.n_fft, self.hop_length, self.win_length = check_framing(n_fft, hop_length, win_length, invertible=True)
        self._register_table("window", design_window(window_fn, self.win_length, wkwargs))

    def forward(self, waveform: Tensor) -> Tensor:
        """Shift ``(..., time)``."""
        check_waveform("waveform", waveform)
        stretched = change_tempo(waveform, self._tempo, self.window, self.n_fft, self.hop_length, self.win_length)
        return restore(fit_length(self._resample(stretched, None), waveform.shape[-1]), waveform)


class TimeStretch(TableModule):
    """Play a complex spectrogram faster or slower at the same pitch; see :func:`sonograd.functional.phase_vocoder`.

    At a bin that is exactly zero no derivative exists, and its gradient is zero.

    Args:
        hop_length: The hop of the STFT; by default ``n_freq - 1``.
        n_freq: Its number of bins. These two make the buffer ``phase_advance``, and do not change the result.
        fixed_rate: The rate, unless ``forward`` is given one. Above 1 is faster.

    Example:
        >>> spectrogram = sonograd.transforms.Spectrogram(power=None)(torch.randn(2, 16000))
        >>> TimeStretch(fixed_rate=0.8)(spectrogram).shape
        torch.Size([2, 201, 102])
    """

    __constants__ = ("fixed_rate",)
    phase_advance: Tensor

    def __init__(self, hop_length: int | None = None, n_freq: int = 201, fixed_rate: float | None = None) -> None:
        super().__init__()
        n_freq = check_integer("n_freq", n_freq, 2, "frame")
        hop_length = check_integer("hop_length", n_freq - 1 if hop_length is None else hop_length, 1, "samples")
        if fixed_rate is not None:
            check_rate("fixed_rate", fixed_rate)
        self.fixed_rate = None if fixed_rate is None else float(fixed_rate)
        radians_per_sample = torch.linspace(0, math.pi, n_freq, dtype=torch.float64, device="cpu")
        self._register_table("phase_advance", hop_length * radians_per_sample[:, None])

    def forward(self, complex_specgrams: Tensor, overriding_rate: float | None = None) -> Tensor:
        """Stretch complex ``(..., freq, time)``, or real pairs ``(..., freq, time, 2)``, and answer in kind."""
        if overriding_rate is not None:
            return phase_vocoder(complex_specgrams, overriding_rate, self.phase_advance)
        if self.fixed_rate is None:
            raise ValueError("overriding_rate must be given, since the module has no fixed_rate")
        return phase_vocoder(complex_specgrams, self.fixed_rate, self.phase_advance)
