"""A short run with the default optimizer lowers each model's converged loss on unseen images."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import refpiggy as rp

from ..findings import Finding, at_most, output_path

SPLITS = ("train", "validation", "test")


def _photographs(count: int, size: int, split: str) -> list[Any]:
    return rp.data.patches(count, size, source=split)


def _drawn(make: Callable[..., list[Any]], count: int, size: int, split: str) -> list[Any]:
    return make(count, size, seed=SPLITS.index(split))


RUNS: dict[str, tuple[rp.Model, str, Callable[..., list[Any]]]] = {
    "TV": (rp.TV.condat(0.08), "cartoons", partial(_drawn, rp.data.cartoons)),
    "TGV": (rp.TGV.condat(), "piecewise-affine images", partial(_drawn, rp.data.piecewise_affine)),
    "Shearlet": (rp.Shearlet(border="reflect"), "photographs", _photographs),
    "FilterBank": (rp.FilterBank.dct(), "photographs", _photographs),
}


def converged_loss(model: rp.Model, dataset: rp.data.Dataset, tol: float) -> float:
    images = np.array([rp.solve(model, task, tol=tol).image for task in dataset.tasks])
    return float(np.mean((images - dataset.targets) ** 2) / 2)


def run(quick: bool) -> Iterator[Finding]:
    count, size, steps, tol = (6, 24, 12, 1e-3) if quick else (18, 48, 60, 1e-4)
    runs = {}
    for name, (model, kind, images) in RUNS.items():
        if quick and images is _photographs:  # a few small patches say little about other pictures
            _, kind, images = RUNS["TV"]
        train, validation, test = (
            rp.data.noisy(images(count, size, split), seed=seed)
            for seed, split in enumerate(SPLITS)
        )
        runs[name] = rp.learn(
            model, *train, steps=steps, inner_iterations=25, validation=validation, tol=tol
        )
        before, after = (converged_loss(each, test, tol) for each in (model, runs[name].model))
        claim = f"{name} on {kind}: test loss after {steps} steps over {before:.3g} before"
        yield at_most(claim, after / before, 0.995 if quick else 0.98)
    if not quick:
        rp.plots.losses(runs).savefig(output_path("short_learning.png"))
