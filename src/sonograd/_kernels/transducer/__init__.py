"""The transducer loss with its gradient written out.

Autograd's way back makes several tensors as large as the logits, which are the largest in such a model. This keeps only
the flow through each edge, and makes one.
"""

from typing import Any

import torch
from torch import Tensor

from sonograd._core.graphs import require_fixed, require_short
from sonograd._kernels import dispatch
from sonograd._kernels.transducer.reference import Lattice, cost_gradient, costs_and_flows, transducer_reference

__all__ = ["Lattice", "transducer"]


class _FromFlows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, lattice: Lattice) -> Tensor:
        costs, flows = costs_and_flows(logits, lattice)
        ctx.save_for_backward(logits, flows)
        ctx.lattice = lattice
        return costs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, flows = ctx.saved_tensors
        if dispatch.backward_needs_reference(upstream):
            return dispatch.differentiate(lambda x: transducer_reference(x, ctx.lattice), [logits], upstream)[0], None
        return cost_gradient(logits, flows, ctx.lattice).mul_(upstream[:, None, None, None]), None


def transducer(logits: Tensor, lattice: Lattice) -> Tensor:
    """``transducer_reference``, by the fastest route."""
    require_short("rnnt_loss", logits.shape[1] + logits.shape[2], 256, "frames and labels together")
    require_fixed("rnnt_loss", [logits.shape[1], logits.shape[2]])
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not torch.compiler.is_compiling() and dispatch.may_leave_reference(logits):
            costs: Tensor = _FromFlows.apply(logits, lattice)
            return costs
    return transducer_reference(logits, lattice)
