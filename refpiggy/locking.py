"""Keeping two runs out of one place. The system frees a lock when its process ends in any way."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

LOCK_NAME = ".refpiggy.lock"


class InUse(RuntimeError):
    """Another run holds the lock."""


@contextlib.contextmanager
def _held(lock_file: Path, guarded: str) -> Iterator[None]:
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise InUse(
            f"another refpiggy run is using {guarded}; wait for it to end, or choose another"
        ) from None
    with lock:
        yield


def folder_lock(path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
    """Sole use of a folder, which is made if it is missing. Raises `InUse` instead of waiting."""
    if os.path.isfile(path):
        raise NotADirectoryError(f"{path} is a file, but a folder is needed")
    Path(path).mkdir(parents=True, exist_ok=True)
    return _held(Path(path) / LOCK_NAME, f"the folder {path}")


def file_lock(path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
    """Sole use of a file that is replaced from time to time."""
    final = Path(os.path.realpath(path))
    return _held(final.with_name(f".{final.name}.lock"), f"the file {path}")
