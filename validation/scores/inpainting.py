"""The lecture's table of edge inpainting, and checks of the best shipped filters."""

import functools
from collections.abc import Iterator
from typing import Any

import refpiggy as rp

from ..findings import Finding, at_least, at_most, output_path
from .scoring import INTERIOR_POINT, restored, squared_errors, table

TEST_SEED = 200  # a seed that no config trains or validates on
# Every seventh edge of the last stages.
_TRAINING: dict[str, Any] = {"seed": 0, "count": 96, "stratified": True, "every": 7}
# Each column's model, its published training and test errors, and the ratio that it should reach.
_COLUMNS: dict[str, tuple[rp.Model | str, float, float, float | None]] = {
    "FD": (rp.TV.forward(), 135, 134, None),
    "RT": (rp.TV.raviart_thomas(), 195, 194, None),
    "Condat": (rp.TV.condat(), 6.69, 6.33, None),
    "n=2": ("tv-edges-2", 1.26, 1.63, 3.9),
    "n=2 (s)": ("tv-edges-2s", 1.22, 1.45, 4.4),
    "n=3": ("tv-edges-3", 1.19, 1.29, 4.9),
    "n=3 (s)": ("tv-edges-3s", 1.27, 1.29, 4.9),
    "n=4 (s)": ("tv-edges-4s", 0.85, 0.87, 7.3),
    "n=8 (s)": ("tv-edges-8s", 0.77, 0.82, 7.7),
}


@functools.cache
def _error(
    column: str,
    exact: bool = True,
    count: int = 64,
    seed: int = TEST_SEED,
    every: int = 1,
    **edges: Any,
) -> float:
    source = _COLUMNS[column][0] if column in _COLUMNS else column
    model = rp.load(source) if isinstance(source, str) else source
    options = INTERIOR_POINT if exact else {"max_iterations": 2_000_000}
    tasks, targets = rp.data.edges(count, seed=seed, **edges)
    errors = squared_errors(model, rp.data.Dataset(tasks[::every], targets[::every]), **options)
    return float(1e5 * errors.mean())


def lecture() -> Iterator[str | Finding]:
    ratios = {name: _error("Condat") / _error(name) for name in _COLUMNS}
    rows = [
        ["train", *(f"{_error(name, **_TRAINING):.3g}" for name in _COLUMNS)],
        ["test", *(f"{_error(name):.3g}" for name in _COLUMNS)],
        ["Condat ÷ test", *(f"{ratio:.2g}" for ratio in ratios.values())],
        ["FD ÷ test", *(f"{_error('FD') / _error(name):.3g}" for name in _COLUMNS)],
        ["published train", *(f"{column[1]:g}" for column in _COLUMNS.values())],
        ["published test", *(f"{column[2]:g}" for column in _COLUMNS.values())],
        ["published Condat ÷ test", *(f"{6.33 / column[2]:.2g}" for column in _COLUMNS.values())],
        ["published FD ÷ test", *(f"{134 / column[2]:.3g}" for column in _COLUMNS.values())],
    ]
    yield table(["10⁵ × MSE", *_COLUMNS], rows)
    for name, (*_, goal) in _COLUMNS.items():
        if goal:
            yield at_least(f"Condat's test error over that of {name}", ratios[name], goal)


def best() -> Iterator[str | Finding]:
    names = "Condat", "tv-inpainting"
    few = {"count": 12, "stratified": True}
    cases: dict[str, dict[str, Any]] = {
        "The 64 test edges of 64²": {},
        "12 edges of 48², primal-dual steps": {**few, "size": 48, "exact": False},
        "12 edges of 48²": {**few, "size": 48},
        "6 edges of 96²": {**few, "size": 96, "count": 6},
    }
    errors = {case: [_error(name, **options) for name in names] for case, options in cases.items()}
    rows = [[case, f"{a:.3g}", f"{b:.3g}", f"{a / b:.1f}"] for case, (a, b) in errors.items()]
    yield table(["10⁵ × MSE", *names, "Ratio"], rows)
    (_, first_order), (_, interior) = list(errors.values())[1:3]
    yield at_most("interior-point error over the primal-dual one", interior / first_order, 1.1)
    for case in list(cases)[-2:]:
        yield at_least(f"ratio on {case}", errors[case][0] / errors[case][1], 2)

    edge = rp.data.edges(1, 32, seed=TEST_SEED + 3)
    models = {"forward": rp.TV.forward(), "Raviart–Thomas": rp.TV.raviart_thomas()}
    models |= {"Condat": rp.TV.condat(), "tv-inpainting": rp.load("tv-inpainting")}  # type: ignore[dict-item]
    images = {name: restored(model, edge, **INTERIOR_POINT)[0] for name, model in models.items()}
    figure = rp.plots.comparison(edge.tasks[0], edge.targets[0], images)
    figure.savefig(output_path("inpainting.png"), dpi=90)
