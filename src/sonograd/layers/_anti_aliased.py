"""An activation at a higher rate than its input's."""

from torch import Tensor, nn

from sonograd._core.buffers import TableModule
from sonograd._core.checks import check_integer, check_tensor
from sonograd._core.modes import is_plain
from sonograd._design.fir import design_anti_aliasing
from sonograd.functional._lengths import item_lengths
from sonograd.functional._snake import count_reach, downsample, fused_snake, upsample
from sonograd.layers._snake import Snake
from sonograd.streaming._plan import check_plain, plan
from sonograd.streaming._rules import Rule, frames, pointwise, refuse


class _Filter(TableModule):
    """As in BigVGAN's checkpoints, the taps are ``(1, 1, tap)``."""

    filter: Tensor

    def __init__(self, taps: Tensor) -> None:
        super().__init__()
        self._register_table("filter", taps[None, None])


class _Upsample(_Filter):
    def __init__(self, taps: Tensor, ratio: int) -> None:
        super().__init__(taps)
        self.ratio = ratio

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return upsample(x, self.filter, self.ratio, lengths)


class _Downsample(nn.Module):
    def __init__(self, taps: Tensor, ratio: int) -> None:
        super().__init__()
        self.lowpass, self.ratio = _Filter(taps), ratio

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return downsample(x, self.lowpass.filter, self.ratio, lengths)


class AntiAliased(nn.Module):
    """Run an activation at ``ratio`` times the rate, so that fewer of the harmonics that it makes fold back as aliases.

    The input is interpolated, activated, low-pass filtered and decimated again, without delay and with its edge samples
    repeated. This is BigVGAN's ``Activation1d`` (Lee et al., 2023), whose checkpoints load strictly: the parts are
    ``act``, ``upsample`` and ``downsample``.

    Around a :class:`Snake`, the three steps are one fused kernel in each direction. It saves only the input, and the
    oversampled signal never reaches memory. Any other activation is called on that signal, in the input's dtype.

    Args:
        activation: A module that maps ``(batch, channel, time)`` to the same shape.
        ratio: The factor by which the rate is raised.
        taps: The length of each filter, at least twice the ratio. BigVGAN's filters have six for each unit of ratio.

    Example:
        >>> tone = torch.sin(2 * torch.pi * 0.3 * torch.arange(1000.0))[None, None]  # its harmonic folds back to 0.4
        >>> for layer in (Snake(1), AntiAliased(Snake(1), taps=48)):
        ...     print(f"{2 * torch.fft.rfft(layer(tone)).abs()[0, 0, 400] / 1000:.2f}")
        0.35
        0.02
    """

    def __init__(self, activation: nn.Module, ratio: int = 2, taps: int = 12) -> None:
        super().__init__()
        if not isinstance(activation, nn.Module):
            raise TypeError(f"activation must be a module, such as Snake(channels), but got {activation!r}")
        ratio, taps = check_integer("ratio", ratio, 1, "taps"), check_integer("taps", taps, 1, "taps")
        if taps < 2 * ratio:
            raise ValueError(f"taps must be at least twice the ratio ({ratio}), but got {taps}")
        lowpass = design_anti_aliasing(ratio, taps)
        self.act, self.upsample, self.downsample = activation, _Upsample(lowpass, ratio), _Downsample(lowpass, ratio)

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"ratio={self.upsample.ratio}, taps={self.upsample.filter.numel()}"

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Activate ``(batch, channel, time)``, for a padded batch up to each item's ``lengths``."""
        act, up, down = self.act, self.upsample, self.downsample
        if isinstance(act, Snake) and is_plain(act, Snake) and is_plain(up, _Upsample) and is_plain(down, _Downsample):
            filters = up.filter, down.lowpass.filter
            return fused_snake(x, act.alpha, act.beta, act.log_scale, lengths, filters, up.ratio)
        check_tensor("x", x)
        lengths = item_lengths("x", x, lengths, 2)
        result: Tensor = down(act(up(x))) if lengths is None else down(act(up(x, lengths)), up.ratio * lengths)
        return result

    def streaming_rule(self) -> Rule:
        """An output waits for the last input that the two filters reach, which is 5 steps on by default."""
        check_plain(self.upsample, _Upsample)
        check_plain(self.downsample, _Downsample)
        if any(rule not in (pointwise(), pointwise(-1)) for _, rule in plan(self.act)):
            refuse(self, "its activation does not treat each step alone", "keep the other layers outside it")
        sizes = self.upsample.filter.numel(), self.downsample.lowpass.filter.numel()
        before, after = count_reach(self.upsample.ratio, *sizes)
        return frames(before + 1 + after, left=before)
