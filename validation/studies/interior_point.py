"""Restored images against an interior-point solver, Clarabel, on programs written separately."""

import itertools
from collections.abc import Iterator

import numpy as np

import refpiggy as rp

from ..conic import REGULARIZERS, interior_point_image
from ..examples import TASKS, as_far_as_it_gets, example
from ..findings import Finding, at_most

_SOLVERS = ("primal-dual", "exact")
# An interior point with a gap of 1e-9 is about its square root away from the solution.
_LIMIT = 1e-4


def run(quick: bool) -> Iterator[Finding]:
    everything = list(itertools.product(TASKS, (0.0, 0.02)))
    for index, name in enumerate(sorted(REGULARIZERS.keys() & rp.MODELS.keys())):
        errors = []
        chosen = [everything[(2 * index + 1) % len(everything)]] if quick else everything
        for seed, (kind, smoothing) in enumerate(chosen):
            model, task, _ = example(name, kind, (4, 5) if quick else (6, 9), smoothing, seed)
            reference = interior_point_image(model, task)
            for solver in _SOLVERS:
                image = as_far_as_it_gets(rp.solve, model, task, method=solver, tol=1e-8).image
                errors.append(np.abs(image - reference).max())
        where = chosen[0][0] if quick else "all tasks, with and without smoothing"
        yield at_most(f"{name}, {where}: largest pixel error", np.max(errors), _LIMIT)
