"""`method="piggyback"`: the adjoint state by the iteration that also finds the saddle point."""

from collections.abc import Sequence

from ..solvers.outcome import Options, Outcome
from ..solvers.piggyback import piggyback
from ..solvers.problem import SaddlePoint, State
from .samples import Sample

DEFAULT_TOL = 1e-3


def run(
    sample: Sample,
    problem: SaddlePoint,
    wanted: Sequence[str],
    start: State | None,
    options: Options,
) -> Outcome:
    return piggyback(problem, sample.loss, wanted, start, options)
