"""What a learning step costs on a Dask cluster besides its solves, and so how far one scales.

All figures are CPU time, on loopback. The client and the scheduler share this process, and their
work is the part of a step that more workers do not shorten. Heartbeats and monitoring add to
some steps, more so on a busy machine, so each figure is the lower quartile of the steps.
"""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

import refpiggy as rp

from ..findings import Finding, at_most

_THREADS = 2


def _usual_advance(readings: list[float]) -> float:
    return float(np.quantile(np.diff(readings), 0.25))


def _step_cost(
    clock: Callable[[], float], model: rp.Model, count: int, size: int, steps: int, **options: Any
) -> tuple[float, rp.Learned]:
    """How far `clock` advances in a step; the last one, which validates, is left out."""
    readings = []
    data = rp.data.noisy(rp.data.cartoons(count, size))
    settings = {"steps": steps, "validate_every": steps, "tol": 0.1, "progress": False, **options}
    learned = rp.learn(
        model, *data, threads=1, callback=lambda _: readings.append(clock()), **settings
    )
    return _usual_advance(readings[:-1]), learned


def _empty_cost(clock: Callable[[], float], client: Client, steps: int) -> float:
    """Dask's own price for one task on each worker."""
    readings, workers = [], list(client.nthreads())
    for _ in range(steps):
        client.gather([client.submit(int, workers=[each], pure=False) for each in workers])
        readings.append(clock())
    return _usual_advance(readings)


def run(quick: bool) -> Iterator[Finding]:
    model, steps = rp.TGV.random(), 3 if quick else 40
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
        central, same = [], []
        for count in counts:
            cluster.scale(count)
            client.wait_for_workers(count)
            tiny = model, count * _THREADS, 8, steps  # next to nothing to solve
            alone, local = _step_cost(time.process_time, *tiny, inner_iterations=1)
            cost, spread = _step_cost(time.process_time, *tiny, inner_iterations=1, client=client)
            central.append(cost)
            same.append(spread.latest == local.latest and spread.loss == local.loss)

        def workers_clock() -> float:
            return sum(client.run(time.process_time).values())

        all_workers, _ = _step_cost(workers_clock, *tiny, inner_iterations=1, client=client)
        on_a_worker = (all_workers - alone) / counts[-1]
        floors = [_empty_cost(clock, client, steps) for clock in (time.process_time, workers_clock)]
    yield Finding("a cluster gives the local result, bit for bit", f"{same}", all(same))
    if quick:  # its workers are threads of this process, so their time cannot be told apart
        return

    each, fixed = np.polyfit(counts, central, 1)
    table = ", ".join(f"{n}: {1e3 * cost:.1f}" for n, cost in zip(counts, central, strict=True))
    claim = f"client and scheduler ({table} ms; {1e3 * fixed:.1f} + {1e3 * each:.1f} a worker)"
    yield at_most(f"{claim}, over empty tasks", central[-1] / floors[0], 2)
    claim = f"each worker ({1e3 * on_a_worker:.1f} ms)"
    yield at_most(f"{claim}, over an empty task", on_a_worker * counts[-1] / floors[1], 3)
    for size in (32, 64, 256):
        sample, _ = _step_cost(time.process_time, model, 1, size, 8)
        # A step takes (samples a thread) × sample + overheads; solves are half of it up to here.
        limits = [max(n * sample - fixed - on_a_worker, 0) / each for n in (1, 8)]
        yield Finding(
            f"TGV at {size}²: workers at half efficiency, with 1 and with 8 samples a thread",
            f"{limits[0]:.0f} and {limits[1]:.0f}, from {1e3 * sample:.0f} ms a sample",
            limits[1] > 4,
        )
