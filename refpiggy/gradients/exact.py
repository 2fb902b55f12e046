"""`method="exact"`: a second-order solve and a direct solve of the adjoint system."""

from collections.abc import Sequence

from ..solvers.exact import exact
from ..solvers.outcome import Options, Outcome
from ..solvers.problem import SaddlePoint, State
from .samples import Sample

DEFAULT_TOL = 1e-6


def run(
    sample: Sample,
    problem: SaddlePoint,
    wanted: Sequence[str],
    start: State | None,
    options: Options,
) -> Outcome:
    return exact(problem, sample.loss, wanted, start, options)
