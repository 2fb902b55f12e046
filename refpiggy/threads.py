"""Spreading work over the cores with ordinary threads, which are safe under fork and Dask."""

import contextvars
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

from ._arguments import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

_cancellations: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "cancellations", default=()
)


@functools.cache
def _allowed_cores() -> int:
    import joblib  # slow to import; knows affinity masks and container quotas

    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


def thread_count(threads: int | None) -> int:
    """`threads`, or else every core this process may use, capped by NUMBA_NUM_THREADS."""
    return _allowed_cores() if threads is None else whole_number("threads", threads)


def raise_if_cancelled() -> None:
    """Long loops call this, so that Ctrl-C or a failed sibling stops them too."""
    if any(event.is_set() for event in _cancellations.get()):
        raise CancelledError


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`[function(item) for item in items]` on up to `threads` threads."""
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    cancelled = threading.Event()
    watched = (*_cancellations.get(), cancelled)
    failures: list[BaseException] = []

    def run(item: Item) -> Result:
        _cancellations.set(watched)
        try:
            raise_if_cancelled()
            return function(item)
        except BaseException as failure:
            failures.append(failure)
            cancelled.set()
            raise

    context = contextvars.copy_context()  # carries NumPy's error state
    with ThreadPoolExecutor(min(threads, len(items))) as pool:
        try:
            return list(pool.map(lambda item: context.copy().run(run, item), items))
        except CancelledError:
            raise failures[0] from None
        finally:
            cancelled.set()


class _BlasLimit:
    """Holds BLAS to one thread while any caller is inside: the cores belong to the samples, and
    results should not depend on how many there are."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _controller(self) -> Any:
        import scipy.linalg  # noqa: F401  (loads the library to control)
        import threadpoolctl

        return threadpoolctl.ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limiter.restore_original_limits()


serial_blas = _BlasLimit()


def map_samples(
    function: Callable[[Item, int], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    """Map `function(item, threads)` over samples; cores that are left over go to each sample."""
    count = thread_count(threads)
    each = max(1, count // max(1, len(items)))
    return map_in_threads(lambda item: function(item, each), items, count)
