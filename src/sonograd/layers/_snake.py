"""The periodic activation of vocoders and codecs."""

from typing import Any

import torch
from torch import Tensor, nn

from sonograd._core.checks import check_integer
from sonograd.functional._snake import fused_snake
from sonograd.streaming._rules import Rule, pointwise


class Snake(nn.Module):
    """The activation ``x + sin(alpha * x) ** 2 / alpha``, with a frequency ``alpha`` that each channel learns.

    It gives a network that makes waveforms a bias towards periodic signals. One fused kernel runs in each direction,
    and saves only the input; see :func:`sonograd.functional.snake`. The parameters are ``(channels,)``, as in BigVGAN
    and Stable Audio. Those of DAC's and RAVE's checkpoints, ``(1, channels, 1)`` and ``(channels, 1)``, load as well.

    Args:
        channels: The number of channels.
        beta: Divide by a second parameter, ``beta``, as BigVGAN's ``SnakeBeta`` does.
        log_scale: Let the parameters hold natural logarithms. Either way, the frequency and the divisor start at 1.

    Example:
        >>> Snake(channels=1)(torch.tensor([[[0.0, torch.pi / 2, torch.pi]]]))
        tensor([[[0.0000, 2.5708, 3.1416]]], grad_fn=<_FunctionBackward>)
    """

    def __init__(self, channels: int, *, beta: bool = False, log_scale: bool = False) -> None:
        super().__init__()
        self.channels, self.log_scale = check_integer("channels", channels, 1, "bands"), log_scale
        self.alpha = nn.Parameter(torch.empty(self.channels))
        self.beta = nn.Parameter(torch.empty(self.channels)) if beta else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the parameters to their first values, as is needed after ``to_empty``."""
        for parameter in self.parameters():
            nn.init.constant_(parameter, 0.0 if self.log_scale else 1.0)

    def extra_repr(self) -> str:
        """The settings, for ``print(module)``."""
        return f"{self.channels}, beta={self.beta is not None}, log_scale={self.log_scale}"

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Activate ``(batch, channel, time)``, for a padded batch up to each item's ``lengths``."""
        return fused_snake(x, self.alpha, self.beta, self.log_scale, lengths)

    def streaming_rule(self) -> Rule:
        """Each step is activated alone."""
        return pointwise(-1)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for key in (prefix + "alpha", prefix + "beta"):
            stored = state_dict.get(key)
            if isinstance(stored, Tensor) and stored.shape in ((1, self.channels, 1), (self.channels, 1)):
                state_dict[key] = stored.detach().flatten()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
