"""Prox maps and their Jacobian products, in place on laid-out lines.

Every kernel takes (v, V, frozen, place, ...). It replaces v by prox(v) unless `frozen` is set, and
V, if given, by ∇prox(v) V. `place` is (margin, first line, last line, first column, width).
Per-entry data has shape (lines, width). Padding holds zeros, in v and in data, and stays zero.
A NaN stays a NaN.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arguments import Array, Indices
from .._jit import inlined, kernel
from .._simd import WIDTH, Vector, any_of, load, sqrt, store, where, zeros

_TINY = 1e-140


@inlined
def _line(v: Array, place: Indices, line: int) -> tuple[int, int]:
    """Where a line starts, in v and in the data."""
    return (place[0] + line) * v.shape[1] + place[3], line * place[4]


@inlined
def _put(
    v: Array, V: Array | None, frozen: bool | None, at: int, value: Vector, slope: Vector
) -> None:
    if frozen is None:
        store(v, at, value)
    if V is not None:
        store(V, at, slope * load(V, at))


@inlined
def _data(data: Array | None, at: int) -> Vector:
    if data is None:
        return zeros(WIDTH)
    return load(data, at)


@kernel
def quadratic(
    v: Array,
    V: Array | None,
    frozen: bool | None,
    place: Indices,
    center: Array | None,
    stiffness: float,
) -> None:
    slope = 1 / (1 + stiffness)
    for line in range(place[1], place[2]):
        at, entry = _line(v, place, line)
        for j in range(0, place[4], WIDTH):
            middle = _data(center, entry + j)
            _put(v, V, frozen, at + j, middle + slope * (load(v, at + j) - middle), slope)


@kernel
def box(
    v: Array,
    V: Array | None,
    frozen: bool | None,
    place: Indices,
    lower: Array,
    upper: Array,
    linear: Array | None,
    step: float,
    shrink: float,
) -> None:
    for line in range(place[1], place[2]):
        at, entry = _line(v, place, line)
        for j in range(0, place[4], WIDTH):
            low, high = load(lower, entry + j), load(upper, entry + j)
            free = shrink * (load(v, at + j) - step * _data(linear, entry + j))
            value = where(free < low, low, where(free > high, high, free))
            slope = where((free < low) | (free > high), 0.0, where(low < high, shrink, 0.0))
            _put(v, V, frozen, at + j, value, slope)


@kernel
def absolute(
    v: Array, V: Array | None, frozen: bool | None, place: Indices, center: Array, reach: float
) -> None:
    for line in range(place[1], place[2]):
        at, entry = _line(v, place, line)
        for j in range(0, place[4], WIDTH):
            point, middle = load(v, at + j), load(center, entry + j)
            above, below = point - middle > reach, middle - point > reach
            value = where(above, point - reach, where(below, point + reach, middle + 0 * point))
            _put(v, V, frozen, at + j, value, where(above | below, 1.0, 0.0))


@kernel
def poisson(
    v: Array, V: Array | None, frozen: bool | None, place: Indices, counts: Array, step: float
) -> None:
    for line in range(place[1], place[2]):
        at, entry = _line(v, place, line)
        for j in range(0, place[4], WIDTH):
            # The positive root of x² − shifted · x − pull, in the form that does not cancel.
            shifted, pull = load(v, at + j) - step, step * load(counts, entry + j)
            size = where(shifted < 0, 0 - shifted, shifted)
            root = where(size > 1e150, size, sqrt(size * size + 4 * pull))
            value = where(shifted > 0, (size + root) / 2, 2 * pull / (size + root))
            on = root > 0
            _put(v, V, frozen, at + j, where(on, value, root), where(on, value / root, 0.0))


@kernel
def smooth_abs_conjugate(
    v: Array, V: Array | None, frozen: bool | None, place: Indices, c: float
) -> None:
    for line in range(place[1], place[2]):
        at, _ = _line(v, place, line)
        for j in range(0, place[4], WIDTH):
            point = load(v, at + j)
            sign = where(point < 0, -1.0, 1.0)
            room = (1 - sign * point) + c
            root = sqrt(c * c + 4 * room)
            u = 2 * sign * point / (2 + c + root)
            inside = room > 0
            value = sign * where(room < 0, 1.0, u * (2 - u))
            _put(v, V, frozen, at + j, value, where(inside, 4 * room / (root * (root + c)), 0.0))


@inlined
def _inverse_norm(v: Array, at: int, parts: Sequence[Any], radius: float) -> Vector:
    """1 / |group| outside the ball, and 0 inside."""
    squares = zeros(WIDTH)
    for part in parts:
        entry = load(v, at + part)
        squares += entry * entry
    if _TINY < radius < 1 / _TINY and not any_of(squares > _TINY**-2):
        return where(squares > radius * radius, 1 / sqrt(squares), 0.0)
    # Squares would leave the range of floats: divide by the largest component first.
    largest = squares = zeros(WIDTH)
    for part in parts:
        entry = load(v, at + part)
        largest = where(entry > largest, entry, where(0 - entry > largest, 0 - entry, largest))
    for part in parts:
        entry = load(v, at + part) / largest
        squares = squares + entry * entry
    norm = largest * sqrt(squares)
    return where((norm > radius) & (norm > 1e-300), 1 / norm, 0.0)


@inlined
def _group_lines(
    v: Array,
    V: Array | None,
    frozen: bool | None,
    place: Indices,
    parts: Sequence[Any],
    radius: float,
    kept: float,
    projected: float,
) -> None:
    stride = place[4] // len(parts)
    for line in range(place[1], place[2]):
        start, _ = _line(v, place, line)
        last = start + stride - WIDTH
        # Square roots are slow to arrive, so each is started two turns before it is used.
        inverse = _inverse_norm(v, start, parts, radius)
        following = _inverse_norm(v, min(start + WIDTH, last), parts, radius)
        for at in range(start, start + stride, WIDTH):
            later = _inverse_norm(v, min(at + 2 * WIDTH, last), parts, radius)
            ratio = where(inverse > 0, (projected * radius) * inverse, projected)
            slope, radial = kept + ratio, zeros(WIDTH)
            if V is not None:
                for part in parts:
                    radial += load(v, at + part) * load(V, at + part)
                radial = (radial * inverse) * ratio
            for part in parts:
                here = at + part
                point = load(v, here)
                if frozen is None:
                    store(v, here, slope * point)
                if V is not None:
                    store(V, here, slope * load(V, here) - radial * (inverse * point))
            inverse, following = following, later


@kernel
def groups(
    v: Array,
    V: Array | None,
    frozen: bool | None,
    place: Indices,
    components: int,
    radius: float,
    kept: float,
    projected: float,
) -> None:
    """kept · v + projected · (v projected onto the ball), for each group of components."""
    stride = place[4] // components
    if stride == 0:
        return
    # Loops over tuples are unrolled.
    if components == 2:
        _group_lines(v, V, frozen, place, (np.int64(0), stride), radius, kept, projected)
    elif components == 3:
        _group_lines(
            v, V, frozen, place, (np.int64(0), stride, 2 * stride), radius, kept, projected
        )
    else:
        _group_lines(v, V, frozen, place, range(0, place[4], stride), radius, kept, projected)


@kernel
def add_scaled_difference(
    target: Array, v: Array | None, place: Indices, data: Array, gain: float
) -> None:
    """target += gain · (v − data), where None stands for zero."""
    for line in range(place[1], place[2]):
        at, entry = _line(target, place, line)
        for j in range(0, place[4], WIDTH):
            change = gain * (_data(v, at + j) - load(data, entry + j))
            store(target, at + j, load(target, at + j) + change)
