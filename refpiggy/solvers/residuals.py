"""Scale-free measures of how far iterates are from a solution.

A step moves x by τ times the violation of 0 ∈ ∂g(x) + Kᵀy, and y by σ times that of
0 ∈ ∂f*(y) − Kx. Each violation, less what rounding explains, is divided by the size of the terms
that should cancel in it. x enters by its spread about its mean, so offsets do not flatter it.
"""

from collections.abc import Callable

import numpy as np

from .._arguments import Array
from .problem import SaddlePoint
from .statistics import CHANGE, SQUARES, SUM, norm
from .steps import Steps, block_sizes, initial_scales

_ROUNDING = 8 * np.finfo(np.float64).eps
# Where y or the spread of x tends to 0, this share of the problem's own scales takes its place.
_FLOOR = 0.01
_LARGEST = 1e30
_FINEST = 1e-11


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
    def saddle_point(self, statistics: Array, steps: Steps) -> float:
        forces = self._forces(self.spreads(statistics))
        return self._largest(
            statistics, steps, (norm(forces[self._primal]), norm(forces[self._dual]))
        )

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


class Watch:
    """Adds to a violation how much the answer changed over the second half of the steps.

    Small violations can still carry an inpainted image far, and a gradient is often a small
    difference of large terms. `answer()` gives that vector and the size to compare it with.
    """

    def __init__(
        self, answer: Callable[[], tuple[Array, float]], weight: float, tol: float
    ) -> None:
        self._answer, self._weight, self._tol, self._change = answer, weight, tol, np.inf
        self._seen: list[tuple[int, Array]] = []

    def residual(self, violation: float, done: int) -> float:
        is_due = not self._seen or done >= 1.25 * self._seen[-1][0]
        if is_due and violation <= 100 * self._tol:
            now, size = self._answer()
            self._seen.append((done, now))
            while len(self._seen) > 1 and 2 * self._seen[1][0] <= done:
                del self._seen[0]
            if 2 * self._seen[0][0] <= done:
                self._change = relative(norm(now - self._seen[0][1]), size)
        # The cap lets an answer that is zero, and so all noise, pass too.
        cap = violation * min(1000, self._tol / _FINEST)
        return max(violation, min(self._weight * self._change, cap))


def relative(size: float, scale: float) -> float:
    """size / scale, where 0 / 0 is 0."""
    return float(size / scale) if scale else (np.inf if size else 0.0)
