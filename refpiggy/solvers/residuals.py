"""Scale-free measures of how far iterates are from a solution.

A step moves x by τ times the violation of 0 ∈ ∂g(x) + Kᵀy, and y by σ times that of
0 ∈ ∂f*(y) − Kx. Each violation, less what rounding explains, is divided by the size of the terms
that should cancel in it. x enters by its spread about its mean, so offsets do not flatter it.
"""

from collections.abc import Callable

import numpy as np

from .._arguments import Array, Parameters
from .problem import SaddlePoint
from .statistics import CHANGE, SQUARES, SUM, norm
from .steps import Steps, block_sizes, initial_scales

_ROUNDING = 8 * np.finfo(np.float64).eps
# Where y or the spread of x tends to 0, this share of the problem's own scales takes its place.
_FLOOR = 0.01
_DRIFT_WEIGHT = 0.02
_LARGEST = 1e30
_FINEST_ADJOINT = 1e-11


class Residuals:
    def __init__(self, problem: SaddlePoint) -> None:
        self._norms, self._sizes = problem.block_norms, np.maximum(block_sizes(problem), 1)
        self._primal = slice(len(problem.g.sizes))
        self._dual = slice(len(problem.g.sizes), None)
        self._floors = (0 if problem.scales is None else _FLOOR) * initial_scales(problem)

    def spreads(self, statistics: Array) -> Array:
        """The norm of each block of x about its mean, and of each block of y about 0."""
        squares = statistics[SQUARES].copy()
        squares[self._primal] -= (statistics[SUM] ** 2 / self._sizes)[self._primal]
        return np.maximum(np.sqrt(np.maximum(squares, 0)), self._floors)

    def _forces(self, sizes: Array) -> Array:
        return np.concatenate([sizes[self._dual] @ self._norms, self._norms @ sizes[self._primal]])

    def _largest(
        self, statistics: Array, steps: Steps, scales: tuple[float, float], rounding: bool = True
    ) -> float:
        if not np.isfinite(statistics).all():
            return np.inf
        step, sizes = np.concatenate([steps.tau, steps.sigma]), np.sqrt(statistics[SQUARES])
        noise = rounding * _ROUNDING * (sizes / step + self._forces(sizes))
        violations = np.maximum(np.sqrt(statistics[CHANGE]) / step - noise, 0)
        sides = zip((self._primal, self._dual), scales, strict=True)
        largest = np.max([relative(norm(violations[side]), scale) for side, scale in sides])
        # Infinity is kept for iterates that are not finite; a scale that is still 0 is not that.
        return (
            float(min(largest, _LARGEST))
            if np.isfinite([*scales, norm(violations)]).all()
            else np.inf
        )

    @np.errstate(all="ignore")
    def saddle_point(self, statistics: Array, steps: Steps, done: int = 0) -> float:
        spreads = self.spreads(statistics)
        forces = self._forces(spreads)
        # Small violations can still carry an image far, as in inpainting. How far it would get at
        # its present speed, in as many steps again, guards against stopping on such a slope.
        speed = np.sqrt(statistics[CHANGE, 0]) - _ROUNDING * np.sqrt(statistics[SQUARES, 0])
        drift = _DRIFT_WEIGHT * done * speed / spreads[0] if spreads[0] else 0.0
        violation = self._largest(
            statistics, steps, (norm(forces[self._primal]), norm(forces[self._dual]))
        )

        return max(violation, float(drift))

    @np.errstate(all="ignore")
    def adjoint(
        self,
        statistics: Array,
        steps: Steps,
        loss_by_x: Array,
        loss_by_y: Array | None,
        rounding: bool = True,
    ) -> float:
        """Measured against ∇ℓ where possible: an adjoint that grows without bound must not pass."""
        forces = self._forces(np.sqrt(statistics[SQUARES]))
        drive_x, drive_y = norm(loss_by_x), 0.0 if loss_by_y is None else norm(loss_by_y)
        floor = _FLOOR * drive_x * norm(self._norms @ steps.tau)
        by_x = drive_x + (norm(forces[self._primal]) if drive_y else 0.0)
        by_y = drive_y or max(norm(forces[self._dual]), floor)
        return self._largest(statistics, steps, (by_x, by_y), rounding)


class GradientWatch:
    """A gradient is often a small difference of large terms, so a small adjoint residual does not
    settle it. This also asks how much it changed over the second half of the steps."""

    def __init__(self, gradient: Callable[[], Parameters]) -> None:
        self._gradient, self._change = gradient, np.inf
        self._seen: list[tuple[int, Array]] = []

    def residual(self, violation: float, done: int, tol: float) -> float:
        is_due = not self._seen or done >= 1.25 * self._seen[-1][0]
        if is_due and violation <= 100 * tol:
            now = np.concatenate([part.ravel() for part in self._gradient().values()])
            self._seen = [each for each in self._seen if 4 * each[0] >= done] + [(done, now)]
            if earlier := [then for when, then in self._seen if 2 * when <= done]:
                self._change = relative(norm(now - earlier[-1]), norm(now))
        # The cap lets a gradient that is zero, and so all noise, pass too.
        return max(violation, min(self._change / 10, violation * min(1000, tol / _FINEST_ADJOINT)))


def relative(size: float, scale: float) -> float:
    """size / scale, where 0 / 0 is 0."""
    return float(size / scale) if scale else (np.inf if size else 0.0)
