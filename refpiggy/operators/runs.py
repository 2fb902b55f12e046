"""Finding runs: stretches of rows that equal the row before, shifted by a column.

One row stands for its whole run, so a product needs no index traffic and works on vectors.
Runs are in layout positions: a tap's offset counts from the start of the run's own line.
"""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Indices
from .._jit import kernel
from ..layout import Layout
from .run_kernel import MOST_SUMS
from .stencil import Pattern


class Runs(NamedTuple):
    per_line: Indices  # (lines, 2): the range of `runs` on each line
    runs: Indices
    offsets: Indices
    entries: Indices  # where each stored weight comes from; -1 stands for a zero
    blocks: Indices  # the target block of each stored weight
    planes: int  # how many target planes the runs write whole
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
        for count in range(MOST_SUMS, 0, -1):
            group = [(block, plane + k) for k in range(count)]
            if waiting[:count] == group and len(set(shapes[plane : plane + count])) == 1:
                keys = sorted({key for member in group for key in plane_taps[member]})
                # A load costs about two multiply-adds.
                if len(keys) * max(count, 2) <= 2 * sum(len(plane_taps[m]) for m in group):
                    break
        del waiting[:count]
        loads = [(key[0], [plane_taps[member].get(key, -1) for member in group]) for key in keys]
        pitch = span.pitch
        if count == 1 and (shared := _loads_shared_by_neighbours(plane_taps[block, plane])):
            loads, count, pitch = shared, len(shared[0][1]), 0
        place = span.start + plane * span.pitch, shapes[plane][1]
        runs.append((*place, len(offsets), len(loads), len(entries), count, pitch))
        heights.append(shapes[plane][0])
        offsets += [offset for offset, _ in loads]
        entries += [entry for _, users in loads for entry in users]
        blocks += [block] * (len(loads) * count)

    tallest_first = np.argsort(heights, kind="stable")[::-1]
    per_line = np.zeros((target.lines, 2), dtype=np.int64)
    per_line[:, 1] = (np.arange(target.lines)[:, None] < np.array(heights)).sum(axis=1)
    table = np.array(runs, dtype=np.int64).reshape(-1, 7)[tallest_first]
    taps_at, sources, owners = (np.array(each, np.int64) for each in (offsets, entries, blocks))
    return Runs(
        per_line, table, taps_at, sources, owners, len(plane_taps), (min(shifts), max(shifts))
    )


def _loads_shared_by_neighbours(taps: dict[tuple[int, int], int]) -> list[tuple[int, list[int]]]:
    """Taps in adjacent columns as (offset, entries), or nothing if sharing would not pay."""
    best: list[tuple[int, list[int]]] = []
    least_cost = 2 * len(taps)
    for width in range(2, MOST_SUMS + 1):
        left, loads = dict(taps), []
        for offset, copy in sorted(taps):
            if (offset, copy) in left:
                loads.append((offset, [left.pop((offset + k, copy), -1) for k in range(width)]))
        if (cost := (len(loads) + 4) * width) < least_cost:  # shifting costs about four loads
            best, least_cost = loads, cost
    return best


def matrix_runs(
    matrix: sparse.csr_array, source: Layout, source_block: int, target: Layout, target_block: int
) -> Runs:
    """Runs of any CSR matrix, found from its arrays alone."""
    rows, columns = target.addresses(target_block), source.addresses(source_block)
    pointers, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    is_start = np.ones(len(rows), dtype=np.int64)
    _mark_starts(is_start, pointers, indices, matrix.data, rows, columns)
    starts = np.flatnonzero(is_start)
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
    return Runs(per_line, table, offsets, entries, np.full(len(entries), target_block), 0, reach)


@kernel
def _mark_starts(
    starts: Indices,
    pointers: Indices,
    indices: Indices,
    values: Array,
    rows: Indices,
    columns: Indices,
) -> None:
    for row in range(1, len(rows)):
        above, here, end = pointers[row - 1], pointers[row], pointers[row + 1]
        repeats = rows[row] == rows[row - 1] + 1 and end - here == here - above
        for k in range(end - here if repeats else 0):
            shifted = columns[indices[here + k]] == columns[indices[above + k]] + 1
            repeats = repeats and shifted and values[here + k] == values[above + k]
        starts[row] = not repeats
