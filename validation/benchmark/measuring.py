"""Inputs, clocks and rows of the benchmark table."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skimage.data

import refpiggy as rp


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    figure: str
    goal: str
    is_met: bool


def ratio_row(work: str, ours: float, peer: float, name: str, unit: str, goal: float) -> Row:
    figures = f"{ours:.3g} {unit}", f"{peer:.3g} {unit} ({name})", f"{peer / ours:.1f}×"
    return Row(work, *figures, f"{goal:g}×", peer / ours >= goal)


def fastest(*calls: Callable[[], object], rounds: int = 3) -> list[float]:
    """The least time of each call. They take turns, so that a busy spell hits all alike."""
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for k, call in enumerate(calls):
            began = time.perf_counter()
            call()
            best[k] = min(best[k], time.perf_counter() - began)
    return best


def photographs(count: int, shape: tuple[int, int]) -> rp.data.Dataset:
    """Crops of the cameraman, mirrored where they are larger, with noise 0.1."""
    picture = np.pad(skimage.data.camera() / 255, ((0, shape[0]), (0, shape[1])), "symmetric")
    corners = np.random.default_rng(1).integers(60, 260, (count, 2))
    return rp.data.noisy([picture[i:, j:][: shape[0], : shape[1]] for i, j in corners])


def rms(first: Any, second: Any) -> float:
    return float(np.sqrt(np.mean((np.asarray(first) - second) ** 2)))


def gradient_error(grads: dict[str, Any], reference: dict[str, Any]) -> float:
    """Relative, over the parameters in `grads`."""
    mine, true = (np.concatenate([np.ravel(g[name]) for name in grads]) for g in (grads, reference))
    return float(np.linalg.norm(mine - true) / np.linalg.norm(true))


def require_agreement(peer: str, distance: float, limit: float) -> None:
    if not distance <= limit:
        raise AssertionError(f"{peer} computes something else: it is off by {distance:.1e}")
