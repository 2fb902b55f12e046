"""Refusing work that cannot fit, before it allocates."""

from pathlib import Path

import psutil

_ALWAYS_FITS = 2**26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLarge(MemoryError, ValueError):
    """The job needs more memory than this process can get."""


def available_bytes() -> int:
    limits = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()) != "max":
        limits.append(int(limit) - psutil.Process().memory_info().rss)
    return int(min(limits))


def require_memory(needed_bytes: float, job: str, advice: str = "") -> None:
    if needed_bytes > _ALWAYS_FITS and needed_bytes > (available := available_bytes()):
        raise TooLarge(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"but {available / 1e9:,.1f} GB is available. {advice}".strip()
        )
