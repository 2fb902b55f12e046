"""The Numba settings that all kernels share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Compiled = TypeVar("Compiled", bound=Callable[..., Any])

# "contract" allows fused multiply-adds and nothing else: NaN and the order of sums are kept.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Compiled) -> Compiled:
    """Compile on first use, and cache on disk where some folder is writable.

    Kernels are serial and release the GIL; `refpiggy.threads` spreads them over the cores.
    Numba's own thread pools would abort after a fork or under users' threads.
    """
    try:
        return cast(Compiled, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Compiled, numba.njit(**_OPTIONS)(function))


def inlined(function: Compiled) -> Compiled:
    """A helper of kernels. Numba's cache notices edits only in the calling kernel's file."""
    options: Any = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options["_nrt"] = False  # helpers allocate nothing, so they need not count references
    return cast(Compiled, numba.njit(**options, **_OPTIONS)(function))
