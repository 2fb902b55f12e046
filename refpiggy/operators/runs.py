"""Sparse products over runs: stretches of rows that equal the row before, shifted by a column.

One row stands for its whole run, so a product needs no index traffic and works on vectors.
Runs are in layout positions: a tap's offset counts from the start of the run's own line.
"""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Indices
from .._jit import inlined, kernel
from .._simd import WIDTH, Vector, leading, load_like, prefetch, store, where, zeros
from ..layout import Layout
from .stencil import Pattern

# Columns of a run. Its OUTPUTS target planes lie PITCH apart and share every load.
COLUMN, LENGTH, FIRST_TAP, TAP_COUNT, FIRST_WEIGHT, OUTPUTS, PITCH = range(7)
_MOST_OUTPUTS = 4
# Constants go to helpers as np.int64, since Numba compiles one version for each plain literal.
Integer = Any


class Runs(NamedTuple):
    per_line: Indices  # (lines, 2): the range of `runs` on each line
    runs: Indices
    offsets: Indices
    entries: Indices  # where each stored weight comes from; -1 stands for a zero
    blocks: Indices  # the target block of each stored weight
    reach: tuple[int, int]  # the least and greatest source line, relative to the target line


class PlacedPattern(NamedTuple):
    pattern: Pattern
    used: bytes  # one flag a tap; zero taps are left out
    source_block: int
    target_block: int


@functools.lru_cache(maxsize=256)
def stencil_runs(placed: tuple[PlacedPattern, ...], source: Layout, target: Layout) -> Runs:
    """Runs of a sum of stencils: each row of a target plane is one, the same on every line."""
    plane_taps: dict[tuple[int, int], dict[tuple[int, int], int]] = defaultdict(dict)
    first_entry, shifts = 0, [0]
    for pattern, used, source_block, target_block in placed:
        span = source.spans[source_block]
        for entry, (to, plane, di, dj) in enumerate(pattern.taps.tolist(), first_entry):
            if used[entry - first_entry]:
                taps = plane_taps[target_block, to]
                key = (di * source.shape[1] + span.start + plane * span.pitch + dj, 0)
                while key in taps:  # overlapping summands each keep their own weight
                    key = (key[0], key[1] + 1)
                taps[key] = entry
                shifts.append(di)
        first_entry += len(used)

    runs, heights = [], []
    offsets: list[int] = []
    entries: list[int] = []
    blocks: list[int] = []
    waiting = sorted(plane_taps)
    while waiting:
        block, plane = waiting[0]
        shapes, span = target.space[block].planes, target.spans[block]
        for count in range(_MOST_OUTPUTS, 0, -1):
            group = [(block, plane + k) for k in range(count)]
            if waiting[:count] == group and len(set(shapes[plane : plane + count])) == 1:
                keys = sorted({key for member in group for key in plane_taps[member]})
                # A load costs about two multiply-adds.
                if len(keys) * max(count, 2) <= 2 * sum(len(plane_taps[m]) for m in group):
                    break
        del waiting[:count]
        place = span.start + plane * span.pitch, shapes[plane][1]
        runs.append((*place, len(offsets), len(keys), len(entries), count, span.pitch))
        heights.append(shapes[plane][0])
        offsets += [offset for offset, _ in keys]
        entries += [plane_taps[member].get(key, -1) for key in keys for member in group]
        blocks += [block] * (len(keys) * count)

    tallest_first = np.argsort(heights, kind="stable")[::-1]
    per_line = np.zeros((target.lines, 2), dtype=np.int64)
    per_line[:, 1] = (np.arange(target.lines)[:, None] < np.array(heights)).sum(axis=1)
    table = np.array(runs, dtype=np.int64).reshape(-1, 7)[tallest_first]
    taps_at, sources, owners = (np.array(each, np.int64) for each in (offsets, entries, blocks))
    return Runs(per_line, table, taps_at, sources, owners, (min(shifts), max(shifts)))


def matrix_runs(
    matrix: sparse.csr_array, source: Layout, source_block: int, target: Layout, target_block: int
) -> Runs:
    """Runs of any CSR matrix, found from its arrays alone."""
    rows, columns = target.addresses(target_block), source.addresses(source_block)
    pointers, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    starts = np.flatnonzero(_starts_run(pointers, indices, matrix.data, rows, columns))
    lengths = np.diff(starts, append=len(rows))
    order = np.argsort(rows[starts], kind="stable")
    order = order[np.diff(pointers)[starts[order]] > 0]
    starts, lengths = starts[order], lengths[order]

    line, column = np.divmod(rows[starts], target.shape[1])
    counts = np.diff(pointers)[starts]
    first_tap = np.cumsum(counts) - counts
    entries = np.repeat(pointers[starts] - first_tap, counts) + np.arange(counts.sum())
    offsets = columns[indices[entries]] - np.repeat(line * source.shape[1], counts)
    ones = np.ones_like(counts)
    table = np.column_stack([column, lengths, first_tap, counts, first_tap, ones, ones])
    bounds = np.searchsorted(line - target.margin, np.arange(target.lines + 1))
    shifts = offsets // source.shape[1]
    reach = int(shifts.min(initial=0)), int(shifts.max(initial=0))
    per_line = np.column_stack([bounds[:-1], bounds[1:]])
    return Runs(per_line, table, offsets, entries, np.full(len(entries), target_block), reach)


