"""The spectral losses of vocoders and codecs."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sonograd._design.windows import WindowChoice
from sonograd.losses import MultiResolutionSTFTLoss, MultiScaleMelLoss
from sonograd.losses._arguments import one_each


class _TwoTerms(MultiResolutionSTFTLoss):
    def forward(self, x: Tensor, y: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Spectral convergence and the distance of the log magnitudes, each averaged over the resolutions."""
        _, convergences, distances, _, _ = super().forward(x, y, lengths)
        return torch.stack(convergences).mean(0), torch.stack(distances).mean(0)


def pwg_stft_loss(
    fft_sizes: Sequence[int] = (1024, 2048, 512),
    hop_sizes: Sequence[int] = (120, 240, 50),
    win_lengths: Sequence[int] = (600, 1200, 240),
    window: WindowChoice = "hann_window",
    **options: Any,
) -> MultiResolutionSTFTLoss:
    """Parallel WaveGAN's ``MultiResolutionSTFTLoss`` (kan-bayashi/ParallelWaveGAN 8674037).

    It is :class:`sonograd.losses.MultiResolutionSTFTLoss` with ``eps=1e-7`` and the ``options``, and returns the pair
    of spectral convergence and the distance of the log magnitudes.

    Example:
        >>> target = torch.randn(2, 8000)
        >>> pwg_stft_loss()(2 * target, target)
        (tensor(1.), tensor(0.6931))
    """
    options = {"eps": 1e-7} | options
    return _TwoTerms(fft_sizes, hop_sizes, win_lengths, window, output="full", **options)


def audiocraft_stft_loss(
    fft_sizes: Sequence[int] = (1024, 2048, 512),
    hop_sizes: Sequence[int] = (120, 240, 50),
    win_lengths: Sequence[int] = (600, 1200, 240),
    window: WindowChoice = "hann_window",
    w_sc: float = 0.1,
    w_log_mag: float = 0.1,
    **options: Any,
) -> MultiResolutionSTFTLoss:
    """AudioCraft's ``MRSTFTLoss`` (facebookresearch/audiocraft 896ec7c). Its training recipe sets both weights to 0.5.

    It is :class:`sonograd.losses.MultiResolutionSTFTLoss`, which gets the ``options``, with ``eps=1e-7`` and
    ``log_eps=2^-23``. The original also adds 2^-23 to the target's norm, which is never below 1e-2 at these sizes.

    Example:
        >>> target = torch.randn(2, 1, 8000)
        >>> audiocraft_stft_loss()(2 * target, target)
        tensor(0.1693)
    """
    options = {"eps": 1e-7, "log_eps": 2**-23} | options
    return MultiResolutionSTFTLoss(fft_sizes, hop_sizes, win_lengths, window, w_sc, w_log_mag, **options)


def audiocraft_mel_loss(
    sample_rate: int,
    fft_sizes: Sequence[int] = (64, 128, 256, 512, 1024),
    n_mels: int = 64,
    *,
    normalized: bool = False,
    alphas: bool = True,
    **options: Any,
) -> MultiScaleMelLoss:
    """AudioCraft's ``MultiScaleMelSpectrogramLoss`` (facebookresearch/audiocraft 896ec7c).

    On the bands of :func:`audiocraft_mel`, each scale adds their mean absolute difference and the mean squared one of
    their logarithms. Its training recipe has ``f_min=64, normalized=True, alphas=False``.

    Args:
        sample_rate: Samples per second.
        fft_sizes: Samples in a frame, for each scale.
        n_mels: The number of bands.
        normalized: Divide the transform by the window's norm, and the loss by the sum of all the weights.
        alphas: Weigh the logarithms of a scale by ``sqrt(n_fft - 1)``.
        **options: Further arguments of :class:`sonograd.losses.MultiScaleMelLoss`, such as ``f_min``.

    Example:
        >>> audiocraft_mel_loss(24000)(torch.randn(2, 1, 8000), torch.randn(2, 1, 8000)).shape
        torch.Size([])
    """
    weights = [math.sqrt(size - 1) if alphas else 1.0 for size in one_each("fft_sizes", fft_sizes)]
    total = sum(weights) + len(weights) if normalized else 1.0
    settings: dict[str, Any] = {
        "padding": "same_ceil",
        "power": 2.0,
        "norm": None,
        "mel_scale": "htk",
        "w_log_mag": [weight / total for weight in weights],
        "w_lin_mag": 1 / total,
        "log_floor": 0.0,
        "log_offset": 1e-5,
        "log_distance": "L2",
    }
    return MultiScaleMelLoss(sample_rate, fft_sizes, n_mels, normalized=normalized, **settings | options)


def dac_stft_loss(fft_sizes: Sequence[int] = (2048, 512), **options: Any) -> MultiScaleMelLoss:
    """DAC's ``MultiScaleSTFTLoss`` (descriptinc/descript-audio-codec c7cfc5d).

    It is :class:`sonograd.losses.MultiScaleMelLoss`, which gets the ``options``, without bands. Each scale adds the
    mean absolute differences of the magnitudes ``A``, and of ``2 log10 max(A, 1e-5)``.

    Example:
        >>> dac_stft_loss()(torch.randn(2, 1, 8000), torch.randn(2, 1, 8000)).shape
        torch.Size([])
    """
    options = {"w_log_mag": 2.0, "w_lin_mag": 1.0} | options
    return MultiScaleMelLoss(None, fft_sizes, None, **options)


def dac_mel_loss(sample_rate: int, *settings: Any, **options: Any) -> MultiScaleMelLoss:
    """The seven-scale mel loss of DAC's recipe (descriptinc/descript-audio-codec c7cfc5d).

    It is :class:`sonograd.losses.MultiScaleMelLoss`, which gets all arguments, with its defaults. DAC weighs it by 15.

    Example:
        >>> dac_mel_loss(44100)(torch.randn(2, 1, 8000), torch.randn(2, 1, 8000)).shape
        torch.Size([])
    """
    return MultiScaleMelLoss(sample_rate, *settings, **options)


def bigvgan_mel_loss(sample_rate: int, *settings: Any, **options: Any) -> MultiScaleMelLoss:
    """BigVGAN v2's ``MultiScaleMelSpectrogramLoss`` (NVIDIA/BigVGAN 7d2b454), which its recipe weighs by 15.

    It is the same as :func:`dac_mel_loss`. The first version of BigVGAN has 45 times the mean absolute difference of
    two :func:`bigvgan_mel` instead.

    Example:
        >>> target = torch.randn(2, 1, 8000)
        >>> bigvgan_mel_loss(24000)(10 * target, target).round(decimals=3)  # a decade at each of seven scales
        tensor(7.)
    """
    return dac_mel_loss(sample_rate, *settings, **options)
