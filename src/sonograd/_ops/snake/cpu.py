"""Snake on the CPU. Threads share out the rows, and take each in tiles that stay in the first cache.

The oversampled signal is kept as ``ratio`` lines at the input's rate, one for each phase, so that every sum runs along
neighbouring samples. Those lines begin a margin before the tile, and the lines of the inputs two margins before it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sonograd._ops.snake import DIVISOR_OFFSET, LEAST_FREQUENCY, geometry_of
from sonograd._ops.snake.oversampling import Geometry
from sonograd._runtime.cpu.arithmetic import copy, sin_cos_up_to_sign
from sonograd._runtime.cpu.compile import (
    DoubleRows,
    FloatRows,
    Floats,
    Integers,
    Kernel,
    SampleRows,
    Span,
    flat,
    inline,
    rows,
)
from sonograd._runtime.cpu.frames import for_rows, share_jobs
from sonograd._runtime.cpu.simd import LANES, add_lanes, fma, if_less, lane_numbers, load, load_one, splat, store
from sonograd._runtime.fused import Call

#: The samples of a tile. The last tile of a row also takes a rest that is no longer than a margin.
_TILE = 1024

#: The lines of the scratch memory. One for each phase follows.
_INPUT, _UPSTREAM, _RESULT, _PHASES = range(4)


class _Settings(NamedTuple):
    #: The frequency ``a`` of each row, and its ``1 / b``.
    frequencies: Floats
    inverses: Floats
    #: It includes the gain of ``ratio``.
    up: Floats
    down: Floats
    geometry: Geometry
    lengths: Integers


@inline
def _end_of_tile(begin: int, length: int, margin: int) -> int:
    return begin + _TILE if begin + _TILE + margin < length else length


@inline
def _load_line(line: Floats, row: Any, tile: Span, length: int, margin: int, repeats_edges: bool) -> None:
    """The samples of a tile and two margins on each side, with as many more as a last vector may reach."""
    start, count = tile[0] - 2 * margin, tile[1] - tile[0] + 4 * margin + LANES
    begin, end = max(-start, 0), min(length - start, count)
    for n in range(0, begin, LANES):
        store(line, n, load_one(row, 0) if repeats_edges else splat(0.0))
    copy(line, begin, row, start + begin, end - begin)
    for n in range(end, count, LANES):
        store(line, n, load_one(row, length - 1) if repeats_edges else splat(0.0))


@inline
def _weigh(
    sums: Floats, count: int, line: Floats, start: int, step: int, taps: Floats, first: int, ratio: int, adds: bool
) -> None:
    """Set ``sums[n]`` to the sum of ``taps[first + i * ratio] * line[start + n + i * step]``, or add that to it."""
    while first + 5 * ratio < len(taps):  # six at a time stay in registers
        own = taps[first:]
        h0, h1, h2 = load_one(own, 0), load_one(own, ratio), load_one(own, 2 * ratio)
        h3, h4, h5 = load_one(own, 3 * ratio), load_one(own, 4 * ratio), load_one(own, 5 * ratio)
        for n in range(0, count, LANES):
            at, total = start + n, load(sums, n) if adds else splat(0.0)
            total = fma(h2, load(line, at + 2 * step), fma(h1, load(line, at + step), fma(h0, load(line, at), total)))
            total = fma(h4, load(line, at + 4 * step), fma(h3, load(line, at + 3 * step), total))
            store(sums, n, fma(h5, load(line, at + 5 * step), total))
        first, start, adds = first + 6 * ratio, start + 6 * step, True
    while first < len(taps):
        for n in range(0, count, LANES):
            store(sums, n, fma(load_one(taps, first), load(line, start + n), load(sums, n) if adds else splat(0.0)))
        first, start, adds = first + ratio, start + step, True


@inline
def _first_tap(phase: int, lead: int, ratio: int) -> tuple[Any, Any]:
    """The first tap of a phase, and how far after a place the sample lies that it joins. Each next one lies before."""
    shift, first = divmod(np.uint32(phase + lead), np.uint32(ratio))
    return np.int64(first), np.int64(shift)


@inline
def _find_phase(
    line: Floats, samples: Floats, size: int, phase: int, taps: Floats, lead: int, geometry: Geometry
) -> None:
    """Fill ``line`` with one phase of the upsampled tile and its margins."""
    first, shift = _first_tap(phase, lead, geometry.ratio)
    _weigh(line, size + 2 * geometry.margin, samples, geometry.margin + shift, -1, taps, first, geometry.ratio, False)


@inline
def _join_phases(scratch: FloatRows, size: int, taps: Floats, lead: int, geometry: Geometry) -> None:
    """Fill the line of the result with the downsampled phases."""
    for phase in range(geometry.ratio):
        first, shift = _first_tap(phase, lead, geometry.ratio)
        line = scratch[_PHASES + phase]
        _weigh(scratch[_RESULT], size, line, geometry.margin - shift, 1, taps, first, geometry.ratio, phase > 0)


@inline
def _repeat_edge(scratch: FloatRows, value: Any, start: int, geometry: Geometry) -> Any:
    """Fill a margin of every phase with ``value``, and return the sum of what was there."""
    total = np.float32(0.0)
    for phase in range(geometry.ratio):
        for n in range(start, start + geometry.margin):
            total += scratch[np.uint64(_PHASES + phase), np.uint64(n)]
            scratch[np.uint64(_PHASES + phase), np.uint64(n)] = value
    return total


@inline
def _beyond_edge(scratch: FloatRows, edge: int, outwards: int, taps: Floats, geometry: Geometry) -> Any:
    """The gradient of the repeats of an input at the row's ``edge``, given that of the phases."""
    total = np.float32(0.0)
    for phase in range(geometry.ratio):
        first, shift = _first_tap(phase, geometry.up_lead, geometry.ratio)
        while first < len(taps):
            for inwards in range(outwards * shift):
                weight = taps[np.uint64(first)]
                total += weight * scratch[np.uint64(_PHASES + phase), np.uint64(edge - outwards * inwards)]
            first, shift = first + geometry.ratio, shift - 1
    return total


