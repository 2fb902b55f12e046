"""Reaching a Dask cluster. Dask is optional, so it is imported only here and only on use."""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

from . import __version__
from .threads import raise_if_cancelled

POLL_SECONDS = 0.25


@contextlib.contextmanager
def connect(address: str, timeout: float = 10.0) -> Iterator[Any]:
    """A `distributed.Client` of the scheduler at `address`, such as tcp://head-node:8786."""
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError:
        raise RuntimeError(
            'a cluster needs Dask; install it with: pip install "refpiggy[dask]"'
        ) from None
    if not address.strip():  # Dask would start a cluster of its own
        raise ValueError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answers at {address}; `dask scheduler` prints its address"
        ) from None
    except ValueError as error:
        raise ValueError(f"{address!r} is not an address like tcp://host:8786: {error}") from None
    with client:
        try:
            require_same_version(client)
            yield client
        except Exception as error:
            if client.status == "running" and not isinstance(error, CommClosedError):
                raise
            # Closing the client would log the traceback of its attempt to reconnect.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            raise ConnectionError(
                f"lost the Dask scheduler at {address}; repeat the command to resume"
            ) from error


def require_same_version(client: Any) -> None:
    """The scheduler unpacks tasks too, so it needs refpiggy just as the workers do."""

    def version() -> str:  # a local function travels as code, so it runs without refpiggy
        try:
            return str(__import__("refpiggy").__version__)
        except ImportError:
            return "none"

    found = {"the scheduler": client.run_on_scheduler(version)}
    found |= client.run(version, on_error="ignore")
    for where, other in found.items():
        if other != __version__:
            raise RuntimeError(
                f"the cluster needs refpiggy {__version__} everywhere, but {where} has {other}"
            )


def worker_threads(client: Any) -> dict[str, int]:
    """Each worker's address and thread count. Waits until there is a worker."""
    if not client.nthreads():
        logging.getLogger("refpiggy").warning("Waiting for a Dask worker to join.")
    while not (workers := client.nthreads()):
        raise_if_cancelled()
        time.sleep(POLL_SECONDS)
    return dict(sorted(workers.items()))
