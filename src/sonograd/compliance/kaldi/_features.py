"""The three features."""

import math
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from sonograd._core import padded
from sonograd._core.checks import check_finite, check_integer
from sonograd._core.framing import Framing, count_each_frames
from sonograd._core.graphs import precomputed, require_fixed
from sonograd._core.precision import matmul
from sonograd._design.banks import design_dct
from sonograd.compliance.kaldi._banks import Bands, design_bank
from sonograd.compliance.kaldi._frames import analyse, check_steps, floored_log, kaldi_framing, pick_channel
from sonograd.functional._lengths import as_lengths, item_lengths


def _with_energy(features: Tensor, energy: Tensor | None, htk_compat: bool) -> Tensor:
    if energy is None:
        return features
    return torch.cat([features, energy] if htk_compat else [energy, features], -1)


def _least_samples(min_duration: float, sample_frequency: float) -> int:
    check_finite("min_duration", min_duration)
    return math.ceil(min_duration * sample_frequency)


def _count_frames(lengths: Tensor, framing: Framing, least: int) -> Tensor:
    return count_each_frames(lengths, framing) * (lengths >= least)


def _finished(
    features: Tensor, subtract_mean: bool, samples: Tensor, lengths: Tensor | None, framing: Framing, least: int
) -> Tensor:
    if lengths is None and least > 0:
        require_fixed("a feature with min_duration", [samples.shape[-1]])
    if lengths is None and samples.shape[-1] < least:
        return features[..., :0, 0]
    n_frames = None if lengths is None else _count_frames(lengths, framing, least)
    return padded.keep(features - padded.mean(features, n_frames, -2) if subtract_mean else features, n_frames, -2)


