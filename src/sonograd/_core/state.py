"""Modules whose documented job is to keep state."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


class StateModule(nn.Module):
    """A module whose buffers are running sums, which follow ``.to()`` in their device only.

    A cast to half precision would round them away, and one to a real dtype would drop their imaginary parts.
    """

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for name, state in list(self.named_buffers(recurse=False)):
            device = fn(torch.empty(0, device=state.device)).device
            self._buffers[name] = torch.zeros_like(state, device=device) if state.is_meta else state.to(device)
        for child in self.children() if recurse else ():
            child._apply(fn)
        return self
