"""Converged scores, tuned baselines, and Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.optimize

import refpiggy as rp
from refpiggy.threads import map_samples

_TUNING_TOL = 1e-3
# It ends in the middle of a solution set, so a non-unique inpainting cannot score by luck.
# Stopping at tol=1e-3 would flatter some learned filters by a tenth.
INTERIOR_POINT: dict[str, Any] = {"method": "exact", "tol": 1e-4}


def restored(model: rp.Model, dataset: rp.data.Dataset, **options: Any) -> list[Any]:
    """A solve that does not converge raises."""
    return map_samples(
        lambda task, threads: rp.solve(model, task, threads=threads, **options).image,
        dataset.tasks,
        None,
    )


def squared_errors(model: rp.Model, dataset: rp.data.Dataset, **options: Any) -> Any:
    pairs = zip(restored(model, dataset, **options), dataset.targets, strict=True)
    return np.array([np.mean((image - target) ** 2) for image, target in pairs])


def psnr(model: rp.Model, dataset: rp.data.Dataset) -> float:
    """Of the mean squared error over all images, which is what learning and tuning minimise."""
    return float(-10 * np.log10(squared_errors(model, dataset, tol=1e-4).mean()))


def tuned(model: rp.Model, training: rp.data.Dataset, by_weight: bool = False) -> rp.Model:
    """The model at its best strength; with `by_weight`, TGV's two weights move separately."""

    def scaled(logs: Any) -> rp.Model:
        changed = model.scaled(float(np.exp(np.ravel(logs)[0])))
        if np.size(logs) == 1:
            return changed
        return changed.replace(alpha0=changed.parameters["alpha0"] * np.exp(logs[1]))

    def loss(logs: Any) -> float:
        return float(np.log(squared_errors(scaled(logs), training, tol=_TUNING_TOL).mean()))

    if by_weight and isinstance(model, rp.TGV):
        options = {"initial_simplex": [[0, 0], [0.2, 0], [0, 0.5]], "xatol": 0.05, "fatol": 1e-3}
        return scaled(
            scipy.optimize.minimize(loss, [0, 0], method="Nelder-Mead", options=options).x
        )
    return scaled(
        scipy.optimize.minimize_scalar(loss, bounds=(-0.7, 0.7), options={"xatol": 0.02}).x
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"
