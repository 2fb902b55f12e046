"""The optimality conditions as one equation in prox arguments, and its linearisation.

With z = (v, w), x = prox_τg(v) and y = prox_σf*(w), the conditions read

    (v − x)/τ + Kᵀy = 0,     (w − y)/σ − Kx = 0.

Everything here is in units of √τ and √σ, in which both steps are 1 and ‖K‖ ≤ 1.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse

from ..._arguments import Array
from ...memory import require_memory
from ..problem import SaddlePoint
from ..statistics import norm
from ..steps import Steps, initial_scales
from .banded import ADVICE, BandedSystem
from .jacobians import Jacobian, group_size, prox_and_jacobian

_BYTES_PER_UNKNOWN = 800.0


class Point(NamedTuple):
    z: Array
    prox: Array
    jacobians: list[Jacobian]
    residual: Array
    error: float


class System:
    def __init__(self, problem: SaddlePoint, steps: Steps, z: Array, tilt: Array | None) -> None:
        """`z` is a typical argument, unscaled; it reveals the structure of users' functions."""
        self.split, count = problem.K.shape[1], len(problem.g.sizes)
        self.functions = [*problem.g.functions, *problem.f_star.functions]
        self.steps = np.concatenate([steps.tau, steps.sigma]).tolist()
        shifted = [slice(s.start + self.split, s.stop + self.split) for s in problem.f_star.slices]
        self.slices = problem.g.slices + shifted
        self.units = np.sqrt(np.concatenate(steps.by_entry(problem)))
        self.typical_size = norm(initial_scales(problem) / np.sqrt(self.steps)) / len(z) ** 0.5
        self._sizes = [
            group_size(function, len(z[part]), [z[part], 30 * z[part] + 1, z[part] / 30], step)
            for function, part, step in zip(self.functions, self.slices, self.steps, strict=True)
        ]
        require_memory(_BYTES_PER_UNKNOWN * len(z), "The exact method", ADVICE)
        self.tilt = 0.0 if tilt is None else self.units * np.pad(tilt, (0, len(z) - len(tilt)))
        columns, rows = (sparse.diags_array(part) for part in np.split(self.units, [self.split]))
        self._K = sparse.csr_array(rows @ problem.K.tocsr() @ columns)
        self._KT = sparse.csr_array(self._K.T)

        # The side with more unknowns is eliminated.
        primal: Any = slice(self.split), slice(count), -self._KT, problem.K.domain
        dual: Any = slice(self.split, None), slice(count, None), self._K, problem.K.codomain
        kept, gone = (dual, primal) if self._K.shape[0] <= self.split else (primal, dual)
        self._kept, self._kept_blocks, self._coupling, space = kept
        self._gone, self.eliminated_blocks = gone[:2]
        groups = [
            (d, (s.stop - s.start) // d) for d, s in zip(self._sizes, self.slices, strict=True)
        ]
        self.band = BandedSystem(
            self._coupling, space, groups[self._kept_blocks], groups[self.eliminated_blocks]
        )

    def skew(self, point: Array) -> Array:
        """(Kᵀy, −Kx)"""
        return np.concatenate([self._KT @ point[self.split :], -(self._K @ point[: self.split])])

    def block_prox(self, block: int, z: Array) -> tuple[Array, Jacobian]:
        step = self.steps[block]
        function, unit = self.functions[block], step**0.5
        value, jacobian = prox_and_jacobian(function, unit * z, step, self._sizes[block])
        return value / unit, jacobian

    def at(self, z: Array) -> Point:
        pairs = [self.block_prox(block, z[part]) for block, part in enumerate(self.slices)]
        prox = np.concatenate([value for value, _ in pairs])
        residual = z - prox + self.skew(prox) + self.tilt
        return Point(z, prox, [jacobian for _, jacobian in pairs], residual, norm(residual))

    def times(self, jacobians: list[Jacobian], vector: Array) -> Array:
        ends = np.cumsum([j.directions.shape[1] * len(j.base) for j in jacobians])[:-1]
        parts = zip(jacobians, np.split(vector, ends), strict=True)
        return np.concatenate([jacobian.times(part) for jacobian, part in parts])

    def derivative(self, jacobians: list[Jacobian], direction: Array) -> Array:
        moved = self.times(jacobians, direction)
        return direction - moved + self.skew(moved)

    def factorize(self, jacobians: list[Jacobian], damping: float | Array) -> None:
        """Prepare `solve` for the derivative with these prox Jacobians, their eigenvalues
        kept `damping` away from 0 and 1. That is a proximal term, so singular systems are fine."""
        pairs = list(zip(jacobians, np.broadcast_to(damping, len(jacobians)), strict=True))
        self._stiffness = [
            each.mapped(functools.partial(_stiffness, damping=rho))
            for each, rho in pairs[self._kept_blocks]
        ]
        self._compliance = [
            each.mapped(functools.partial(_compliance, damping=rho))
            for each, rho in pairs[self.eliminated_blocks]
        ]
        self.band.factorize(
            *([j.blocks() for j in side] for side in (self._stiffness, self._compliance))
        )

    def solve(self, right_side: Array) -> Array:
        """The direction whose damped derivative is `right_side`."""
        gone, kept, A = right_side[self._gone], right_side[self._kept], self._coupling
        moved = self.band.solve(kept + A @ self.times(self._compliance, gone))
        force = gone - A.T @ moved
        other = self.times(self._compliance, force)
        direction = np.empty_like(right_side)
        direction[self._gone] = other + force
        direction[self._kept] = moved + self.times(self._stiffness, moved)
        return direction


def _stiffness(slopes: Array, damping: float) -> Array:
    return (np.maximum(1 - slopes, 0) + damping) / (slopes + damping)


def _compliance(slopes: Array, damping: float) -> Array:
    return slopes / (np.maximum(1 - slopes, 0) + damping)
