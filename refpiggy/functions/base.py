"""What a convex function offers: its value, its prox, and the derivatives of the prox."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from .._arguments import Array, Parameters, as_numpy, one_of, positive
from ..layout import Field, Layout, layout_for

Kernel = Callable[..., None]
KernelCall = tuple[Kernel, tuple[Any, ...]]


@runtime_checkable
class Proximable(Protocol):
    """All that a user's own function needs. Both methods take and return flat vectors.

    Optional attributes: `value(x)`; `modulus`, of strong convexity; and `components`, the number d
    such that the function is a sum over the columns of `x.reshape(d, -1)`.
    """

    def prox(self, v: Array, step: float) -> Array:
        """argmin_x f(x) + ‖x − v‖² / (2 step)"""

    def prox_jacobian(self, v: Array, step: float, direction: Array) -> Array:
        """The derivative of the prox at v, times `direction`."""


@dataclass(frozen=True, eq=False)
class Function(ABC):
    """A built-in convex function. At a kink of the prox, the boundary counts as inside the set."""

    labels: tuple[tuple[str, str], ...] = dataclasses.field(default=(), kw_only=True, repr=False)

    @property
    def modulus(self) -> float:
        """The modulus of strong convexity."""
        return 0.0

    @property
    def group_size(self) -> int | None:
        """d if the function is a sum over the columns of x.reshape(d, -1); None if unknown."""
        return 1

    @abstractmethod
    def value(self, x: Array) -> float: ...

    @abstractmethod
    def prox(self, v: Array, step: float) -> Array: ...

    @abstractmethod
    def prox_jacobian(self, v: Array, step: float, direction: Array) -> Array: ...

    def check_size(self, size: int) -> None:
        """Raise ValueError unless the function takes vectors of this size."""
        if size % (self.group_size or 1):
            raise ValueError(f"{size} entries do not split into {self.group_size} components")
        for field in dataclasses.fields(self):
            data = getattr(self, field.name)
            if isinstance(data, np.ndarray) and data.ndim and data.size != size:
                raise ValueError(
                    f"{field.name} of {type(self).__name__} has {data.size} entries, "
                    f"but the vector has {size}"
                )

    def _sensitivities(self) -> Mapping[str, Callable[[Array, float, Array], Array]]:
        """For each field that can be a parameter, (v, step, w) ↦ w · ∂prox/∂field, by entry."""
        return {}

    def named(self, **labels: str) -> Self:
        """Name parameters: `GroupNorm(0.1).named(weight="alpha")` gives grads["alpha"]."""
        for field in labels:
            one_of(f"a parameter of {type(self).__name__}", field, self._sensitivities())
        return dataclasses.replace(self, labels=tuple({**dict(self.labels), **labels}.items()))

    @property
    def parameters(self) -> Parameters:
        return {name: np.asarray(getattr(self, field)) for field, name in self.labels}

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        changes: dict[str, Any] = {f: values[name] for f, name in self.labels if name in values}
        return dataclasses.replace(self, **changes) if changes else self

    def prox_pullback(self, v: Array, step: float, cotangent: Array) -> Parameters:
        """The gradient of ⟨cotangent, prox(v)⟩ in each named parameter."""
        gradients: Parameters = {}
        for field, name in self.labels:
            terms, shape = (
                self._sensitivities()[field](v, step, cotangent),
                np.shape(getattr(self, field)),
            )
            gradient = terms.reshape(shape) if shape else np.asarray(terms.sum())
            gradients[name] = gradients.get(name, 0.0) + gradient
        return gradients


@dataclass(frozen=True, eq=False)
class KernelFunction(Function):
    """A function whose prox and Jacobian product are one Numba kernel."""

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        """The kernel's per-entry arguments; scalars are repeated."""
        return ()

    @abstractmethod
    def kernel_call(self, step: float) -> KernelCall | None:
        """The kernel with its scalar arguments, or None where the prox is the identity."""

    def spread_data(self, layout: Layout, block: int) -> tuple[Array | None, ...]:
        return tuple(
            None if data is None else layout.spread(block, data.ravel()) for data in self.entry_data
        )

    @functools.cached_property
    def _flat_data(self) -> dict[int, tuple[Array | None, ...]]:
        return {}

    def _run(self, step: float, *vectors: Any) -> Array:
        """The last of `vectors`, (v,) or (v, direction), after the kernel."""
        arrays = [np.asarray(as_numpy("v", each), dtype=np.float64) for each in vectors]
        size = arrays[0].size
        if arrays[-1].shape != arrays[0].shape:
            raise ValueError(f"direction has shape {arrays[-1].shape}, but v has {arrays[0].shape}")
        layout = layout_for((Field.flat(size, self.group_size or 1),))
        if size not in self._flat_data:
            self.check_size(size)
            self._flat_data[size] = self.spread_data(layout, 0)
        call = self.kernel_call(positive("step", step))
        if call is None:
            return arrays[-1].copy()
        lanes = np.zeros((len(arrays), 1, layout.shape[1]))
        for array, lane in zip(arrays, lanes, strict=True):
            layout.pack(array.ravel(), lane)
        data = self._flat_data[size]
        rider = lanes[1] if len(lanes) > 1 else None
        call[0](lanes[0], rider, None, place_of(layout, 0, 0, 1), *data, *call[1])
        return layout.unpack(lanes[-1]).reshape(arrays[0].shape)

    def prox(self, v: Array, step: float) -> Array:
        return self._run(step, v)

    def prox_jacobian(self, v: Array, step: float, direction: Array) -> Array:
        return self._run(step, v, direction)


def place_of(layout: Layout, block: int, first: int, last: int) -> Any:
    """The `place` argument of kernels, for some lines of one field."""
    span = layout.spans[block]
    return np.array([layout.margin, first, last, span.start, span.width], dtype=np.int64)
