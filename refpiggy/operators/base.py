"""What every linear operator offers."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters, as_numpy, finite_array
from ..layout import Space


class Slot(NamedTuple):
    """One field of one of the vectors that a product reads or writes."""

    vector: int
    block: int


class Term(NamedTuple):
    """target += scale · leaf · source"""

    leaf: "Leaf"
    scale: float
    source: Slot
    target: Slot


class Expansion:
    """An operator as a list of terms over vectors: 0 the input, 1 the output, then temporaries."""

    def __init__(self, operator: "Operator") -> None:
        self.spaces: list[Space] = []
        self.terms: list[Term] = []
        operator.expand(self, self.vector(operator.domain), self.vector(operator.codomain), 1.0)

    def vector(self, space: Space) -> list[Slot]:
        self.spaces.append(space)
        return [Slot(len(self.spaces) - 1, block) for block in range(len(space))]


def add_gradients(parts: Iterable[Mapping[str, Array]]) -> Parameters:
    """Sum gradients by parameter name, in the order given."""
    total: Parameters = {}
    for part in parts:
        for name, gradient in part.items():
            total[name] = total[name] + gradient if name in total else gradient
    return total


def require_rows(name: str, vectors: Array, size: int) -> None:
    """Kernels do not check bounds, so what reaches them is checked here."""
    if vectors.ndim != 2 or vectors.shape[1] != size:
        raise ValueError(f"{name} must have rows of {size} entries, but has shape {vectors.shape}")


class Operator(ABC):
    """An explicit sparse matrix, or a sum, product or block matrix of them.

    Supports `@`, `+`, `-`, scalar `*`, `.T` and `.tocsr()`. Entries may depend on named
    `parameters`, such as filter taps.
    """

    domain: Space
    codomain: Space
    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # makes `array @ operator` and `scalar * operator` come here

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        return sum(f.size for f in self.codomain), sum(f.size for f in self.domain)

    @functools.cached_property
    def T(self) -> "Operator":
        return self.transposed()

    @functools.cached_property
    def block_norms(self) -> Array:
        """Upper bounds on the norm of each block, as (codomain fields, domain fields)."""
        return self.bound_blocks()

    def norm_bound(self) -> float:
        """An upper bound on the spectral norm."""
        return float(np.linalg.norm(self.block_norms, 2))

    def toarray(self) -> Array:
        return self.tocsr().toarray()

    @abstractmethod
    def tocsr(self) -> sparse.csr_array:
        """The explicit matrix. It is built on each call and not kept."""

    @abstractmethod
    def transposed(self) -> "Operator": ...

    @abstractmethod
    def bound_blocks(self) -> Array: ...

    @abstractmethod
    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        """Append the terms of `target += scale · self · source`."""

    @property
    @abstractmethod
    def parameters(self) -> Parameters: ...

    @abstractmethod
    def with_parameters(self, values: Mapping[str, Array]) -> "Operator":
        """The operator with other values for some parameters; unknown names are passed over."""

    @abstractmethod
    def pullback(self, left: Array, right: Array) -> Parameters:
        """The gradient of Σ_k ⟨left[k], self @ right[k]⟩ in each parameter.

        This pulls the gradient in the matrix, Σ_k left[k] right[k]ᵀ, back without forming it.
        """

    def apply(self, vectors: Array) -> Array:
        """The product with each row of `vectors`."""
        return self.programs()[0].apply(vectors)

    def programs(
        self, backend: str = "numba", ends: tuple[Space, Space] | None = None
    ) -> list[Any]:
        """The compiled products with this operator and its transpose; see `compile_programs`."""
        from .program import compile_programs

        compiled = vars(self).setdefault("_programs", {})
        key = backend, ends or (self.domain, self.codomain)
        if key not in compiled:
            compiled[key] = compile_programs(self, *key)
        return compiled[key]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_programs", "T")}

    def __matmul__(self, other: Any) -> Any:
        from .composite import Product

        if isinstance(other, Operator) or sparse.issparse(other):
            return Product(self, as_operator(other))
        array = np.asarray(as_numpy("the right factor", other), dtype=np.float64)
        if array.ndim not in (1, 2) or len(array) != self.shape[1]:
            raise ValueError(f"cannot multiply shapes {self.shape} and {array.shape}")
        return self.apply(array[None])[0] if array.ndim == 1 else self.apply(array.T).T

    def __rmatmul__(self, other: Any) -> Any:
        if sparse.issparse(other):
            return as_operator(other) @ self
        return (self.T @ np.transpose(other)).T

    def __add__(self, other: Any) -> "Operator":
        return _combine((1.0, self), (1.0, other))

    def __sub__(self, other: Any) -> "Operator":
        return _combine((1.0, self), (-1.0, other))

    def __mul__(self, scale: float) -> "Operator":
        return _combine((float(finite_array("the factor", scale, ndim=0)), self))

    __rmul__ = __mul__

    def __neg__(self) -> "Operator":
        return _combine((-1.0, self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} operator, {self.shape[0]} x {self.shape[1]}>"


class Leaf(Operator):
    """An operator from one field to one field that is not made of others."""

    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        into.terms.append(Term(self, scale, source[0], target[0]))

    def factors(self) -> list[sparse.csr_array]:
        """Explicit matrices whose product, left to right, is this operator."""
        return [self.tocsr()]

    def multiply(self, source: Array, target: Array, gain: float, add: bool, threads: int) -> None:
        """Set `target` to gain · self · source, or add that; both are (lanes, planes, rows, cols).

        Only a leaf that is neither a `Stencil` nor a `Matrix` needs this.
        """
        raise NotImplementedError


def as_operator(matrix: Any, name: str | None = None) -> Operator:
    from .matrix import Matrix

    return matrix if isinstance(matrix, Operator) else Matrix(matrix, name)


def _combine(*terms: tuple[float, Any]) -> Operator:
    from .composite import Sum

    return Sum([(scale, as_operator(part)) for scale, part in terms])
