"""The sparse product over runs.

Loads are dearer than multiply-adds, so each feeds up to four sums. These go to as many target
planes, PITCH apart. With PITCH 0 they belong to taps in adjacent columns, and are shifted onto
each other at the end.
"""

from typing import Any

import numpy as np

from .._arguments import Array, Indices
from .._jit import inlined, kernel
from .._simd import (
    WIDTH,
    Vector,
    first,
    leading,
    load_like,
    prefetch,
    shifted,
    store,
    where,
    zeros,
)

# The columns of a table of runs.
COLUMN, LENGTH, FIRST_LOAD, LOADS, FIRST_WEIGHT, SUMS, PITCH = range(7)
MOST_SUMS = 4

# (source, position in it, offsets, weights, first load, loads, first weight)
Reading = tuple[Array, int, Indices, Array, int, int, int]
# (target, position in it, length, pitch, whether to overwrite)
Writing = tuple[Array, int, int, int, bool]
# Constants go to helpers as np.int64, since Numba compiles one version for each plain literal.
Integer = Any


@inlined
def _sums(zero: Vector, count: Integer, reading: Reading, j: int) -> tuple[Vector, ...]:
    source, at, offsets, weights, first_load, loads, first_weight = reading
    a = b = c = d = zero
    for k in range(loads):
        # Unsigned indices spare the test for negative ones.
        values = load_like(zero, source, at + j + offsets[np.uint64(first_load + k)])
        weight = first_weight + count * k
        a = a + weights[np.uint64(weight)] * values
        if count > 1:
            b = b + weights[np.uint64(weight + 1)] * values
        if count > 2:
            c = c + weights[np.uint64(weight + 2)] * values
        if count > 3:
            d = d + weights[np.uint64(weight + 3)] * values
    return a, b, c, d


@inlined
def _write(writing: Writing, plane: Integer, j: int, sums: Vector, left: Integer) -> None:
    """Only the `left` entries before the end of the run change."""
    target, to, _, pitch, clear = writing
    at = to + plane * pitch + j
    prefetch(sums, target, at + target.shape[2])
    old = load_like(sums, target, at)
    store(target, at, where(leading(sums, left), sums if clear else old + sums, old))


@inlined
def _to_planes(
    zero: Vector, count: Integer, reading: Reading, writing: Writing, j: Integer, left: Integer
) -> None:
    a, b, c, d = _sums(zero, count, reading, j)
    _write(writing, np.int64(0), j, a, left)
    if count > 1:
        _write(writing, np.int64(1), j, b, left)
    if count > 2:
        _write(writing, np.int64(2), j, c, left)
    if count > 3:
        _write(writing, np.int64(3), j, d, left)


@inlined
def _to_neighbours(
    zero: Vector, count: Integer, reading: Reading, writing: Writing, j: int, carried: Any
) -> tuple[float, float, float]:
    """Takes and returns the entries that shift in from the chunk to the right."""
    a, b, c, d = _sums(zero, count, reading, j)
    if count > 3:
        c = c + shifted(d, carried[2])
    if count > 2:
        b = b + shifted(c, carried[1])
    _write(writing, np.int64(0), j, a + shifted(b, carried[0]), writing[2] - j)
    return first(b), first(c), first(d)


@inlined
def _run_to_planes(count: Integer, reading: Reading, writing: Writing) -> None:
    """Widest vectors first; none ends more than WIDTH entries past the run."""
    j, length = np.int64(0), writing[2]
    while count == 1 and length - j > 64 - WIDTH:
        _to_planes(zeros(64), count, reading, writing, j, length - j)
        j += 64
    while length - j >= 32:
        _to_planes(zeros(32), count, reading, writing, j, np.int64(32))
        j += 32
    while length - j > WIDTH:
        _to_planes(zeros(16), count, reading, writing, j, length - j)
        j += 16
    if j < length:
        _to_planes(zeros(WIDTH), count, reading, writing, j, length - j)


@inlined
def _run_to_neighbours(count: Integer, reading: Reading, writing: Writing) -> None:
    j, carried = (writing[2] + count + WIDTH - 2) // WIDTH * WIDTH, (0.0, 0.0, 0.0)
    if j & WIDTH:
        j -= WIDTH
        carried = _to_neighbours(zeros(WIDTH), count, reading, writing, j, carried)
    if j & 16:
        j -= 16
        carried = _to_neighbours(zeros(16), count, reading, writing, j, carried)
    while j > 0:
        j -= 32
        carried = _to_neighbours(zeros(32), count, reading, writing, j, carried)


@inlined
def _run(count: Integer, reading: Reading, writing: Writing) -> None:
    if count > 1 and writing[3] == 0:
        _run_to_neighbours(count, reading, writing)
    else:
        _run_to_planes(count, reading, writing)


@kernel
def add_product(
    target: Array,
    source: Array,
    per_line: Indices,
    runs: Indices,
    offsets: Indices,
    weights: Array,
    margin: int,
    top: int,
    bottom: int,
    clear: bool,
) -> None:
    """On lines top to bottom of every lane, add the product, or with `clear` overwrite with it."""
    lanes, height, target_width = target.shape
    for lane in range(lanes):
        for line in range(top, bottom):
            row = lane * height + margin + line
            at, to = row * source.shape[2], row * target_width
            for k in range(per_line[line, 0], per_line[line, 1]):
                r = np.uint64(k)
                loads = runs[r, FIRST_LOAD], runs[r, LOADS], runs[r, FIRST_WEIGHT]
                reading = source, at, offsets, weights, loads[0], loads[1], loads[2]
                writing = target, to + runs[r, COLUMN], runs[r, LENGTH], runs[r, PITCH], clear
                # Constant counts let the compiler keep every sum in a register.
                if runs[r, SUMS] == 1 and runs[r, LENGTH] == 1:
                    _to_planes(zeros(1), np.int64(1), reading, writing, np.int64(0), np.int64(1))
                elif runs[r, SUMS] == 1:
                    _run(np.int64(1), reading, writing)
                elif runs[r, SUMS] == 2:
                    _run(np.int64(2), reading, writing)
                elif runs[r, SUMS] == 3:
                    _run(np.int64(3), reading, writing)
                else:
                    _run(np.int64(4), reading, writing)
