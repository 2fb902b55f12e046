"""Users' gradients, from any array library, as float64 arrays that remember their precision."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters, as_numpy
from ..gradients import Gradient
from ..gradients.methods import chosen_parameters
from ..models import Model
from ..operators import Matrix
from ..solvers.problem import SaddlePoint


class Precision(NamedTuple):
    """Relative tolerances for a gradient and for an early iterate, and the least number above 0."""

    name: str
    gradient_tol: float
    iterate_tol: float
    smallest: float


# In float64 it is the end of an iteration, not rounding, that limits a gradient's accuracy.
PRECISIONS = {
    each.name: each
    for each in (
        Precision("float64", 1e-4, 1e-9, 0.0),
        Precision("float32", 1e-3, 1e-4, 2.0**-149),
        Precision("float16", 5e-3, 3e-2, 2.0**-24),
        Precision("bfloat16", 3e-2, 1e-1, 2.0**-133),
    )
}


class Values(NamedTuple):
    array: Array
    precision: Precision


def read_values(name: str, value: Any) -> Values:
    if value is None:
        raise TypeError(f"{name} is None; was that parameter part of the backward pass?")
    kind = str(getattr(value, "dtype", "float64")).removeprefix("torch.")
    if kind == "bfloat16":  # NumPy has no such type
        value = value.float() if hasattr(value, "detach") else value.astype(np.float32)
    array = as_numpy(name, value.toarray() if sparse.issparse(value) else value)
    precision = PRECISIONS.get(kind, PRECISIONS.get(array.dtype.name, PRECISIONS["float64"]))
    return Values(array.astype(np.float64), precision)


def without_ones(shape: Sequence[int]) -> list[int]:
    """MATLAB drops and adds axes of length 1 freely, and PyTorch's filters have one more."""
    return [length for length in shape if length != 1]


def named_matrix(model: Model | SaddlePoint, name: str) -> sparse.csr_array | None:
    """K, if its stored entries are the parameter of this name."""
    K = model.K if isinstance(model, SaddlePoint) else None
    return K.matrix if isinstance(K, Matrix) and K.name == name else None


def _on_pattern(label: str, value: Any, K: sparse.csr_array) -> Any:
    """The entries of a matrix where K stores one. Others are no part of the gradient."""
    if "sparse" in str(getattr(value, "layout", "")) or hasattr(value, "nse"):  # PyTorch, JAX
        value = value.to_dense() if hasattr(value, "to_dense") else value.todense()
    if np.ndim(value) != 2:
        return value
    if tuple(np.shape(value)) != K.shape:
        raise ValueError(f"{label} has shape {tuple(np.shape(value))}, but K has {K.shape}")
    if sparse.issparse(value):
        value = sparse.csr_array(value)
    elif not hasattr(value, "dtype"):
        value = as_numpy(label, value)
    rows, columns = (index.astype(np.int64) for index in K.tocoo().coords)
    return value[rows, columns]


def _fitted(label: str, name: str, values: Values, parameters: Parameters) -> Values:
    given, shape = values.array.shape, parameters[name].shape
    if without_ones(given) == without_ones(shape):
        return values._replace(array=values.array.reshape(shape))
    hints = [f"{key}'s shape" for key, other in parameters.items() if other.shape == given]
    if sorted(without_ones(given)) == sorted(without_ones(shape)):
        hints.append("its shape transposed")
    hint = f"; that is {', or '.join(hints)}" if hints else ""
    raise ValueError(f"{label} has shape {given}, but {name} has {shape}{hint}")


def read_gradients(
    model: Model | SaddlePoint, candidate: Any, label: str = "candidate[{!r}]"
) -> dict[str, Values]:
    """From a mapping of names to arrays or to functions of that parameter, or one bare array."""
    parameters = model.parameters
    if isinstance(candidate, Gradient):
        candidate = candidate.grads
    if not isinstance(candidate, Mapping):
        if len(parameters) > 1:
            raise TypeError(
                f"candidate must map some of {', '.join(parameters)} to their gradients, "
                f"got {type(candidate).__name__}"
            )
        candidate = dict.fromkeys(parameters, candidate)
    gradients = {}
    for name in chosen_parameters(model, "candidate", list(candidate)):
        value, own_label = candidate[name], label.format(name)
        if callable(value):
            value = value(np.array(parameters[name]))
        if (K := named_matrix(model, name)) is not None:
            value = _on_pattern(own_label, value, K)
        gradients[name] = _fitted(own_label, name, read_values(own_label, value), parameters)
    return gradients


def call_with_leading(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call a function with as many of the arguments as it requires, or with all if it takes any."""
    slots = inspect.signature(function).parameters.values()
    if any(slot.kind is slot.VAR_POSITIONAL for slot in slots):
        return function(*arguments)
    required = sum(slot.default is slot.empty and slot.kind < slot.VAR_POSITIONAL for slot in slots)
    return function(*arguments[:required])
