"""What a learning step costs on a Dask cluster besides its solves, and so how far one scales.

All figures are CPU time, on loopback. The client and the scheduler share this process, and their
work is the part of a step that more workers do not shorten. What an idle cluster spends in the
same time, on heartbeats and monitoring, is taken off.
"""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

import refpiggy as rp

from ..findings import Finding, at_most

_WARM_UP = 3
_THREADS = 2
_IDLE_SECONDS = 5


def _step_cost(
    clock: Callable[[], Any], model: rp.Model, count: int, size: int, steps: int, **options: Any
) -> tuple[Any, rp.Learned]:
    """The mean advance of `clock` in the steps between the warm-up and the last validation."""
    readings = []

    def read(run: rp.Learned) -> None:
        if len(run.training_losses) in (_WARM_UP, _WARM_UP + steps):
            readings.append(clock())

    data = rp.data.noisy(rp.data.cartoons(count, size))
    total = _WARM_UP + steps + 1
    settings = {"steps": total, "validate_every": total, "tol": 0.1, "progress": False, **options}
    learned = rp.learn(model, *data, threads=1, callback=read, **settings)
    return (readings[1] - readings[0]) / steps, learned


def run(quick: bool) -> Iterator[Finding]:
    model, steps = rp.TGV.random(), 2 if quick else 40
    counts = (2,) if quick else (1, 2, 3, 4)
    with (
        LocalCluster(
            n_workers=counts[0],
            threads_per_worker=_THREADS,
            processes=not quick,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def clocks() -> Any:
            workers = sum(client.run(time.process_time).values())
            return np.array([time.process_time(), workers, time.monotonic()])

        central, on_workers, same = [], [], []
        for count in counts:
            cluster.scale(count)
            client.wait_for_workers(count)
            tiny = model, count * _THREADS, 8, steps  # next to nothing to solve
            alone, local = _step_cost(time.process_time, *tiny, inner_iterations=1)
            cost, spread = _step_cost(clocks, *tiny, inner_iterations=1, client=client)
            before = clocks()
            time.sleep(0 if quick else _IDLE_SECONDS)
            idle = clocks() - before
            cost -= idle * cost[2] / idle[2]
            central.append(cost[0])
            on_workers.append((cost[1] - alone) / count)
            same.append(spread.latest == local.latest and spread.loss == local.loss)
    yield Finding("a cluster gives the local result, bit for bit", f"{same}", all(same))
    if quick:  # its workers are threads of this process, so their time cannot be told apart
        return

    each, fixed = np.polyfit(counts, central, 1)
    table = ", ".join(f"{n}: {1e3 * cost:.1f}" for n, cost in zip(counts, central, strict=True))
    claim = f"ms a step in client and scheduler ({table}) = {1e3 * fixed:.1f} + workers × slope"
    yield at_most(claim, 1e3 * each, 10)
    yield at_most("ms a step on each worker", 1e3 * np.median(on_workers), 15)
    for size in (32, 64, 256):
        sample, _ = _step_cost(time.process_time, model, 1, size, 5)
        # A step takes (samples a thread) × sample + overheads; solves are half of it up to here.
        limits = [(n * sample - fixed - np.median(on_workers)) / each for n in (1, 8)]
        yield Finding(
            f"TGV at {size}²: workers at half efficiency, with 1 and with 8 samples a thread",
            f"{limits[0]:.0f} and {limits[1]:.0f}, from {1e3 * sample:.0f} ms a sample",
            limits[1] > 4,
        )
