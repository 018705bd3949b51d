"""The spectral losses of models that separate, encode and synthesise music."""

import math
from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor, nn

from sonograd._core.checks import check_integer, check_waveform
from sonograd.functional._pairs import waveforms
from sonograd.functional._spectral_loss import relative_loss
from sonograd.losses import (
    ComplexSTFTLoss,
    MultiResolutionSTFTLoss,
    MultiScaleMelLoss,
    STFTLoss,
    SumAndDifferenceSTFTLoss,
)
from sonograd.losses._arguments import one_each
from sonograd.losses._stft import resolutions_of


def _quarter_hops(fft_sizes: Sequence[int]) -> tuple[list[int], list[int], list[int]]:
    """The frames, hops and windows of resolutions whose windows fill the frame and overlap by three quarters."""
    sizes = one_each("fft_sizes", fft_sizes)
    return sizes, [size // 4 for size in sizes], sizes


class _RoFormerLoss(ComplexSTFTLoss):
    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(..., time)``, which is cut to the estimate's length."""
        check_waveform("input", input)
        check_waveform("target", target)
        return len(self.scales) * super().forward(input, target[..., : input.shape[-1]], lengths)


def roformer_stft_loss(
    win_lengths: Sequence[int] = (4096, 2048, 1024, 512, 256),
    hop_size: int = 147,
    least_fft_size: int = 2048,
    **options: Any,
) -> ComplexSTFTLoss:
    """The spectral part of the loss of BS-RoFormer and Mel-Band RoFormer (lucidrains/BS-RoFormer 1ccb8a8).

    It is the sum over the windows of the mean of ``abs(X - Y)``, for complex STFTs whose frames have at least
    ``least_fft_size`` samples. The original adds the L1 distance of the waveforms to it. As there, a target that is
    longer than the estimate is cut. The ``options`` go to :class:`sonograd.losses.ComplexSTFTLoss`.

    Example:
        >>> estimate, target = torch.randn(2, 1, 2, 8000)
        >>> loss = torch.nn.functional.l1_loss(estimate, target) + roformer_stft_loss()(estimate, target)
    """
    widths = one_each("win_lengths", win_lengths)
    least_fft_size, hop_size = (
        check_integer("least_fft_size", least_fft_size, 1, "frame"),
        check_integer("hop_size", hop_size),
    )
    return _RoFormerLoss([max(width, least_fft_size) for width in widths], hop_size, widths, **options)


class _StableAudioLoss(nn.Module):
    def __init__(self, sizes: tuple[list[int], list[int], list[int]], options: dict[str, Any]) -> None:
        super().__init__()
        self.sdstft, self.lrstft = (
            SumAndDifferenceSTFTLoss(*sizes, **options),
            MultiResolutionSTFTLoss(*sizes, **options),
        )

    def forward(self, input: Tensor, target: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate with a target, ``(batch, channel, time)``, of one or two channels."""
        x, y, ends, leading = waveforms("input", input, "target", target, lengths)
        n_channels = leading[-1] if len(leading) > 1 else 1
        if n_channels not in (1, 2):
            raise ValueError(f"input must be mono or stereo, (batch, channel, time), but got {list(input.shape)}")
        # Each row is an item to these losses, and the estimate goes second.
        loss: Tensor = self.lrstft(y, x, ends)
        if n_channels == 2:
            x, y = (each.reshape(len(each) // 2, 2, each.shape[1]) for each in (x, y))
            loss = loss + self.sdstft(y, x, None if ends is None else ends[::2])
        return loss


def stable_audio_stft_loss(
    sample_rate: int, fft_sizes: Sequence[int] = (2048, 1024, 512, 256, 128, 64, 32), **options: Any
) -> nn.Module:
    """The reconstruction loss of Stable Audio's autoencoder (Stability-AI/stable-audio-tools 50049e3).

    It is an A-weighted :class:`sonograd.losses.MultiResolutionSTFTLoss` with hops of a quarter frame, which gets the
    ``options``, except for ``reduction``, ``output`` and ``per_item``. Stereo input ``(batch, 2, time)`` gives the mean
    of that loss on the sum and the difference of the channels, plus its mean on left and right. Mono input, ``(batch,
    1, time)`` or ``(batch, time)``, gives it once. As in the original, the parts are ``sdstft`` and ``lrstft``.

    Spectral convergence is that of each channel alone. Because the original passes the target first, its divisor is the
    norm of the *estimate*, and so it is here. It is thus very large for a silent estimate unless you pass ``sc_floor``.

    Example:
        >>> target = torch.randn(2, 2, 8000)
        >>> stable_audio_stft_loss(44100, eps=0.0)(2 * target, target).round(decimals=3)  # 2 (1/2 + ln 2)
        tensor(2.3860)
    """
    for name in options.keys() & {"reduction", "output", "per_item"}:
        raise TypeError(f"stable_audio_stft_loss takes no {name}, since it always gives one mean over the channels")
    options = {"sample_rate": sample_rate, "perceptual_weighting": True, "per_item": True} | options
    return _StableAudioLoss(_quarter_hops(fft_sizes), options)


class _RaveLoss(MultiResolutionSTFTLoss):
    def forward(self, x: Tensor, y: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compare an estimate ``x`` with a target ``y``, ``(..., time)``. ``lengths`` imply ``per_item``."""
        signals, losses = waveforms("x", x, "y", y, lengths), cast(list[STFTLoss], self.stft_losses)
        resolutions = resolutions_of(losses, signals.trained())
        return relative_loss(signals, resolutions, losses[0]._objective())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for i in range(len(self.stft_losses)):
            if (key := f"{prefix}multiscale_stft.stfts.{i}.window") in state_dict:
                state_dict[f"{prefix}stft_losses.{i}.window"] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def rave_stft_loss(
    fft_sizes: Sequence[int] = (2048, 1024, 512, 256, 128),
    *,
    log_eps: float = 1e-7,
    per_item: bool = False,
    sc_floor: float = 0.0,
) -> nn.Module:
    """RAVE's ``AudioDistanceV1`` (acids-ircam/RAVE f048ec4), whose checkpoints it loads.

    With the magnitudes ``X`` of the estimate and ``Y`` of the target, at hops of a quarter frame, each size adds
    ``mean((X - Y) ** 2) / mean(Y ** 2) + mean(abs(ln(X + log_eps) - ln(Y + log_eps)))``. The original also applies it
    to the bands of its filter bank, as channels.

    Args:
        fft_sizes: Samples in a frame, for each resolution.
        log_eps: See above.
        per_item: Take the means over each item alone. By default they pool the batch, as in the original.
        sc_floor: The least root mean square of ``Y``. Without it, a silent target gives a loss and gradients that
            are finite, but so large that their norm overflows.

    Example:
        >>> target = torch.randn(2, 1, 8000)
        >>> rave_stft_loss()(2 * target, target).round(decimals=3)  # 5 (1 + ln 2)
        tensor(8.4660)
    """
    return _RaveLoss(*_quarter_hops(fft_sizes), eps=0.0, log_eps=log_eps, per_item=per_item, sc_floor=sc_floor)


def ddsp_stft_loss(fft_sizes: Sequence[int] = (4096, 2048, 1024, 512, 256, 128), **options: Any) -> MultiScaleMelLoss:
    """The multi-scale spectral loss of DDSP, in its PyTorch version (acids-ircam/ddsp_pytorch 9db246f).

    It is :class:`sonograd.losses.MultiScaleMelLoss`, which gets the ``options``, without bands. With magnitudes ``A``
    that are divided by ``sqrt(n_fft)``, each size adds the mean absolute differences of ``A`` and of ``ln(A + 1e-7)``.

    Example:
        >>> target = torch.randn(2, 8000)
        >>> ddsp_stft_loss(w_lin_mag=0.0)(2 * target, target).round(decimals=3)  # 6 ln 2
        tensor(4.1590)
    """
    settings: dict[str, Any] = {"w_log_mag": math.log(10), "w_lin_mag": 1.0, "log_floor": 0.0, "log_offset": 1e-7}
    settings |= {"normalized": "frame_length", **options}
    return MultiScaleMelLoss(None, fft_sizes, None, **settings)
