"""Running independent jobs on the local cores or on a Dask cluster, a few at a time."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from ..cluster import POLL_SECONDS, worker_threads
from ..memory import TooLarge, available_bytes, require_memory
from ..threads import map_in_threads, raise_if_cancelled, thread_count

Item = TypeVar("Item")

# What ends one job, but not the others.
JOB_ERRORS = (ValueError, TypeError, OSError, MemoryError, RuntimeError)

# A cluster gets more jobs than it has threads, to hide latency and to feed workers that join late.
_FEWEST_SENT, _MOST_SENT = 32, 512
_SCHEDULER_LOST = "the connection to the Dask scheduler was lost; run the same command again"


def for_each(function: Callable[[Item], None], items: Iterable[Item], at_once: int) -> None:
    """Take an item only when a thread is free for it, so that `items` can be a stream."""
    stream, taking = iter(items), threading.Lock()

    def drain(_: int) -> None:
        while True:
            raise_if_cancelled()
            with taking:
                try:
                    item = next(stream)
                except StopIteration:
                    return
            function(item)

    map_in_threads(drain, range(at_once), at_once)


class Cores:
    """This machine."""

    def __init__(self, threads: int | None) -> None:
        self.threads = thread_count(threads)

    def require_memory(self, needed_bytes: float, job: str) -> None:
        require_memory(needed_bytes, job)

    def jobs_at_once(self, count: int, bytes_each: float, bytes_sent: float = 0) -> int:
        return max(1, min(self.threads, count, int(available_bytes() / max(bytes_each, 1))))

    def run(self, function: Callable[..., Any], *arguments: Any, at_once: int) -> Any:
        """`function(*arguments, threads)`, as one of `at_once` jobs."""
        return function(*arguments, max(1, self.threads // at_once))


def _worker_bytes(dask_worker: Any) -> int:
    return min(available_bytes(), dask_worker.memory_manager.memory_limit or available_bytes())


class Workers(Cores):
    """The workers of a Dask client. Dask runs the jobs of a lost worker again."""

    def __init__(self, client: Any) -> None:
        self.client, self._threads = client, worker_threads(client)
        answers = client.run(_worker_bytes, on_error="ignore")
        self._bytes = min(answers.values(), default=available_bytes())

    def require_memory(self, needed_bytes: float, job: str) -> None:
        if needed_bytes > self._bytes:
            raise TooLarge(
                f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
                f"but the smallest worker has {self._bytes / 1e9:,.1f} GB"
            )

    def jobs_at_once(self, count: int, bytes_each: float, bytes_sent: float = 0) -> int:
        fitting = int(self._bytes / max(bytes_each, 1))
        sent = min(max(2 * sum(self._threads.values()), _FEWEST_SENT), _MOST_SENT)
        if fitting < max(self._threads.values()):
            sent = fitting * len(self._threads)
        return max(1, min(sent, count, int(available_bytes() / max(4 * bytes_sent, 1))))

    def run(self, function: Callable[..., Any], *arguments: Any, at_once: int) -> Any:
        from distributed import KilledWorker

        if self.client.status != "running":
            raise ConnectionError(_SCHEDULER_LOST)
        future, done = self.client.submit(function, *arguments, 1, pure=False), threading.Event()
        try:
            # A timeout on `result` would also break off the transfer of a finished result.
            future.add_done_callback(lambda _: done.set())
            while not (done.wait(POLL_SECONDS) or future.done()):
                raise_if_cancelled()
            try:
                return future.result()
            except KilledWorker:
                raise RuntimeError("its workers all died, perhaps out of memory") from None
            except CancelledError:
                raise ConnectionError(_SCHEDULER_LOST) from None
        finally:
            future.release()


def machines(threads: int | None, client: Any) -> Cores:
    return Cores(threads) if client is None else Workers(client)