def spectrogram(
    waveform: Tensor,
    blackman_coeff: float = 0.42,
    channel: int = -1,
    dither: float = 0.0,
    energy_floor: float = 1.0,
    frame_length: float = 25.0,
    frame_shift: float = 10.0,
    min_duration: float = 0.0,
    preemphasis_coefficient: float = 0.97,
    raw_energy: bool = True,
    remove_dc_offset: bool = True,
    round_to_power_of_two: bool = True,
    sample_frequency: float = 16000.0,
    snip_edges: bool = True,
    subtract_mean: bool = False,
    window_type: str = "povey",
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute Kaldi's log power spectrogram, in which the frame's log energy takes the place of the bin at 0 Hz.

    Each frame is dithered, freed of its mean, pre-emphasised and windowed, in that order. No logarithm is taken of less
    than 1.2e-7, and below a floor the gradient is zero.

    Args:
        waveform: Samples, ``(..., channel, time)``.
        blackman_coeff: The constant term of the ``"blackman"`` window.
        channel: The one channel to use; -1 is the first too.
        dither: The deviation of normal noise that is added to each frame.
        energy_floor: The least energy of a frame.
        frame_length: Milliseconds in a frame.
        frame_shift: Milliseconds from one frame to the next.
        min_duration: A clip of fewer seconds gives an empty result, ``(..., 0)``.
        preemphasis_coefficient: How much of the sample before is taken from each, from 0 to 1.
        raw_energy: Measure the energy before pre-emphasis and the window.
        remove_dc_offset: Take its mean from each frame.
        round_to_power_of_two: Fill each frame up with zeros to a power of two.
        sample_frequency: Samples per second.
        snip_edges: Use only frames that lie within the clip, which may be none. If false there is a frame centred on
            each shift, and the clip is mirrored at its ends.
        subtract_mean: Take its mean over time from each feature.
        window_type: ``"povey"``, ``"hamming"``, ``"hanning"``, ``"blackman"`` or ``"rectangular"``.
        lengths: The samples of each item of a padded ``(batch, channel, time)``. Its frames are what it would give
            alone, and then zeros; see :func:`output_lengths`.

    Returns:
        The features, ``(..., frame, n_fft // 2 + 1)``, in float32 or wider.

    Example:
        >>> spectrogram(torch.randn(1, 16000)).shape
        torch.Size([98, 257])
    """
    framing = kaldi_framing(sample_frequency, frame_length, frame_shift, snip_edges)
    options = dither, remove_dc_offset, preemphasis_coefficient, window_type, blackman_coeff, raw_energy
    steps = check_steps(framing, round_to_power_of_two, *options)
    samples, lengths = pick_channel(waveform, channel), item_lengths("waveform", waveform, lengths, 2)
    levels, energy = analyse(samples, steps, lengths, None, True, energy_floor)
    features = _with_energy(floored_log(levels[..., 1:]), energy, False)
    return _finished(features, subtract_mean, samples, lengths, framing, _least_samples(min_duration, sample_frequency))


def fbank(
    waveform: Tensor,
    blackman_coeff: float = 0.42,
    channel: int = -1,
    dither: float = 0.0,
    energy_floor: float = 1.0,
    frame_length: float = 25.0,
    frame_shift: float = 10.0,
    high_freq: float = 0.0,
    htk_compat: bool = False,
    low_freq: float = 20.0,
    min_duration: float = 0.0,
    num_mel_bins: int = 23,
    preemphasis_coefficient: float = 0.97,
    raw_energy: bool = True,
    remove_dc_offset: bool = True,
    round_to_power_of_two: bool = True,
    sample_frequency: float = 16000.0,
    snip_edges: bool = True,
    subtract_mean: bool = False,
    use_energy: bool = False,
    use_log_fbank: bool = True,
    use_power: bool = True,
    vtln_high: float = -500.0,
    vtln_low: float = 100.0,
    vtln_warp: float = 1.0,
    window_type: str = "povey",
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute Kaldi's mel filter bank features. For the floors and the other arguments, see :func:`spectrogram`.

    Args:
        waveform: Samples, ``(..., channel, time)``.
        high_freq: Where the highest band ends, in Hz. Zero or less counts from the Nyquist frequency.
        htk_compat: Put the energy last, and not first.
        low_freq: Where the lowest band begins, in Hz.
        num_mel_bins: The number of bands.
        use_energy: Add the frame's log energy as a feature.
        use_log_fbank: Take the logarithm of the bands.
        use_power: Add up powers, and not magnitudes.
        vtln_high: The upper cutoff of :func:`vtln_warp_freq`. Less than zero counts from the Nyquist frequency.
        vtln_low: The lower one.
        vtln_warp: Its factor; 1 for no warping.

    Returns:
        The features, ``(..., frame, num_mel_bins + use_energy)``, in float32 or wider.

    Example:
        >>> fbank(torch.randn(4, 1, 16000), num_mel_bins=80).shape
        torch.Size([4, 98, 80])
    """
    framing = kaldi_framing(sample_frequency, frame_length, frame_shift, snip_edges)
    options = dither, remove_dc_offset, preemphasis_coefficient, window_type, blackman_coeff, raw_energy
    steps = check_steps(framing, round_to_power_of_two, *options)
    bands = Bands(num_mel_bins, low_freq, high_freq, vtln_low, vtln_high, vtln_warp)
    samples, lengths = pick_channel(waveform, channel), item_lengths("waveform", waveform, lengths, 2)
    bank = design_bank(bands, steps.cleaning.n_fft, sample_frequency, samples.device)[0]
    levels, energy = analyse(samples, steps, lengths, bank, use_power, energy_floor if use_energy else None)
    features = _with_energy(floored_log(levels) if use_log_fbank else levels, energy, htk_compat)
    return _finished(features, subtract_mean, samples, lengths, framing, _least_samples(min_duration, sample_frequency))


@precomputed
def _liftered_dct(num_ceps: int, num_mel_bins: int, cepstral_lifter: float, device: torch.device) -> Tensor:
    num_ceps = check_integer("num_ceps", num_ceps)
    check_finite("cepstral_lifter", cepstral_lifter)
    if num_ceps > num_mel_bins:
        raise ValueError(f"num_ceps must be at most num_mel_bins ({num_mel_bins}), but got {num_ceps}")
    dct = design_dct(num_ceps, num_mel_bins, "ortho", device)
    if cepstral_lifter == 0:
        return dct
    orders = torch.arange(num_ceps, dtype=dct.dtype, device=device)
    return dct * (1 + cepstral_lifter / 2 * (orders * (math.pi / cepstral_lifter)).sin())


def mfcc(
    waveform: Tensor,
    blackman_coeff: float = 0.42,
    cepstral_lifter: float = 22.0,
    channel: int = -1,
    dither: float = 0.0,
    energy_floor: float = 1.0,
    frame_length: float = 25.0,
    frame_shift: float = 10.0,
    high_freq: float = 0.0,
    htk_compat: bool = False,
    low_freq: float = 20.0,
    num_ceps: int = 13,
    min_duration: float = 0.0,
    num_mel_bins: int = 23,
    preemphasis_coefficient: float = 0.97,
    raw_energy: bool = True,
    remove_dc_offset: bool = True,
    round_to_power_of_two: bool = True,
    sample_frequency: float = 16000.0,
    snip_edges: bool = True,
    subtract_mean: bool = False,
    use_energy: bool = False,
    vtln_high: float = -500.0,
    vtln_low: float = 100.0,
    vtln_warp: float = 1.0,
    window_type: str = "povey",
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute Kaldi's MFCC, the DCT of :func:`fbank`. For the other arguments, see that and :func:`spectrogram`.

    Args:
        waveform: Samples, ``(..., channel, time)``.
        cepstral_lifter: With this as ``L``, coefficient ``k`` is scaled by ``1 + L / 2 sin(pi k / L)``; 0 for none.
        htk_compat: Put coefficient 0 last. Unless it is the energy, it is then also multiplied by ``sqrt(2)``.
        num_ceps: The number of coefficients, at most ``num_mel_bins``.
        use_energy: Replace coefficient 0 by the frame's log energy.

    Returns:
        The features, ``(..., frame, num_ceps)``, in float32 or wider.

    Example:
        >>> mfcc(torch.randn(1, 16000)).shape
        torch.Size([98, 13])
    """
    framing = kaldi_framing(sample_frequency, frame_length, frame_shift, snip_edges)
    options = dither, remove_dc_offset, preemphasis_coefficient, window_type, blackman_coeff, raw_energy
    steps = check_steps(framing, round_to_power_of_two, *options)
    bands = Bands(num_mel_bins, low_freq, high_freq, vtln_low, vtln_high, vtln_warp)
    samples, lengths = pick_channel(waveform, channel), item_lengths("waveform", waveform, lengths, 2)
    bank = design_bank(bands, steps.cleaning.n_fft, sample_frequency, samples.device)[0]
    levels, energy = analyse(samples, steps, lengths, bank, True, energy_floor if use_energy else None)
    dct = _liftered_dct(num_ceps, num_mel_bins, cepstral_lifter, levels.device)
    cepstra = matmul(floored_log(levels), dct.to(levels.dtype))
    if energy is None:
        energy = cepstra[..., :1] * (math.sqrt(2) if htk_compat else 1.0)
    features = _with_energy(cepstra[..., 1:], energy, htk_compat)
    return _finished(features, subtract_mean, samples, lengths, framing, _least_samples(min_duration, sample_frequency))


def output_lengths(lengths: Tensor, **options: Any) -> Tensor:
    """Count the frames that the features have for clips of these lengths.

    Args:
        lengths: Numbers of samples, of any shape.
        **options: The arguments that :func:`spectrogram`, :func:`fbank` or :func:`mfcc` is given. Those that have no
            bearing on the frames are ignored.

    Example:
        >>> output_lengths(torch.tensor([16000, 400, 399]), num_mel_bins=80)
        tensor([98,  1,  0])
    """
    unknown = sorted(options.keys() - _DEFAULTS.keys())
    if unknown:
        raise TypeError(f"options must be arguments of spectrogram, fbank or mfcc, but got {unknown}")
    given = _DEFAULTS | options
    rate = given["sample_frequency"]
    framing = kaldi_framing(rate, given["frame_length"], given["frame_shift"], given["snip_edges"])
    return _count_frames(as_lengths(lengths), framing, _least_samples(given["min_duration"], rate))


_DEFAULTS = {name: each.default for feature in (fbank, mfcc) for name, each in signature(feature).parameters.items()}
