"""`method="finite-difference"`: each entry's slope from solves alone. No Jacobian is used."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..solvers.outcome import Options, Outcome
from ..solvers.problem import SaddlePoint, State
from . import directional
from .samples import Sample

DEFAULT_TOL = directional.DEFAULT_TOL
MOST_ENTRIES = 5_000


def run(
    sample: Sample,
    problem: SaddlePoint,
    wanted: Sequence[str],
    start: State | None,
    options: Options,
) -> Outcome:
    grads = {name: np.zeros(problem.parameters[name].shape) for name in wanted}
    if (count := sum(part.size for part in grads.values())) > MOST_ENTRIES:
        raise ValueError(
            f"finite differences in {count:,} entries need at least {4 * count:,} solves; the "
            f"limit is {MOST_ENTRIES:,} entries. Name fewer parameters in wrt, or test a few "
            "directions with refpiggy.directional_derivative."
        )
    landscape = directional.Landscape(sample, problem, start, options)
    doubts = dict.fromkeys(grads, 0.0)
    for name, part in grads.items():
        for index in np.ndindex(part.shape):
            unit = np.zeros(part.shape)
            unit[index] = 1.0
            slopes = landscape.slopes({name: unit})
            part[index] = slopes.central
            doubt = slopes.error + np.nan_to_num(abs(slopes.right - slopes.left)) / 2
            doubts[name] = float(np.hypot(doubts[name], doubt))
    # Differences know nothing of errors that all their solves share.
    knows_error = not (options.iterations or landscape.is_ambiguous)
    return dataclasses.replace(
        landscape.outcome, grads=grads, deviations=doubts if knows_error else None
    )
