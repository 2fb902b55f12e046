"""Checks that turn users' arguments into float64 values, or name what is wrong with them."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Shape = tuple[int, int]
Parameters = dict[str, Array]


def as_numpy(name: str, value: Any) -> NDArray[Any]:
    """A real NumPy array of the value's own type, from NumPy, PyTorch, JAX or nested lists."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    if np.ma.is_masked(value):
        raise TypeError(f"{name} is a masked array; fill its masked entries first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def require_finite(name: str, array: Array) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        position = tuple(map(int, np.unravel_index(np.argmin(finite), array.shape)))
        kind = "NaN" if np.isnan(array[position]) else "infinite"
        raise ValueError(f"{name} is {kind}" + (f" at {position}" if position else ""))


def finite_array(name: str, value: Any, ndim: int | None = None) -> Array:
    """A read-only float64 copy, so that later changes to the argument cannot reach it."""
    array = np.array(as_numpy(name, value), dtype=np.float64, order="C")
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions, but has shape {array.shape}")
    require_finite(name, array)
    array.flags.writeable = False
    return array


def _number(name: str, value: Any) -> float:
    is_plain = isinstance(value, float) and math.isfinite(value)
    return float(value if is_plain else finite_array(name, value, ndim=0))


def non_negative(name: str, value: Any) -> float:
    number = _number(name, value)
    if number < 0:
        raise ValueError(f"{name} must not be negative, got {number:g}")
    return number


def positive(name: str, value: Any) -> float:
    number = _number(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be positive, got {number:g}")
    return number


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def grid_shape(name: str, value: Any) -> Shape:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be (rows, columns), got {value!r}")
    return whole_number(f"{name}[0]", value[0]), whole_number(f"{name}[1]", value[1])


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def assign(instance: object, **fields: Any) -> None:
    """Store checked values on a frozen dataclass."""
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
