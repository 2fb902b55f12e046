"""Solves that go well past `tol`, for methods that amplify what a solve leaves undone."""

import dataclasses
import math

from ..solvers import exact, piggyback
from ..solvers.outcome import Options, Outcome, Status
from ..solvers.problem import SaddlePoint, State

_MARGIN = 1e-5
_SMALLEST_AIM = 1e-13
# Steps that cost about as much as a second-order solve, which warm-starts only if smooth.
_SMOOTH_TRIAL, _NON_SMOOTH_TRIAL = 1500, 5000


class TightSolver:
    """Tries for a residual of `aim`, far below `tol`; the status of a solve still goes by `tol`.

    Once primal-dual steps have proved slow, this and later problems go to the second-order solver.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.aim = min(max(_MARGIN * options.tol, _SMALLEST_AIM), options.tol)
        self._is_second_order = False

    def __call__(self, problem: SaddlePoint, start: State | None) -> Outcome:
        outcome = self._solve(problem, start)
        status = piggyback.status_of(outcome.residual, 0.0, self.options.tol)
        return dataclasses.replace(outcome, status=status)

    def _solve(self, problem: SaddlePoint, start: State | None) -> Outcome:
        options = dataclasses.replace(self.options, tol=self.aim)
        if not self._is_second_order:
            is_prescribed = options.iterations or options.steps or not options.accelerate
            budget = _SMOOTH_TRIAL if problem.f_star.modulus else _NON_SMOOTH_TRIAL
            is_short = options.max_iterations <= budget
            if is_prescribed or is_short or not exact.is_affordable(problem):
                return piggyback.solve(problem, start, options)
            brief = dataclasses.replace(options, max_iterations=budget)
            trial = piggyback.solve(problem, start, brief)
            if trial.status is not Status.SADDLE_POINT_UNSETTLED:
                return trial
            self._is_second_order, start = True, trial.state
        outcome = exact.solve(problem, start, dataclasses.replace(options, tol=math.sqrt(self.aim)))
        if outcome.residual <= self.options.tol:
            return outcome
        return piggyback.solve(problem, outcome.state, options)
