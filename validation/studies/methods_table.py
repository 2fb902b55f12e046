"""All five methods against each other, for every model and task, on non-square grids."""

import csv
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import refpiggy as rp

from ..examples import (
    METHODS,
    TASKS,
    Example,
    as_far_as_it_gets,
    distance,
    example,
    tasks_without_example,
)
from ..findings import Finding, at_most, output_path

_SHAPES = (5, 7), (7, 4)
_SMOOTHING = 0.03
# Only piggyback stops right at its tolerance, and its error can be some hundred times that.
_TOLS = {**dict.fromkeys(METHODS, 1e-8), "piggyback": 1e-10}
# Differences amplify the solver's noise, so pairs with them get more room.
_LIMIT, _DIFFERENCES_LIMIT = 1e-6, 1e-4
_MOST_QUICK_ENTRIES = 4
_MOST_DOUBLINGS = 4
_PAIRS = list(itertools.combinations(METHODS, 2))


def _is_zero(result: rp.Gradient) -> bool:
    return not max(np.abs(part).max() for part in result.grads.values()) > 1e-6 * result.loss


def _with_a_gradient(case: Example) -> Example:
    """A model too weak to change the image would give nothing to compare."""
    for _ in range(_MOST_DOUBLINGS):
        if not _is_zero(as_far_as_it_gets(rp.gradient, *case, tol=1e-3)):
            break
        case = case._replace(model=case.model.scaled(2))
    return case


def _compare(case: Example, quick: bool) -> tuple[dict[tuple[str, str], float], list[str]]:
    """The distance of each pair of methods, and the methods that failed outright."""
    grads: dict[str, Any] = {}
    failed = []
    for method in METHODS:
        wrt = list(case.model.parameters)
        if quick and method == "finite-difference":
            wrt = [k for k, v in case.model.parameters.items() if v.size <= _MOST_QUICK_ENTRIES]
        if wrt:
            result = as_far_as_it_gets(
                rp.gradient, *case, method=method, wrt=wrt, tol=_TOLS[method]
            )
            grads[method] = result.grads
            if not result.converged or _is_zero(result):
                failed.append(method)
    return {(a, b): distance(grads[b], grads[a]) for a, b in _PAIRS if b in grads}, failed


def run(quick: bool) -> Iterator[Finding]:
    missing = tasks_without_example()
    yield Finding("every task class has an example", ", ".join(missing) or "all", not missing)
    rows, failures = [], []
    for index, model in enumerate(sorted(rp.MODELS)):
        tasks = [list(TASKS)[index % len(TASKS)]] if quick else list(TASKS)
        table: list[tuple[tuple[str, str], float]] = []
        for seed, task in enumerate(tasks, index):
            shape = _SHAPES[seed % 2]
            case = example(model, task, shape, 0.1 if quick else _SMOOTHING, seed)
            distances, failed = _compare(_with_a_gradient(case), quick)
            failures += [f"{method} on {model}, {task}" for method in failed]
            table += distances.items()
            cells = [f"{distances[pair]:.1e}" if pair in distances else "" for pair in _PAIRS]
            rows.append([model, task, "{}x{}".format(*shape), *cells])
        where = f"{model}, {tasks[0] if quick else 'all tasks'}"
        by_adjoints = [value for pair, value in table if "finite-difference" not in pair]
        by_differences = [value for pair, value in table if "finite-difference" in pair]
        yield at_most(f"{where}: the adjoint methods agree", np.max(by_adjoints), _LIMIT)
        if by_differences:
            yield at_most(f"{where}: differences agree", np.max(by_differences), _DIFFERENCES_LIMIT)
    measured = "; ".join(failures) or f"{len(rows)} problems"
    yield Finding("every gradient has converged and is not zero", measured, not failures)
    with output_path("methods_table.csv").open("w", newline="") as file:
        header = ["model", "task", "grid", *(" vs ".join(pair) for pair in _PAIRS)]
        csv.writer(file).writerows([header, *rows])
