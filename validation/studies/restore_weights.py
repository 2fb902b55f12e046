"""How much PSNR the weight that `restore` picks loses against the best weight for each image."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import refpiggy as rp

from ..findings import Finding, at_most

MODELS = ("tv", "raviart-thomas", "condat", "tgv", "tgv-condat", "shearlet", "shannon", "filters")
FACTORS = 2.0 ** np.arange(-1.5, 2, 0.5)
TOL = 2e-3


def lost_decibels(model: str, data: rp.data.Dataset, blur: float | None = None) -> float:
    losses = []
    with tempfile.TemporaryDirectory() as folder:
        for task, target in zip(*data, strict=True):
            np.save(path := Path(folder, "image.npy"), task.image)  # type: ignore[attr-defined]
            (result,) = rp.batch.restore(
                path, Path(folder, "out"), model, kernel=blur, tol=TOL, progress=False
            )
            picked = -10 * np.log10(np.mean((np.load(result.output) - target) ** 2))
            weights = list(result.choices[0].weight * FACTORS)
            rows = rp.batch.evaluate(
                model, ([task], [target]), weights=weights, tol=TOL, progress=False
            )
            losses.append(max(row.psnr for row in rows) - picked)
    return float(np.mean(losses))


def run(quick: bool) -> Iterator[Finding]:
    clean = rp.data.patches(*((2, 48) if quick else (6, 96)), source="test")
    for model in MODELS[:1] if quick else MODELS:
        for noise in (0.05,) if quick else (0.02, 0.05, 0.1):
            lost = lost_decibels(model, rp.data.noisy(clean, noise))
            yield at_most(f"dB lost by {model} at noise {noise}", lost, 1.0)
    for blur in () if quick else (1.0, 2.0):
        lost = lost_decibels("tv", rp.data.blurred(clean, blur, 0.01), blur)
        yield at_most(f"dB lost by tv at blur {blur} and noise 0.01", lost, 1.0)
