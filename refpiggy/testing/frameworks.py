"""Calling NumPy, PyTorch and JAX functions with float64 NumPy arrays."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arguments import Array, as_numpy


def precision_of(name: str, dtype: Any) -> float:
    """The spacing of floats near 1. Whole numbers are exact."""
    if np.dtype(dtype) == np.float16:
        raise TypeError(f"{name} is float16, where rounding hides faults; use float32 or float64")
    return float(np.finfo(np.float32 if np.dtype(dtype) == np.float32 else np.float64).eps)


def _parts(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _framework(array: Any) -> str:
    if hasattr(array, "detach"):
        return "torch"
    return "jax" if type(array).__module__.startswith("jax") else "numpy"


class Form:
    """The framework, device, dtype and shape of an example array, or of a tuple of arrays.

    Laws see one float64 array of `shape`: the example's own, or flat for a tuple.
    """

    def __init__(self, name: str, like: Any, grid: tuple[int, ...] | None = None) -> None:
        self.name, self._like = name, like
        arrays = [as_numpy(name, part) for part in _parts(like)]
        self._shapes = [a.shape if grid is None else (*a.shape[:-2], *grid) for a in arrays]
        self.size = sum(math.prod(shape) for shape in self._shapes)
        self.shape = (self.size,) if isinstance(like, tuple | list) else self._shapes[0]
        self.eps = max(precision_of(name, array.dtype) for array in arrays)
        self.framework = _framework(_parts(like)[0])

    @classmethod
    def of_input(cls, like: Any, grid: tuple[int, ...] | None = None) -> "Form":
        for part in _parts(like):
            if not hasattr(part, "dtype") or as_numpy("like", part).dtype.kind != "f":
                raise TypeError(f"like must be an example input of floats, got {like!r}")
        form = cls("like", like, grid)
        if not form.size:
            raise ValueError("like is empty")
        return form

    def native(self, array: Array) -> Any:
        """A new array, or tuple, of this form."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes])[:-1]
        pieces = zip(np.split(np.ravel(array), ends), self._shapes, _parts(self._like), strict=True)
        parts = [_converted(piece.reshape(shape), like) for piece, shape, like in pieces]
        if isinstance(self._like, tuple | list):
            return parts if isinstance(self._like, list) else tuple(parts)
        return parts[0]

    def read(self, name: str, result: Any) -> Array:
        """A result of this form, as float64."""
        flat = np.concatenate([as_numpy(name, part).ravel() for part in _parts(result)])
        if flat.size != self.size:
            raise ValueError(f"{name} has {flat.size} entries, but {self.name} has {self.size}")
        return flat.astype(np.float64).reshape(self.shape)

    def backpropagate(self, function: Callable[[Any], Any], point: Array, weights: Array) -> Any:
        """The gradient of ⟨weights, function(point)⟩, by PyTorch's or JAX's reverse mode."""
        framework = importlib.import_module(self.framework)
        if self.framework == "jax":
            return framework.vjp(function, self.native(point))[1](self.native(weights))[0]
        return framework.autograd.functional.vjp(function, *map(self.native, (point, weights)))[1]


def _converted(array: Array, like: Any) -> Any:
    framework = _framework(like)
    if framework == "torch":
        return like.new_tensor(np.ascontiguousarray(array))
    if framework == "jax":
        return importlib.import_module("jax.numpy").asarray(array.astype(like.dtype))
    return array.astype(np.result_type(np.asarray(like), np.float32))