@Kernel
def _forward_kernel(own: Span, scratch: FloatRows, result: SampleRows, x: SampleRows, settings: _Settings) -> None:
    geometry, inputs = settings.geometry, scratch[_INPUT]
    ratio, margin = geometry.ratio, geometry.margin
    for row in range(*own):
        a, inverse, length, end = settings.frequencies[row], settings.inverses[row], settings.lengths[row], 0
        while end < length:
            begin, end = end, _end_of_tile(end, length, margin)
            size = end - begin
            _load_line(inputs, x[row], (begin, end), length, margin, True)
            for phase in range(ratio):
                line = scratch[_PHASES + phase]
                _find_phase(line, inputs, size, phase, settings.up, geometry.up_lead, geometry)
                for n in range(0, size + 2 * margin, LANES):
                    u = load(line, n)
                    sine, _ = sin_cos_up_to_sign(splat(a) * u)
                    store(line, n, fma(sine, sine * splat(inverse), u))
            if begin == 0:
                _repeat_edge(scratch, scratch[_PHASES, margin], 0, geometry)
            if end == length:
                _repeat_edge(scratch, scratch[_PHASES + ratio - 1, margin + size - 1], margin + size, geometry)
            _join_phases(scratch, size, settings.down, geometry.down_lead, geometry)
            copy(result[row], begin, scratch[_RESULT], 0, size)
        result[row, length:] = 0


@inline
def _pull_phases(scratch: FloatRows, size: int, a: Any, inverse: Any, settings: _Settings) -> tuple[float, float]:
    """Take the gradient of the phases back through the activation. Returns the tile's share of those of a and b."""
    geometry, spare, zero = settings.geometry, scratch[_RESULT], splat(0.0)
    of_a = of_b = zero
    for phase in range(geometry.ratio):
        line = scratch[_PHASES + phase]
        _find_phase(spare, scratch[_INPUT], size, phase, settings.up, geometry.up_lead, geometry)
        from_middle = lane_numbers() - splat(geometry.margin + (size - 1) / 2)
        for n in range(0, size + 2 * geometry.margin, LANES):
            u, of_v = load(spare, n), load(line, n)
            sine, cosine = sin_cos_up_to_sign(splat(a) * u)
            q = sine * splat(inverse)
            weighted = of_v * q
            store(line, n, fma(weighted * cosine, splat(a + a), of_v))
            of_a = if_less(abs(from_middle), splat(size / 2), fma(weighted * cosine, u, of_a), of_a)
            of_b = if_less(abs(from_middle), splat(size / 2), fma(weighted, q, of_b), of_b)
            from_middle = from_middle + splat(float(LANES))
    return 2 * add_lanes(of_a), -add_lanes(of_b)


