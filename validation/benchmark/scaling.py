"""Overheads, threads, sizes, memory and start-up."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

import refpiggy as rp

from .measuring import Row, fastest, photographs

_MODELS = {"TV (4)": rp.TV.random(4), "TGV (4 + 4)": rp.TGV.random(4, 4)}
_FIRST_GRADIENT = """
import numpy as np, refpiggy as rp
image = np.random.default_rng(0).random((16, 16))
rp.gradient(rp.TV.condat(), rp.Denoising(image), image / 2)
"""


def _limit(work: str, value: float, unit: str, limit: float) -> Row:
    return Row(work, "", "", f"{value:.3g}{unit}", f"≤ {limit:.3g}{unit}", value <= limit)


def _overhead(name: str, model: rp.Model) -> Row:
    dataset = photographs(14, (60, 76))
    start = rp.gradient(model, *dataset, iterations=100)
    state: Any = start.outcomes[0].state
    left, right = np.stack([state.Y, state.y]), np.stack([state.x, state.X])

    def step(count: int) -> None:
        rp.gradient(model.scaled(1.01), *dataset, iterations=count, start=start, threads=1)

    def rebuild_and_pull_back() -> None:
        K = model.scaled(1.01).problem(dataset.tasks[0]).K
        for _ in dataset.tasks:
            K.pullback(left, right)
            K.T.apply(left)  # for the gradients in the weights

    calls = rebuild_and_pull_back, functools.partial(step, 1), functools.partial(step, 100)
    operators, one, hundred = fastest(*calls, rounds=7)
    row = _limit(
        f"{name}: rebuilding and pullback in 100 steps", 100 * operators / hundred, "%", 10
    )
    return row._replace(ours=f"all set-up: {(one - (hundred - one) / 99) / hundred:.0%}")


def overhead() -> Iterator[Row]:
    return itertools.starmap(_overhead, _MODELS.items())


def threads() -> Iterator[Row]:
    for name, model in _MODELS.items():
        for count, shape in ((14, (60, 76)), (1, (500, 560))):
            steps = 400 if count > 1 else 200
            run = functools.partial(
                rp.gradient, model, *photographs(count, shape), iterations=steps
            )
            one, two = fastest(*(functools.partial(run, threads=k) for k in (1, 2)), rounds=5)
            label = f"{name}: two threads against one, {count} × {shape[0]}×{shape[1]}"
            yield Row(
                label, f"{two:.3g} s", f"{one:.3g} s", f"{one / two:.2f}×", "1.7×", one / two >= 1.7
            )


def sizes() -> Iterator[Row]:
    for name, model in _MODELS.items():
        times = []
        for side, steps in ((128, 1000), (2048, 100)):
            run = functools.partial(rp.gradient, model, *photographs(1, (side, side)))
            times.append(
                fastest(functools.partial(run, iterations=steps), rounds=2)[0] / steps / side**2
            )
        yield _limit(
            f"{name}: time a pixel and step, 2048² against 128²", times[1] / times[0], "×", 2.5
        )
        tracemalloc.start()
        state = run(iterations=20).state
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        iterates = 2 * (state.x.nbytes + state.y.nbytes) / 1e9
        del state
        yield _limit(f"{name}: peak allocations at 2048²", peak, " GB", 3 * iterates + 0.4)


def start_up() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        call = functools.partial(
            subprocess.run,
            check=True,
            capture_output=True,
            env={**os.environ, "NUMBA_CACHE_DIR": cache},
        )
        first = functools.partial(call, [sys.executable, "-c", _FIRST_GRADIENT])
        yield _limit(
            "Import and first 16² gradient, cold cache", fastest(first, rounds=1)[0], " s", 20
        )
        yield _limit("Import and first 16² gradient, warm cache", fastest(first)[0], " s", 2)
        usage = functools.partial(call, [sys.executable, "-m", "refpiggy", "--help"])
        yield _limit("`refpiggy --help`", fastest(usage)[0], " s", 0.3)
