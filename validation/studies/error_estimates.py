"""`Gradient.error` against the true error, over models, tasks, sizes, methods and budgets.

On small grids the estimate rests on `method="exact"`, and the truth is `method="dense"`. On large
ones it rests on more piggyback steps, and the truth is `method="exact"`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import refpiggy as rp

from ..examples import TASKS, Example, as_far_as_it_gets, distance, example
from ..findings import Finding, at_least, at_most, output_path

_FACTOR = 10
_REFERENCE_TOL = 1e-10
_REFERENCE_ERROR = 1e-9  # smaller errors cannot be told from those of the reference
_SMOOTHINGS = 0.0, 1e-3, 0.03
_BUDGETS: dict[str, list[dict[str, Any]]] = {
    "piggyback": [
        *({"iterations": count} for count in (1, 10, 100, 1000, 10_000)),
        *({"tol": tol} for tol in (1e-2, 1e-4, 1e-6)),
    ],
    "exact": [{"tol": 1e-3}, {}],
    "dense": [{"iterations": 30}, {"iterations": 1000}],
    "unrolled": [{"iterations": count} for count in (5, 50, 500)],
    "finite-difference": [{"iterations": 100}, {"tol": 1e-2}, {}],
}
_LARGE = (("TV", (136, 144), 1e-3), ("TV", (144, 136), 0.0), ("Shearlet", (26, 30), 1e-3))
_LARGE_BUDGETS: list[dict[str, Any]] = [{"iterations": 100}, {"iterations": 3000}, {"tol": 1e-3}]
_LARGE_GROUP = "piggyback, large grids"


class Trial(NamedTuple):
    group: str
    estimate: float
    error: float
    label: str

    @property
    def excess(self) -> float:
        return (self.error - _REFERENCE_ERROR) / max(self.estimate, 1e-300)


def _trial(group: str, result: rp.Gradient, reference: Any, label: str) -> Trial:
    return Trial(group, result.error, min(distance(result.grads, reference), 1.0), label)


def _trials(case: Example, label: str, reference: Any, quick: bool) -> Iterator[Trial]:
    smallest = min(case.model.parameters, key=lambda name: case.model.parameters[name].size)
    for method, budgets in _BUDGETS.items():
        wrt = [smallest] if method == "finite-difference" else None
        for budget in budgets[1::3] if quick else budgets:
            result = as_far_as_it_gets(rp.gradient, *case, method=method, wrt=wrt, **budget)
            yield _trial(method, result, reference, f"{label}, {budget}")


def _large_trials() -> Iterator[Trial]:
    for name, shape, smoothing in _LARGE:
        case = example(name, "Denoising", shape, smoothing)
        reference = rp.gradient(*case, method="exact").grads
        for budget in _LARGE_BUDGETS:
            label = f"{name}, {shape}, smoothing {smoothing:g}, {budget}"
            yield _trial(_LARGE_GROUP, rp.gradient(*case, **budget), reference, label)


def _plot(trials: list[Trial]) -> None:
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes, ends = figure.subplots(), np.array([1e-13, 10])
    for group in dict.fromkeys(each.group for each in trials):
        points = [(each.estimate, each.error) for each in trials if each.group == group]
        axes.loglog(*np.clip(points, *ends).T, ".", markersize=4, alpha=0.6, label=group)
    axes.plot(ends, ends, "k", linewidth=0.5)
    estimates = np.geomspace(*ends)
    axes.plot(estimates, _FACTOR * estimates + _REFERENCE_ERROR, "k:", label="the limit")
    axes.set(xlabel="estimated error", ylabel="true error, capped at 1", ylim=(5e-14, 3))
    axes.legend(loc="lower right", fontsize=8)
    figure.savefig(output_path("error_estimates.png"), dpi=100)


def run(quick: bool) -> Iterator[Finding]:
    rng, models = np.random.default_rng(0), sorted(rp.MODELS)
    count, settled = 2 if quick else 9 * len(models), 0
    trials: list[Trial] = []
    for seed in range(count):
        name, task = models[-1 - seed % len(models)], str(rng.choice(list(TASKS)))
        rows, columns = map(int, rng.choice(np.arange(4, 7 if quick else 12), 2, replace=False))
        smoothing = _SMOOTHINGS[-1 - seed // len(models) % len(_SMOOTHINGS)]
        case = example(name, task, (rows, columns), smoothing, seed)
        reference = as_far_as_it_gets(rp.gradient, *case, method="dense", tol=_REFERENCE_TOL)
        if reference.converged:
            settled += 1
            label = f"{name}, {task}, {rows}x{columns}, smoothing {smoothing:g}, seed {seed}"
            trials += _trials(case, label, reference.grads, quick)
    yield at_least(f"share of the {count} problems that have a reference", settled / count, 0.8)
    if not quick:
        trials += _large_trials()
    for group in dict.fromkeys(each.group for each in trials):
        own = [each for each in trials if each.group == group]
        worst = own[int(np.argmax([each.excess for each in own]))]
        claim = f"{group}: true over estimated error, worst of {len(own)}"
        finding = at_most(claim, max(worst.excess, 0.0), _FACTOR)
        yield finding if finding.holds else finding._replace(claim=f"{claim} ({worst.label})")
    ratios = [each.estimate / each.error for each in trials if each.error > _REFERENCE_ERROR]
    yield at_most("no false alarm: median of estimated over true", np.median(ratios), _FACTOR)
    if not quick:
        _plot(trials)