@kernel
def _starts_run(
    pointers: Indices, indices: Indices, values: Array, rows: Indices, columns: Indices
) -> Indices:
    starts = np.ones(len(rows), dtype=np.int64)
    for row in range(1, len(rows)):
        above, here, end = pointers[row - 1], pointers[row], pointers[row + 1]
        repeats = rows[row] == rows[row - 1] + 1 and end - here == here - above
        for k in range(end - here if repeats else 0):
            shifted = columns[indices[here + k]] == columns[indices[above + k]] + 1
            repeats = repeats and shifted and values[here + k] == values[above + k]
        starts[row] = not repeats
    return starts


@inlined
def _add_to(target: Array, at: int, sums: Vector, count: int, clear: bool) -> None:
    prefetch(sums, target, at + target.shape[2])
    old = load_like(sums, target, at)
    store(target, at, where(leading(sums, count), sums if clear else old + sums, old))


@inlined
def _add_chunk(
    zero: Vector,
    outputs: Integer,
    target: Array,
    to: int,
    source: Array,
    at: int,
    count: Integer,
    run: tuple[int, int, int, int, bool],
    offsets: Indices,
    weights: Array,
) -> None:
    first_tap, taps, first_weight, pitch, clear = run
    a = b = c = d = zero
    for tap in range(taps):
        # Unsigned indices spare the test for negative ones.
        values = load_like(zero, source, at + offsets[np.uint64(first_tap + tap)])
        weight = first_weight + outputs * tap
        a = a + weights[np.uint64(weight)] * values
        if outputs > 1:
            b = b + weights[np.uint64(weight + 1)] * values
        if outputs > 2:
            c = c + weights[np.uint64(weight + 2)] * values
        if outputs > 3:
            d = d + weights[np.uint64(weight + 3)] * values
    _add_to(target, to, a, count, clear)
    if outputs > 1:
        _add_to(target, to + pitch, b, count, clear)
    if outputs > 2:
        _add_to(target, to + 2 * pitch, c, count, clear)
    if outputs > 3:
        _add_to(target, to + 3 * pitch, d, count, clear)


@inlined
def _add_run(
    outputs: Integer,
    target: Array,
    to: int,
    source: Array,
    at: int,
    length: int,
    run: tuple[int, int, int, int, bool],
    offsets: Indices,
    weights: Array,
) -> None:
    """Widest vectors first; none ends more than WIDTH entries past the run."""
    j = 0
    while outputs == 1 and length - j > 64 - WIDTH:
        _add_chunk(
            zeros(64), outputs, target, to + j, source, at + j, length - j, run, offsets, weights
        )
        j += 64
    while length - j >= 32:
        _add_chunk(
            zeros(32), outputs, target, to + j, source, at + j, np.int64(32), run, offsets, weights
        )
        j += 32
    while length - j > WIDTH:
        _add_chunk(
            zeros(16), outputs, target, to + j, source, at + j, length - j, run, offsets, weights
        )
        j += 16
    if j < length:
        _add_chunk(
            zeros(WIDTH), outputs, target, to + j, source, at + j, length - j, run, offsets, weights
        )


@kernel
def add_product(
    target: Array,
    source: Array,
    per_line: Indices,
    runs: Indices,
    offsets: Indices,
    weights: Array,
    margin: int,
    first: int,
    last: int,
    clear: bool,
) -> None:
    """On lines first to last of every lane, add the product, or with `clear` overwrite with it."""
    lanes, height, target_width = target.shape
    for lane in range(lanes):
        for line in range(first, last):
            row = lane * height + margin + line
            at = row * source.shape[2]
            for k in range(per_line[line, 0], per_line[line, 1]):
                r = np.uint64(k)
                to, length = row * target_width + runs[r, COLUMN], runs[r, LENGTH]
                run = (
                    runs[r, FIRST_TAP],
                    runs[r, TAP_COUNT],
                    runs[r, FIRST_WEIGHT],
                    runs[r, PITCH],
                    clear,
                )
                outputs = runs[r, OUTPUTS]
                # Constant output counts let the compiler keep every sum in a register.
                if outputs == 1 and length == 1:
                    _add_chunk(
                        zeros(1), np.int64(1), target, to, source, at, length, run, offsets, weights
                    )
                elif outputs == 1:
                    _add_run(np.int64(1), target, to, source, at, length, run, offsets, weights)
                elif outputs == 2:
                    _add_run(np.int64(2), target, to, source, at, length, run, offsets, weights)
                elif outputs == 3:
                    _add_run(np.int64(3), target, to, source, at, length, run, offsets, weights)
                else:
                    _add_run(np.int64(4), target, to, source, at, length, run, offsets, weights)
