"""Inpainting an edge has many solutions under Raviart–Thomas and graph TV, and refpiggy says so.

The evidence does not come from the report itself: two starts end at different images of one cost.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import refpiggy as rp

from ..discretizations import framed_edge, total_variations
from ..findings import Finding, at_least, at_most, output_path

AMBIGUOUS, CONTROL = ("Raviart–Thomas", "uniform graph", "graph-2x2"), "forward differences"
VISIBLE = 0.01


class Trial(NamedTuple):
    images: list[np.ndarray]
    costs: list[float]
    gap: float
    claims_unique: list[bool]  # the solution, the gradient, and the gradient's error message


def trial(model: rp.Model, size: int, degrees: float) -> Trial:
    task, edge = framed_edge(size, degrees)
    start, solutions = model.problem(task).cold_start(), []
    for guess in (0.0, edge.ravel()):
        start.x[: edge.size] = guess
        solutions.append(rp.solve(model, task, start=start, tol=1e-6))
    try:
        gradient, message = rp.gradient(model, task, edge, method="exact"), ""
    except rp.NotConverged as error:
        gradient, message = error.result, str(error)
    images = [each.image for each in solutions]
    claims = [solutions[0].unique, gradient.unique, "not unique" not in message]
    gap = float(np.abs(images[0] - images[1]).max())
    return Trial(images, [model.value(image) for image in images], gap, claims)


def draw(examples: dict[str, Trial]) -> None:
    figure = Figure((2 * len(examples), 6.4), layout="constrained")
    grid = figure.subplots(3, len(examples), subplot_kw={"xticks": [], "yticks": []})
    for column, (name, (images, costs, gap, claims)) in zip(grid.T, examples.items(), strict=True):
        column[0].set_title(f"{name}\nunique = {claims[0]}", size=9)
        for axes, image, cost in zip(column, images, costs, strict=False):
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
            axes.set_xlabel(f"cost {cost:.3f}", size=8)
        column[2].imshow(np.abs(images[0] - images[1]), cmap="magma", vmin=0, vmax=1)
        column[2].set_xlabel(f"at most {gap:.3f}", size=8)
    for axes, label in zip(grid[:, 0], ("from black", "from the edge", "difference"), strict=True):
        axes.set_ylabel(label)
    figure.savefig(output_path("non-uniqueness.png"))


def run(quick: bool) -> Iterator[Finding]:
    size, angles = (12, [35, 110]) if quick else (24, [10, 35, 60, 85, 110, 135, 160])
    models, examples = total_variations(), {}
    # Larger cells have fewer ties, so they need larger images and more edges to show one.
    for name in (*AMBIGUOUS, *([] if quick else ["graph-8x8"]), CONTROL):
        trials = [trial(models[name], size, angle) for angle in angles]
        examples[name] = max(trials, key=lambda each: each.gap)
        cost_gap = max(abs(each.costs[0] / each.costs[1] - 1) for each in trials)
        yield at_most(f"{name}: relative gap between the two costs", cost_gap, 1e-4)
        if name == CONTROL:
            yield at_most(f"{name}: gap between the two images", examples[name].gap, VISIBLE)
            claim, reported = "edges reported as unique", [all(t.claims_unique) for t in trials]
        else:
            yield at_least(f"{name}: gap between the two images", examples[name].gap, 5 * VISIBLE)
            claim = "edges with two solutions that are reported as not unique"
            reported = [not any(t.claims_unique) for t in trials if t.gap > VISIBLE]
        yield Finding(f"{name}: {claim}", f"{sum(reported)} of {len(reported)}", all(reported))
    draw(examples)
