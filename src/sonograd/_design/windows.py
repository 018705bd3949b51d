"""Windows, from the functions that users name or pass."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from sonograd._core.checks import check_real, check_window

_NAMES = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window", "ones"]

#: The ``window`` of a loss.
WindowChoice: TypeAlias = str | Callable[..., Tensor]


def design_window(window_fn: Callable[..., Tensor], win_length: int, options: Mapping[str, Any] | None) -> Tensor:
    """Call ``window_fn(win_length, **options)``, in float64 and on the CPU as far as it lets itself be told."""
    if not callable(window_fn):
        raise TypeError(f"window_fn must be a function such as torch.hann_window, but got {window_fn!r}")
    options = dict(options or {})
    if "dtype" in options or _takes_dtype(window_fn):
        options["dtype"] = torch.float64
    if "device" in options:
        options["device"] = "cpu"
    with torch.device("cpu"):
        window = window_fn(win_length, **options)
        window = torch.ones(win_length) if window is None else window  # as in torch.stft
    check_window(window, win_length)
    check_real("window", window)
    return window.detach().to(torch.float64, copy=True)


def check_window_choice(window: WindowChoice) -> None:
    """Require a function, or the name of one of PyTorch's."""
    if not callable(window) and not (isinstance(window, str) and window in _NAMES):
        raise ValueError(f"window must be one of {_NAMES} or a function that makes a window, but got {window!r}")


def design_chosen_window(window: WindowChoice, win_length: int) -> Tensor:
    """The window that a function gives, or ``torch.<window>``."""
    check_window_choice(window)
    return design_window(getattr(torch, window) if isinstance(window, str) else window, win_length, None)


def kaiser_beta(attenuation: float) -> float:
    """The shape of the Kaiser window for a filter whose stop band is ``attenuation`` decibels down."""
    excess = max(attenuation - 21, 0)
    return 0.1102 * (attenuation - 8.7) if attenuation > 50 else 0.5842 * math.pow(excess, 0.4) + 0.07886 * excess


def _takes_dtype(function: Callable[..., Tensor]) -> bool:
    try:
        return "dtype" in inspect.signature(function).parameters
    except ValueError:  # PyTorch's built-in factories have no signature, and all take a dtype
        return True
