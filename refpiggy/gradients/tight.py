"""Solves that go well past `tol`, for methods that amplify what a solve leaves undone."""

import dataclasses

from ..solvers import piggyback
from ..solvers.outcome import Options, Outcome
from ..solvers.problem import SaddlePoint, State

_MARGIN = 1e-5
_SMALLEST_AIM = 1e-13


def aim_for(tol: float) -> float:
    """The residual to try for where `tol` must be met."""
    return min(max(_MARGIN * tol, _SMALLEST_AIM), tol)


def solve_tightly(
    problem: SaddlePoint, start: State | None, options: Options, aim: float
) -> Outcome:
    """The saddle point with a residual of `aim` if that is in reach; its status goes by `tol`."""
    outcome = piggyback.solve(problem, start, dataclasses.replace(options, tol=aim))
    status = piggyback.status_of(outcome.residual, 0.0, options.tol)
    return dataclasses.replace(outcome, status=status)
