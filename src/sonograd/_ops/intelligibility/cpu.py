"""The scores of segments on the CPU. Each lane of a vector takes one segment, and threads share out the rows.

A *tile* has a vector for each band and frame of those segments. The envelopes are ``(row * band, frame)``, and are
followed by zeros for the spare lanes.
"""

from torch import Tensor

from sonograd._core.framing import pad
from sonograd._ops.intelligibility import CLIP, LEAST_ENERGY, ROUNDING, SEGMENT
from sonograd._runtime.cpu.compile import FloatRows, Floats, Kernel, Span, inline, routine, rows
from sonograd._runtime.cpu.frames import share_jobs
from sonograd._runtime.cpu.simd import LANES, Lanes, fma, if_less, load, splat, sqrt, store
from sonograd._runtime.fused import Call

#: The tiles of one signal: its lines normalised along time, those normalised along the bands, the reciprocal norms of
#: the two, and its gradient. The target's follow the estimate's.
_BY_TIME, _BY_BAND, _TIME_SCALES, _BAND_SCALES, _GRADIENT, _TARGET = range(6)

#: Where a line of a tile begins, where it ends, and its step.
_Line = tuple[int, int, int]


@inline
def _along_time(band: int) -> _Line:
    return band * SEGMENT * LANES, (band + 1) * SEGMENT * LANES, LANES


@inline
def _along_bands(frame: int, n_bands: int) -> _Line:
    return frame * LANES, n_bands * SEGMENT * LANES, SEGMENT * LANES


@inline
def _reciprocal_root(energy: Lanes) -> Lanes:
    return if_less(energy, splat(LEAST_ENERGY), splat(0.0), splat(1.0) / sqrt(energy))


@inline
def _inner(x: Floats, y: Floats, line: _Line) -> Lanes:
    total = splat(0.0)
    for n in range(*line):
        total = fma(load(x, n), load(y, n), total)
    return total


@inline
def _mean(x: Floats, line: _Line) -> Lanes:
    total = splat(0.0)
    for n in range(*line):
        total = total + load(x, n)
    return total / splat(float(len(range(*line))))


@routine
def _normalise(units: Floats, values: Floats, line: _Line) -> Lanes:
    """Returns the reciprocal of the norm."""
    mean = _mean(values, line)
    for n in range(*line):
        store(units, n, load(values, n) - mean)
    energy, least = _inner(units, units, line), splat(ROUNDING * len(range(*line))) * mean * mean
    scale = if_less(energy, least, splat(0.0), _reciprocal_root(energy))
    for n in range(*line):
        store(units, n, load(units, n) * scale)
    return scale


@routine
def _pull_normalised(gradient: Floats, units: Floats, scale: Lanes, line: _Line) -> None:
    mean, along = _mean(gradient, line), _inner(gradient, units, line)
    for n in range(*line):
        store(gradient, n, (load(gradient, n) - mean - along * load(units, n)) * scale)


@inline
def _fit(x: Floats, y: Floats) -> tuple[Lanes, Lanes, Lanes]:
    """The gain that gives segments of ``x`` the energy of those of ``y``, and the reciprocals of their norms."""
    x_energy, y_energy = _inner(x, x, (0, SEGMENT, 1)), _inner(y, y, (0, SEGMENT, 1))
    x_scale, y_scale = _reciprocal_root(x_energy), _reciprocal_root(y_energy)
    return y_energy * y_scale * x_scale, x_scale, y_scale


@routine
def _find_units(tiles: FloatRows, xs: FloatRows, ys: FloatRows, first: int, extended: bool) -> None:
    """Fill the tiles with the normalised segments from ``first`` on, of one row's bands."""
    for band in range(len(xs)):
        x, y, start = xs[band][first:], ys[band][first:], _along_time(band)[0]
        gain = _fit(x, y)[0]
        for k in range(SEGMENT):
            scaled, limit = gain * load(x, k), splat(CLIP) * load(y, k)
            store(tiles[_BY_TIME], start + k * LANES, load(x, k) if extended else if_less(limit, scaled, limit, scaled))
            store(tiles[_TARGET + _BY_TIME], start + k * LANES, load(y, k))
    for own in (tiles[:_TARGET], tiles[_TARGET:]):
        for band in range(len(xs)):
            store(own[_TIME_SCALES], band * LANES, _normalise(own[_BY_TIME], own[_BY_TIME], _along_time(band)))
        for k in range(SEGMENT if extended else 0):
            store(own[_BAND_SCALES], k * LANES, _normalise(own[_BY_BAND], own[_BY_TIME], _along_bands(k, len(xs))))


