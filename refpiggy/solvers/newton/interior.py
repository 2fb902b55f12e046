"""Mehrotra's predictor-corrector method, which brings Newton's method within reach."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._arguments import Array
from ..statistics import norm
from .barriers import Barrier, barrier_for
from .jacobians import Jacobian
from .system import System

_MOST_STEPS = 100
_DAMPING = 1e-13
# An eliminated entry that is free enters the matrix as 1 / damping, and rounding with it.
_FREE_DAMPING = 1e-8
_SMALLEST_GAP = 1e-17
_CENTRAL_LENGTH = 30.0  # a step that could go this much further has hardly moved


class InteriorPoint(NamedTuple):
    """`gap` is a share of the first. `jacobians` are those of the system's present factors."""

    x: Array
    s: Array
    gap: float
    jacobians: list[Jacobian]
    is_central: bool


def interior_points(system: System, start: Array, last_gap: float = 0.0) -> Iterator[InteriorPoint]:
    """Points ever closer to a solution or, given `last_gap`, to that point of the central path.

    Where the solution is not unique, they tend to the middle of the solution set.
    """
    first_gap = gap = max(system.typical_size**2, norm(system.skew(start)) ** 2 / len(start))
    blocks = [
        barrier_for(function, start[part], step, gap)
        or Barrier(start[part], functools.partial(system.block_prox, k))
        for k, (function, part, step) in enumerate(
            zip(system.functions, system.slices, system.steps, strict=True)
        )
    ]
    degree = sum(block.degree for block in blocks)
    damping = np.full(len(blocks), _DAMPING)
    for k in range(len(blocks))[system.eliminated_blocks]:
        damping[k] = _DAMPING if blocks[k].degree else _FREE_DAMPING
    x, s = _gather(blocks)
    for _ in range(_MOST_STEPS if degree else 0):
        gap = sum(block.gap() for block in blocks) / degree
        jacobians = [block.linearize() for block in blocks]
        if not (
            gap > _SMALLEST_GAP * first_gap and all(np.isfinite(j.base).all() for j in jacobians)
        ):
            return
        system.factorize(jacobians, damping)
        centres = gap < 2 * last_gap * first_gap
        target, length = centres * last_gap * first_gap, 1.0
        for correct in (False,) if centres else (False, True):
            offset = np.concatenate([block.offset(target, correct) for block in blocks])
            change = system.solve(offset - s - system.tilt - system.skew(x + offset))
            dx = system.times(jacobians, change) + offset
            length = min(
                block.longest_step(dx[part], change[part] - dx[part])
                for block, part in zip(blocks, system.slices, strict=True)
            )
            if not (correct or centres):
                predicted = sum(block.gap(min(length, 1.0)) for block in blocks) / degree
                target = max(gap * min(max(predicted / gap, 0.1), 1.0) ** 3, last_gap * first_gap)
        if not (length > 1e-3 and np.isfinite(change).all()):
            return
        for block in blocks:
            block.advance(min(1.0, 0.98 * length))
        x, s = _gather(blocks)
        share = sum(block.gap() for block in blocks) / degree / first_gap
        yield InteriorPoint(x, s, share, jacobians, centres and length > _CENTRAL_LENGTH)


def _gather(blocks: list[Barrier]) -> tuple[Array, Array]:
    return np.concatenate([b.x for b in blocks]), np.concatenate([b.s for b in blocks])
