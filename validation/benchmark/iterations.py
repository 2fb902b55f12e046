"""Time for one piggyback step. Ours includes all that `rp.gradient` does; a peer's is its loop."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import refpiggy as rp

from . import array_peers
from .measuring import Row, fastest, photographs, ratio_row, require_agreement

_LARGE = ((1, (240, 280)), (14, (60, 76)))
_PIXEL_STEPS = 1.5e7


def _compare(
    name: str,
    model: Any,
    count: int,
    shape: tuple[int, int],
    goal: float,
    work: float = _PIXEL_STEPS,
) -> Row:
    dataset, pixels = photographs(count, shape), count * shape[0] * shape[1]
    steps = rp.solve(model, dataset.tasks[0], iterations=1).steps
    assert steps is not None
    peers: dict[str, Callable[[int], Any]]
    if isinstance(model, rp.Shearlet):
        peers = {"JAX": array_peers.jax_shearlet(model, dataset, steps)}
    else:
        peers = {
            "JAX": array_peers.jax_filters(model, dataset, steps, keeps_Kx=True),
            "JAX ": array_peers.jax_filters(model, dataset, steps, keeps_Kx=False),
            "torch.compile": array_peers.torch_filters(model, dataset, steps),
        }
    state = rp.gradient(model, *dataset, iterations=12, steps=steps).outcomes[0].state
    for peer, run in peers.items():
        for theirs, mine in zip(run(12), (state.x, state.X), strict=True):
            theirs, mine = (np.ravel(each)[: shape[0] * shape[1]] for each in (theirs, mine))  # type: ignore[arg-type]
            require_agreement(peer, np.abs(theirs - mine).max() / np.abs(mine).max(), 1e-9)

    k = int(min(work // pixels, 10_000))
    ours, *theirs = fastest(
        functools.partial(rp.gradient, model, *dataset, iterations=k),
        *(functools.partial(run, k // 2) for run in peers.values()),
        rounds=5,
    )
    best = int(np.argmin(theirs))
    times = 1e9 * ours / k / pixels, 1e9 * theirs[best] / (k // 2) / pixels
    label = f"{name} step, {count} × {shape[0]}×{shape[1]}"
    return ratio_row(label, *times, list(peers)[best].strip(), "ns/px", goal)


def tgv() -> Iterator[Row]:
    for count, shape in _LARGE:
        yield _compare("TGV (4 + 4)", rp.TGV.random(4, 4), count, shape, 8)


def tv() -> Iterator[Row]:
    for filters in (2, 4, 8):
        for count, shape in _LARGE:
            yield _compare(
                f"TV ({filters})", rp.TV.random(filters), count, shape, 6, 2 * _PIXEL_STEPS
            )


def small() -> Iterator[Row]:
    yield _compare("TGV (4 + 4)", rp.TGV.random(4, 4), 1, (15, 18), 2)
    yield _compare("TV (4)", rp.TV.random(4), 1, (15, 18), 2)


def shearlet() -> Iterator[Row]:
    for shape in ((64, 72), (120, 144), (240, 256)):
        yield _compare("Shearlet", rp.Shearlet(), 1, shape, 2, _PIXEL_STEPS / 4)


def backends() -> Iterator[Row]:
    """TV with 4 filters at round sizes, beside JAX and beside plain SciPy products."""
    model = rp.TV.random(4)
    for count, shape in ((1, (256, 256)), (16, (64, 64))):
        yield _compare("TV (4)", model, count, shape, 4, 2 * _PIXEL_STEPS)
        run = functools.partial(rp.gradient, model, *photographs(count, shape), iterations=100)
        times = np.array(fastest(run, functools.partial(run, backend="scipy"))) * 1e7 / 256**2
        label = f"TV (4) step, {count} × {shape[0]}×{shape[1]}, 100 steps"
        yield ratio_row(label, times[0], times[1], 'backend="scipy"', "ns/px", 1)
