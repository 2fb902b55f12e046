"""Denoising a disk in the unit square on finer and finer grids, against the exact solution."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

import refpiggy as rp

from ..discretizations import legend_beside, line_style, total_variations
from ..findings import Finding, at_least, at_most, output_path

RADIUS, WEIGHT = 0.25, 0.03


def distances(model: rp.Model, size: int) -> tuple[float, float]:
    """The L² distances to the exact solution, and to its pixel averages."""
    disk = rp.data.disk(size, RADIUS * size)
    averages = rp.data.disk_solution(size, RADIUS * size, weight=WEIGHT * size)
    image = rp.solve(model.scaled(WEIGHT * size), rp.Denoising(disk)).image
    squared = np.mean((image - averages) ** 2)
    within_pixels = np.ptp(averages) ** 2 * np.mean(disk * (1 - disk))
    return float(np.sqrt(squared + within_pixels)), float(np.sqrt(squared))


def run(quick: bool) -> Iterator[Finding]:
    sizes = np.array([16, 32, 64] if quick else [16, 32, 64, 128])
    models = total_variations()
    if quick:
        models = {name: models[name] for name in ("Raviart–Thomas", "Condat", "uniform graph")}
    errors = {
        name: np.array([distances(model, size) for size in sizes]).T
        for name, model in models.items()
    }
    rates = {name: -np.polyfit(np.log(sizes), np.log(e.T), 1)[0] for name, e in errors.items()}

    figure = Figure((10, 4), layout="constrained")
    for k, axes in enumerate(figure.subplots(1, 2)):
        for name, values in errors.items():
            label = f"{name}: {rates[name][0]:.2f}, {rates[name][1]:.2f}"
            axes.loglog(sizes, values[k], label=label, **line_style(name, models[name]))
        guide = 0.8 * errors["Raviart–Thomas"][k, 0] * np.sqrt(sizes[0] / sizes)
        axes.loglog(sizes, guide, "k:", label="√h")
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
        axes.set(xlabel="1 / h", ylabel=f"L² distance to the {('solution', 'pixel averages')[k]}")
        axes.grid(alpha=0.3)
    legend_beside(axes)
    figure.suptitle("Denoising a disk; the legend gives the rates in both panels", size=10)
    figure.savefig(output_path("disk-refinement.png"))

    # Pixels cannot follow a jump faster than √h, so the rate is bounded from both sides.
    whole, averaged = rates["Raviart–Thomas"]
    yield at_most("Raviart–Thomas's rate differs from ½ by", abs(whole - 0.5), 0.07)
    yield at_least("its rate towards the pixel averages", averaged, 0.43)
    yield at_least("Condat's rate", rates["Condat"][0], 0.43)
    yield at_most(
        "the rate of the uniform graph, whose limit is wrong", rates["uniform graph"][1], 0.1
    )
