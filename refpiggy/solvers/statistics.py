"""Passes and reductions over laid-out vectors, in an order that no thread count changes."""

import numpy as np

from .._arguments import Array, Indices
from .._jit import kernel
from .._simd import WIDTH, load, load_like, store, total, zeros

CHANGE, SQUARES, SUM = range(3)


@kernel
def line_statistics(
    new: Array, old: Array, columns: Indices, margin: int, first: int, out: Array
) -> None:
    """Σ (new − old)², Σ new² and Σ new into out[line, statistic, lane, block].

    `old` holds only the lines from `first` on.
    """
    lanes, count, width = old.shape
    for lane in range(lanes):
        for i in range(count):
            at, was = (lane * new.shape[1] + margin + first + i) * width, (lane * count + i) * width
            for block in range(len(columns) - 1):
                change = squares = plain = zeros(WIDTH)
                for j in range(columns[block], columns[block + 1], WIDTH):
                    value = load(new, at + j)
                    difference = value - load(old, was + j)
                    change = change + difference * difference
                    squares = squares + value * value
                    plain = plain + value
                out[first + i, CHANGE, lane, block] = total(change)
                out[first + i, SQUARES, lane, block] = total(squares)
                out[first + i, SUM, lane, block] = total(plain)


@kernel
def overshoot(new: Array, old: Array, factor: float) -> None:
    """new ← old + factor · (new − old), in one pass, for contiguous arrays of whole vectors."""
    for at in range(0, new.size, WIDTH):
        was = load(old, at)
        store(new, at, was + factor * (load(new, at) - was))


@kernel
def _dot(a: Array, b: Array) -> float:
    sums, end = zeros(32), len(a) - len(a) % 32
    for j in range(0, end, 32):
        sums = sums + load_like(sums, a, j) * load_like(sums, b, j)
    result = total(sums)
    for j in range(end, len(a)):
        result += a[j] * b[j]
    return result


def dot(a: Array, b: Array) -> float:
    return _dot(np.ravel(a), np.ravel(b))


def norm(vector: Array) -> float:
    return float(np.sqrt(dot(vector, vector)))
