"""Functions made from others: users' own, conjugates, and sums over blocks of a vector."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arguments import Array, Parameters, as_numpy, assign, non_negative, positive, whole_number
from ..layout import Field, block_slices
from ..operators.base import add_gradients
from .base import Function, Proximable


def as_function(name: str, function: Any) -> Function:
    if isinstance(function, Function):
        return function
    if not isinstance(function, Proximable):
        raise TypeError(
            f"{name} needs methods prox(v, step) and prox_jacobian(v, step, direction), "
            f"got {type(function).__name__}"
        )
    return _UserFunction(function)


@dataclass(frozen=True, eq=False)
class _UserFunction(Function):
    """Guards the solver against a plain NumPy function that alters its input or its shape."""

    function: Any

    @property
    def modulus(self) -> float:
        return non_negative("modulus", getattr(self.function, "modulus", 0.0))

    @property
    def group_size(self) -> int | None:
        return getattr(self.function, "components", None)

    def _checked(self, method: str, v: Array, result: Any) -> Array:
        name = f"the result of {type(self.function).__name__}.{method}"
        array = np.array(as_numpy(name, result), dtype=np.float64)
        if array.shape != v.shape:
            raise ValueError(f"{name} has shape {array.shape}, but its input has {v.shape}")
        return array

    def value(self, x: Array) -> float:
        return float(self.function.value(x))

    def prox(self, v: Array, step: float) -> Array:
        return self._checked("prox", v, self.function.prox(v.copy(), step))

    def prox_jacobian(self, v: Array, step: float, direction: Array) -> Array:
        product = self.function.prox_jacobian(v.copy(), step, direction.copy())
        return self._checked("prox_jacobian", v, product)


@dataclass(frozen=True, eq=False)
class Conjugate(Function):
    """The convex conjugate f*, with its prox from Moreau's identity. It has no value."""

    function: Any

    def __post_init__(self) -> None:
        assign(self, function=as_function("function", self.function))

    @property
    def group_size(self) -> int | None:
        return self.function.group_size

    @property
    def parameters(self) -> Parameters:
        return self.function.parameters

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        return dataclasses.replace(self, function=self.function.with_parameters(values))

    def check_size(self, size: int) -> None:
        self.function.check_size(size)

    def value(self, x: Array) -> float:
        raise NotImplementedError("the value of a conjugate does not follow from a prox")

    def prox(self, v: Array, step: float) -> Array:
        return v - step * self.function.prox(v / positive("step", step), 1 / step)

    def prox_jacobian(self, v: Array, step: float, direction: Array) -> Array:
        return direction - self.function.prox_jacobian(
            v / positive("step", step), 1 / step, direction
        )

    def prox_pullback(self, v: Array, step: float, cotangent: Array) -> Parameters:
        return self.function.prox_pullback(v / step, 1 / step, -step * cotangent)


@dataclass(frozen=True, eq=False)
class Separable(Function):
    """Σ functions[k](block k of x), for consecutive blocks of the given sizes.

    Its methods take one step size, or one for each block.
    """

    functions: Sequence[Any]
    sizes: Sequence[int]

    def __post_init__(self) -> None:
        if len(self.functions) != len(self.sizes) or not len(self.sizes):
            raise ValueError(f"got {len(self.functions)} functions for {len(self.sizes)} sizes")
        functions: list[Function] = []
        sizes: list[int] = []
        for k, (given, size) in enumerate(zip(self.functions, self.sizes, strict=True)):
            function = as_function(f"functions[{k}]", given)
            function.check_size(whole_number(f"sizes[{k}]", size, minimum=0))
            functions += function.functions if isinstance(function, Separable) else [function]
            sizes += function.sizes if isinstance(function, Separable) else [int(size)]
        assign(self, functions=tuple(functions), sizes=tuple(sizes))

    @functools.cached_property
    def slices(self) -> list[slice]:
        return block_slices(tuple(Field.flat(size) for size in self.sizes))

    def _blocks(self, vector: Array, step: Any) -> Any:
        self.check_size(len(vector))
        steps = np.broadcast_to(step, len(self.sizes)).tolist()
        return zip(self.functions, self.slices, steps, strict=True)

    @property
    def modulus(self) -> float:
        return min(function.modulus for function in self.functions)

    @property
    def group_size(self) -> int | None:
        return None

    @property
    def parameters(self) -> Parameters:
        return {name: v for function in self.functions for name, v in function.parameters.items()}

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        changed = [function.with_parameters(values) for function in self.functions]
        return dataclasses.replace(self, functions=changed)

    def check_size(self, size: int) -> None:
        if size != sum(self.sizes):
            raise ValueError(f"the blocks hold {sum(self.sizes)} entries, but the vector {size}")

    def value(self, x: Array) -> float:
        return float(sum(function.value(x[part]) for function, part, _ in self._blocks(x, 0.0)))

    def prox(self, v: Array, step: Any) -> Array:
        return np.concatenate([f.prox(v[part], size) for f, part, size in self._blocks(v, step)])

    def prox_jacobian(self, v: Array, step: Any, direction: Array) -> Array:
        return np.concatenate(
            [
                f.prox_jacobian(v[part], size, direction[part])
                for f, part, size in self._blocks(v, step)
            ]
        )

    def prox_pullback(self, v: Array, step: Any, cotangent: Array) -> Parameters:
        return add_gradients(
            f.prox_pullback(v[part], size, cotangent[part])
            for f, part, size in self._blocks(v, step)
        )