@Kernel
def _backward_kernel(
    own: Span,
    scratch: FloatRows,
    gradient: SampleRows,
    sums: DoubleRows,
    upstream: SampleRows,
    x: SampleRows,
    settings: _Settings,
) -> None:
    """``sums`` gets each row's share of the gradients of ``a`` and ``b``."""
    geometry, of_outputs, result = settings.geometry, scratch[_UPSTREAM], scratch[_RESULT]
    ratio, margin, zero = geometry.ratio, geometry.margin, np.float32(0.0)
    for row in range(*own):
        a, inverse, length, end = settings.frequencies[row], settings.inverses[row], settings.lengths[row], 0
        of_a = of_b = 0.0
        while end < length:
            begin, end = end, _end_of_tile(end, length, margin)
            size, last = end - begin, margin + end - begin - 1
            _load_line(scratch[_INPUT], x[row], (begin, end), length, margin, True)
            _load_line(of_outputs, upstream[row], (begin, end), length, margin, False)
            for phase in range(ratio):
                _find_phase(
                    scratch[_PHASES + phase], of_outputs, size, phase, settings.down, geometry.down_lead, geometry
                )
            if begin == 0:
                scratch[_PHASES, margin] += _repeat_edge(scratch, zero, 0, geometry)
            if end == length:
                scratch[_PHASES + ratio - 1, last] += _repeat_edge(scratch, zero, last + 1, geometry)

            shares = _pull_phases(scratch, size, a, inverse, settings)
            of_a, of_b = of_a + shares[0], of_b + shares[1]
            _join_phases(scratch, size, settings.up, geometry.up_lead, geometry)
            if begin == 0:
                result[0] += _beyond_edge(scratch, margin, -1, settings.up, geometry)
            if end == length:
                result[size - 1] += _beyond_edge(scratch, last, 1, settings.up, geometry)
            copy(gradient[row], begin, result, 0, size)
        gradient[row, length:] = 0
        sums[0, row], sums[1, row] = of_a, of_b


def _on_linear_scale(call: Call) -> list[NDArray[np.float32]]:
    """``alpha``, and ``beta`` if there is one."""
    return [flat(each.exp() if call.log_scale else each) for each in (call.alpha, call.beta) if each is not None]


def _run(kernel: Kernel, call: Call, parameters: list[NDArray[np.float32]], *arrays: NDArray[Any]) -> None:
    x, geometry, (a, *beta) = call.x, geometry_of(call), parameters
    if not beta:
        a = np.where(np.abs(a) < LEAST_FREQUENCY, np.float32(LEAST_FREQUENCY), a)
    inverse, lengths = 1 / (beta[0] + np.float32(DIVISOR_OFFSET) if beta else a), for_rows(call.lengths, x.shape[-1], x)
    a, inverse = np.tile([a, inverse], len(lengths) // len(a))
    up, down = np.ones((2, 1), np.float32) if call.up is None else (call.ratio * flat(call.up), flat(call.down))
    arguments = *arrays, rows(x), _Settings(a, inverse, up, down, geometry, lengths)
    room = _PHASES + call.ratio, (_TILE + 5 * geometry.margin) // LANES
    share_jobs(lambda own, scratch: kernel(own, scratch, *arguments), len(lengths), x.numel() // 4, *room)


@np.errstate(all="ignore")
def forward(call: Call, result: Tensor) -> None:
    """Fill in the activation."""
    _run(_forward_kernel, call, _on_linear_scale(call), rows(result))


@np.errstate(all="ignore")
def backward(call: Call, upstream: Tensor, of_x: Tensor | None, *of_parameters: Tensor | None) -> None:
    """Fill in the gradients."""
    gradient, parameters = rows(upstream.new_empty(upstream.shape) if of_x is None else of_x), _on_linear_scale(call)
    sums = np.empty((2, len(gradient)))
    _run(_backward_kernel, call, parameters, gradient, sums, rows(upstream))
    # Without beta, both sums belong to alpha.
    totals = sums.reshape(len(parameters), -1, len(call.alpha)).sum(1)
    for of_parameter, total, values in zip(of_parameters, totals, parameters, strict=False):
        if of_parameter is not None:
            flat(of_parameter)[:] = total * values if call.log_scale else total
