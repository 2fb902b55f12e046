"""The Numba settings that all kernels share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Compiled = TypeVar("Compiled", bound=Callable[..., Any])

# "contract" allows fused multiply-adds and nothing else: NaN and the order of sums are kept.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_OPTIONS["_nrt"] = False  # kernels allocate nothing, so they need not count references
_entry_points: dict[tuple[Any, ...], Callable[..., Any]] = {}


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
    return cast(Compiled, numba.njit(**options, **_OPTIONS)(function))


def bound(function: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel's call with fixed arrays and scalars, whose types are looked up only once."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return functools.partial(function, *arguments)
    key = (
        function,
        *(
            (each.dtype, each.ndim, each.flags.num) if isinstance(each, np.ndarray) else type(each)
            for each in arguments
        ),
    )
    if key not in _entry_points:
        _entry_points[key] = function.compile(tuple(map(numba.typeof, arguments)))
    return functools.partial(_entry_points[key], *arguments)