@routine
def _pull_units(own: FloatRows, other: FloatRows, weight: Lanes, n_bands: int, extended: bool) -> None:
    """Fill a signal's tile of gradients with those of its segments, after any clipping."""
    gradient, partner = own[_GRADIENT], other[_BY_BAND if extended else _BY_TIME]
    for n in range(0, n_bands * SEGMENT * LANES, LANES):
        store(gradient, n, weight * load(partner, n))
    for k in range(SEGMENT if extended else 0):
        _pull_normalised(gradient, own[_BY_BAND], load(own[_BAND_SCALES], k * LANES), _along_bands(k, n_bands))
    for band in range(n_bands):
        _pull_normalised(gradient, own[_BY_TIME], load(own[_TIME_SCALES], band * LANES), _along_time(band))


@routine
def _pull_clipping(of_x: Floats, of_y: Floats, x: Floats, y: Floats) -> None:
    """Share the gradient of one band's clipped segments, which is in ``of_x``, between the two signals."""
    (gain, x_scale, y_scale), zero = _fit(x, y), splat(0.0)
    of_log_gain = zero
    for k in range(SEGMENT):
        scaled, limit, of_clipped = gain * load(x, k), splat(CLIP) * load(y, k), load(of_x, k * LANES)
        of_scaled = if_less(limit, scaled, zero, of_clipped)
        of_log_gain = fma(of_scaled, scaled, of_log_gain)
        store(of_x, k * LANES, gain * of_scaled)
        store(of_y, k * LANES, fma(splat(CLIP), of_clipped - of_scaled, load(of_y, k * LANES)))
    for k in range(SEGMENT):
        store(of_x, k * LANES, fma(-of_log_gain * x_scale, x_scale * load(x, k), load(of_x, k * LANES)))
        store(of_y, k * LANES, fma(of_log_gain * y_scale, y_scale * load(y, k), load(of_y, k * LANES)))


@Kernel
def _forward_kernel(
    own: Span, tiles: FloatRows, scores: FloatRows, xs: FloatRows, ys: FloatRows, extended: bool
) -> None:
    n_bands, last = len(xs) // len(scores), _BY_BAND if extended else _BY_TIME
    for row in range(*own):
        bands = slice(row * n_bands, (row + 1) * n_bands)
        for first in range(0, scores.shape[1] - LANES, LANES):
            _find_units(tiles, xs[bands], ys[bands], first, extended)
            total = splat(0.0)
            for band in range(n_bands):
                total = total + _inner(tiles[last], tiles[_TARGET + last], _along_time(band))
            store(scores[row], first, total / splat(float(SEGMENT if extended else n_bands)))


@Kernel
def _backward_kernel(
    own: Span,
    tiles: FloatRows,
    of_xs: FloatRows,
    of_ys: FloatRows,
    upstream: FloatRows,
    xs: FloatRows,
    ys: FloatRows,
    extended: bool,
) -> None:
    """Add to the gradients of both envelopes."""
    n_bands = len(xs) // len(upstream)
    for row in range(*own):
        bands = slice(row * n_bands, (row + 1) * n_bands)
        for first in range(0, upstream.shape[1] - LANES, LANES):
            _find_units(tiles, xs[bands], ys[bands], first, extended)
            weight = load(upstream[row], first) / splat(float(SEGMENT if extended else n_bands))
            _pull_units(tiles[:_TARGET], tiles[_TARGET:], weight, n_bands, extended)
            _pull_units(tiles[_TARGET:], tiles[:_TARGET], weight, n_bands, extended)
            for band in range(n_bands):
                line, start = row * n_bands + band, _along_time(band)[0]
                of_x, of_y = tiles[_GRADIENT][start:], tiles[_TARGET + _GRADIENT][start:]
                if not extended:
                    _pull_clipping(of_x, of_y, xs[line][first:], ys[line][first:])
                for k in range(SEGMENT):
                    store(of_xs[line], first + k, load(of_xs[line], first + k) + load(of_x, k * LANES))
                    store(of_ys[line], first + k, load(of_ys[line], first + k) + load(of_y, k * LANES))


def _with_room(x: Tensor) -> Tensor:
    return pad(x, 0, LANES, "constant").contiguous()


def _run(kernel: Kernel, call: Call, *tensors: Tensor) -> None:
    arguments = *map(rows, (*tensors, _with_room(call.estimate.mT), _with_room(call.target.mT))), call.extended
    room = 2 * _TARGET, call.estimate.shape[2] * SEGMENT
    share_jobs(lambda own, tiles: kernel(own, tiles, *arguments), len(call.estimate), 8 * call.estimate.numel(), *room)


def forward(call: Call, scores: Tensor) -> None:
    """Fill in the scores."""
    found = _with_room(scores)
    _run(_forward_kernel, call, found)
    scores.copy_(found[:, :-LANES])


def backward(call: Call, upstream: Tensor, *gradients: Tensor | None) -> None:
    """Fill in the gradients of the envelopes."""
    n_rows, n_frames, n_bands = call.estimate.shape
    found = upstream.new_zeros(2, n_rows, n_bands, n_frames + LANES)
    _run(_backward_kernel, call, *found, _with_room(upstream))
    for gradient, own in zip(gradients, found, strict=True):
        if gradient is not None:
            gradient.copy_(own[..., :-LANES].mT)
