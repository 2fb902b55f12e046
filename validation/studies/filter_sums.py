"""Filters whose taps sum to s converge to TV / s, so only s = 1 gives the total variation."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

import refpiggy as rp

from ..discretizations import legend_beside
from ..findings import Finding, at_least, at_most, output_path

WIDTH = 0.1
BUMP_TV = 2 * np.pi * WIDTH * np.sqrt(np.pi / 2)


def relative_value(model: rp.TV, size: int) -> float:
    """The discrete TV of a Gaussian bump in the unit square, over the true one."""
    x = (np.arange(size) + 0.5) / size - 0.5
    profile = np.exp(-(x**2) / (2 * WIDTH**2))
    return model.value(np.outer(profile, profile)) / size / BUMP_TV


def with_sum(total: float) -> rp.TV:
    """Condat's filters, with one tap of each changed."""
    model = rp.TV.condat(1)
    xi, eta = model.xi.copy(), model.eta.copy()
    xi[:, 1, 1] += total - 1
    eta[:, 1, 1] += total - 1
    return model.replace(xi=xi, eta=eta)


def run(quick: bool) -> Iterator[Finding]:
    sizes, limit = ([12, 24], 0.03) if quick else ([12, 24, 48, 96], 0.002)
    cases = {f"taps sum to {total:g}": (with_sum(total), 1 / total) for total in (0.8, 1, 1.25)}
    cases["1.25, then projected"] = with_sum(1.25).projected(), 1.0

    figure = Figure((7, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, (model, expected) in cases.items():
        values = [relative_value(model, size) for size in sizes]
        axes.semilogx(sizes, values, ".-", label=name)
        axes.axhline(expected, color="black", linestyle=":", linewidth=0.8)
        miss = abs(values[-1] / expected - 1)
        yield at_most(f"{name}: relative distance to {expected:g} × TV", miss, limit)
        if expected != 1:
            yield at_least(f"{name}: relative distance to TV", abs(values[-1] - 1), 0.15)
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="1 / h", ylabel="discrete TV / true TV")
    legend_beside(axes)
    figure.savefig(output_path("filter-sums.png"))
