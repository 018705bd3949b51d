"""Inner products on the CPU. Threads share out the items, and take each in runs that stay in the cache."""

import numpy as np
from torch import Tensor

from sonograd._runtime.cpu.arithmetic import dot
from sonograd._runtime.cpu.compile import DoubleRows, Doubles, FloatRows, Kernel, Span, flat, rows
from sonograd._runtime.cpu.threads import share_rows
from sonograd._runtime.fused import Call

_RUN = 1024


@Kernel
def _forward_kernel(items: Span, products: DoubleRows, x: FloatRows, y: FloatRows) -> None:
    count = products.shape[1]
    for item in range(*items):
        own, first = products[item * (count + 2) : (item + 1) * (count + 2)], item * count
        own[:] = 0.0
        for t in range(0, x.shape[1], _RUN):
            for i in range(count):
                estimate, target = x[first + i][t : t + _RUN], y[first + i][t : t + _RUN]
                own[count, i] += dot(estimate, estimate)
                own[count + 1, i] += dot(target, target)
                for j in range(count):
                    own[i, j] += dot(estimate, y[first + j][t : t + _RUN])


@Kernel
def _backward_kernel(
    items: Span,
    sums: Doubles,
    gradient: FloatRows,
    of_products: DoubleRows,
    of_energies: Doubles,
    x: FloatRows,
    y: FloatRows,
) -> None:
    """The gradient of ``x``. Those of its products and energies have a line or a value for each of its rows."""
    count = of_products.shape[1]
    for row in range(items[0] * count, items[1] * count):
        for start in range(0, x.shape[1], _RUN):
            own, result, weight = (
                x[row][start : start + _RUN],
                gradient[row][start : start + _RUN],
                2 * of_energies[row],
            )
            for t in range(len(own)):
                sums[t] = weight * own[t]
            for j in range(count):
                other, weight = y[row // count * count + j][start : start + _RUN], of_products[row, j]
                for t in range(len(own) if weight != 0 else 0):  # once the sources are paired, most weights are zero
                    sums[t] += weight * other[t]
            for t in range(len(own)):
                result[t] = sums[t]


def forward(call: Call, products: Tensor) -> None:
    """Fill in the products."""
    arguments = rows(products), rows(call.estimates), rows(call.targets)
    share_rows(lambda items: _forward_kernel(items, *arguments), (len(products), call.estimates[0].numel()))


def _pull(gradient: Tensor, of_products: Tensor, of_energies: Tensor, signal: Tensor, other: Tensor) -> None:
    arguments = rows(gradient), rows(of_products), flat(of_energies), rows(signal), rows(other)
    share_rows(lambda items: _backward_kernel(items, np.empty(_RUN), *arguments), (len(signal), signal[0].numel()))


def backward(call: Call, upstream: Tensor, of_estimates: Tensor | None, of_targets: Tensor | None) -> None:
    """Fill in the gradients of the signals."""
    if of_estimates is not None:
        _pull(of_estimates, upstream[:, :-2], upstream[:, -2], call.estimates, call.targets)
    if of_targets is not None:
        _pull(of_targets, upstream[:, :-2].mT, upstream[:, -1], call.targets, call.estimates)
