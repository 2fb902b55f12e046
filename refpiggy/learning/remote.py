"""Samples on a Dask cluster.

Each worker holds one shard and runs it on its threads, since every task costs the scheduler
milliseconds. A shard's warm starts change in place. Dask cannot recompute those, so the client
keeps a copy from time to time and a log of the steps since. After a loss it deals out the copy
again and replays the log, which restores every bit.
"""

import asyncio
import copy
import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, wait
from typing import Any

from .._arguments import Array, Parameters
from ..cluster import POLL_SECONDS, worker_threads
from ..gradients.samples import ImageLoss
from ..models import Model
from ..solvers.problem import State
from ..tasks import Task
from ..threads import raise_if_cancelled
from .checkpoints import Pace
from .samples import LocalSamples, WarmStarts

_COPY_SECONDS = 60.0
_ATTEMPTS = 5
# Runs of a sweep that have few samples each begin at different workers.
_next_slot = itertools.count()


class _ShardLost(Exception):
    pass


class _Shard(LocalSamples):
    calls = 0

    def states_of(self, batch: Sequence[int]) -> list[State | None]:
        return [self.states.get(k) for k in batch]

    def forget(self, batch: Sequence[int]) -> list[State | None]:
        self.restart({})
        return self.states_of(batch)


def _settle(shard: _Shard) -> _Shard:
    """Arrays arrive as views of network buffers, maybe unaligned, which can change NumPy's sums."""
    return copy.deepcopy(shard)


def _work(shard: _Shard, calls: int, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
    if shard.calls != calls:  # Dask has run a task twice, or read an old shard back from disk
        return None, _ShardLost()
    try:
        return getattr(shard, method)(*arguments), None
    except Exception as error:  # raised by the client; a start that drops out is no worker error
        return None, error
    finally:
        shard.calls += 1


class ClusterSamples:
    """`Samples` on the workers of a `distributed.Client`."""

    def __init__(
        self, pairs: Mapping[int, tuple[Task, Array]], loss: ImageLoss | None, client: Any
    ) -> None:
        if not hasattr(client, "nthreads"):
            raise TypeError(f"client must be a dask.distributed.Client, got {client!r}")
        self.pairs, self.loss, self.client = pairs, loss, client
        self._workers: dict[str, int] = {}
        self._owners: dict[int, str] = {}
        self._shards: dict[str, Any] = {}
        self._calls: dict[str, int] = {}
        self._copy: WarmStarts = {}
        self._log: list[tuple[Any, ...]] = []
        self._pace = Pace(_COPY_SECONDS)

    def gradients(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[tuple[float, Parameters]]:
        self._pace.when_due(self.warm_starts)
        results = self._call("gradients", batch, model, options)
        self._log.append((batch, model, options))
        return results

    def converged_losses(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[float]:
        self._follow_workers()
        return self._call("converged_losses", batch, model, options)

    def warm_starts(self) -> WarmStarts:
        if self._log:
            states = self._call("states_of", list(self.pairs))
            self._copy = {k: each for k, each in zip(self.pairs, states, strict=True) if each}
            self._log = []
            self._follow_workers()
        return dict(self._copy)

    def restart(self, states: WarmStarts) -> None:
        self._copy, self._log = dict(states), []
        if states:
            self._shards = {}
        elif self._shards:
            self._call("forget", list(self.pairs))

    def _follow_workers(self) -> None:
        """Workers that have joined get their share when there is nothing to replay."""
        if not self._log and self.client.nthreads() != self._workers:
            self._shards = {}

    def _call(self, method: str, batch: Sequence[int], *arguments: Any) -> list[Any]:
        from distributed import KilledWorker

        for _ in range(_ATTEMPTS):
            try:
                if not self._shards:
                    self._deal()
                    for step in self._log:
                        self._on_shards("gradients", *step)
                return self._on_shards(method, batch, *arguments)
            except (_ShardLost, KilledWorker, CancelledError):
                raise_if_cancelled()
                logging.getLogger("refpiggy").warning("A Dask worker was lost; redoing its work.")
                self._shards = {}
        raise RuntimeError(
            f"Dask workers were lost {_ATTEMPTS} times in a row; they may be out of memory"
        )

    def _deal(self) -> None:
        """Each thread of the cluster gets a sample in turn."""
        self._workers, self._shards = worker_threads(self.client), {}
        rounds = range(max(self._workers.values()))
        slots = [worker for n in rounds for worker, count in self._workers.items() if n < count]
        turns = list(itertools.islice(_next_slot, len(self.pairs)))
        self._owners = {k: slots[t % len(slots)] for k, t in zip(self.pairs, turns, strict=True)}
        for worker, share in self._shares(list(self.pairs)).items():
            threads = min(self._workers[worker], len(share))
            shard = _Shard({k: self.pairs[k] for k in share}, self.loss, threads)
            shard.restart({k: self._copy[k] for k in share if k in self._copy})
            try:
                sent = self.client.scatter(shard, workers=[worker], hash=False, direct=False)
            except (OSError, KeyError) as error:
                raise _ShardLost from error
            self._shards[worker] = self._submit(worker, _settle, sent)
        self._calls = dict.fromkeys(self._shards, 0)

    def _shares(self, batch: Sequence[int]) -> dict[str, list[int]]:
        shares = defaultdict(list)
        for k in batch:
            shares[self._owners[k]].append(k)
        return shares

    def _submit(self, worker: str, *call: Any) -> Any:
        return self.client.submit(*call, workers=[worker], pure=False)

    def _on_shards(self, method: str, batch: Sequence[int], *arguments: Any) -> list[Any]:
        shares, futures = self._shares(batch), []
        for worker, share in shares.items():
            call = self._shards[worker], self._calls[worker], method, share, *arguments
            futures.append(self._submit(worker, _work, *call))
            self._calls[worker] += 1
        results: dict[int, Any] = {}
        for share, (values, error) in zip(shares.values(), self._gather(futures), strict=True):
            if error:
                raise error
            results.update(zip(share, values, strict=True))
        return [results[k] for k in batch]

    def _gather(self, futures: list[Any]) -> list[Any]:
        """A task that is bound to a worker that has gone would wait for ever."""

        async def gather() -> Any:
            return await self.client.gather(futures, asynchronous=True)

        pending = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        try:
            while wait([pending], POLL_SECONDS).not_done:
                raise_if_cancelled()
                if not self._shards.keys() <= self.client.nthreads().keys():
                    raise _ShardLost
            return pending.result()
        finally:
            pending.cancel()
