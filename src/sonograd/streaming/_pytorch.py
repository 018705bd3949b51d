"""The rules of PyTorch's own modules, which cannot state them themselves."""

from collections.abc import Callable
from typing import Any

from torch import nn

from sonograd.streaming._rules import Rule, chain, frames, overlap_add, pointwise, refuse, refuse_circular

_ACTIVATIONS = (
    *(nn.CELU, nn.ELU, nn.GELU, nn.Hardshrink, nn.Hardsigmoid, nn.Hardswish, nn.Hardtanh, nn.Identity, nn.LeakyReLU),
    *(nn.LogSigmoid, nn.Mish, nn.ReLU, nn.ReLU6, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Softshrink),
    *(nn.Softsign, nn.Tanh, nn.Tanhshrink, nn.Threshold),
)


def _unless_training(module: nn.Module, what: str, time_dim: int | None = None) -> Rule:
    if module.training:
        refuse(module, f"in training mode it {what}", "call module.eval()")
    return pointwise(time_dim)


def _random(module: nn.Module) -> Rule:
    return _unless_training(module, "would draw other values than it does for the whole clip")


def _batch_norm(module: nn.BatchNorm1d) -> Rule:
    if module.running_mean is None:
        refuse(module, "it takes the mean of the whole clip", "pass track_running_stats=True, and call module.eval()")
    return _unless_training(module, "takes the mean of the whole clip", -1)


def _span(module: nn.Conv1d | nn.ConvTranspose1d) -> int:
    return module.dilation[0] * (module.kernel_size[0] - 1) + 1


def _convolution(module: nn.Conv1d) -> Rule:
    if type(module)._conv_forward is not nn.Conv1d._conv_forward:
        refuse(module, "it has another _conv_forward than Conv1d's", "give its class a streaming_rule() of its own")
    size, padding = _span(module), module.padding
    left = (size - 1) // 2 if padding == "same" else 0 if isinstance(padding, str) else padding[0]
    right = size - 1 - left if padding == "same" else left
    if right > 0:
        refuse_circular(module, "padding_mode", module.padding_mode, "zeros")
    return frames(size, module.stride[0], left, least=right + 1 if module.padding_mode == "reflect" else 1)


def _padding(module: Any) -> Rule:
    if min(module.padding) < 0:
        refuse(module, f"padding={module.padding} cuts the clip", "cut the stream's outputs instead")
    return frames(
        1, 1, module.padding[0], least=max(module.padding) + 1 if isinstance(module, nn.ReflectionPad1d) else 1
    )


RULES: dict[type[nn.Module], Callable[[Any], Rule]] = {
    **dict.fromkeys(_ACTIVATIONS, lambda module: pointwise()),
    **dict.fromkeys((nn.Dropout, nn.RReLU), _random),
    **dict.fromkeys((nn.ConstantPad1d, nn.ReflectionPad1d, nn.ReplicationPad1d), _padding),
    nn.PReLU: lambda module: pointwise(None if module.num_parameters == 1 else -1),
    nn.BatchNorm1d: _batch_norm,
    nn.Linear: lambda module: pointwise(-2),
    nn.Conv1d: _convolution,
    nn.ConvTranspose1d: lambda module: overlap_add(_span(module), module.stride[0], module.padding[0]),
    nn.Sequential: lambda module: chain(*module),
}
