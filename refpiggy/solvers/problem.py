"""The lower-level problem, and points in its primal, dual and adjoint spaces."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import Array, Parameters, finite_array
from ..functions import Function, Separable
from ..functions.calculus import as_function
from ..layout import Field, Space
from ..operators import Block, Matrix, Operator, as_operator
from ..operators.program import Program


@dataclass(frozen=True, eq=False)
class State:
    """A primal-dual point (x, y) and, for a gradient, its adjoint state (X, Y). All are flat.

    Pass it as `start=` to warm-start a solve. `scales` remembers a tuned balance of steps.
    """

    x: Array
    y: Array
    X: Array | None = None
    Y: Array | None = None
    scales: Array | None = None


class SaddlePoint:
    """min_x max_y ⟨Kx, y⟩ + g(x) − f*(y)

    K is any SciPy sparse matrix or `Operator`; g and f* are built-in functions or any objects with
    `prox` and `prox_jacobian`. Gradients are taken in the parameters that K and the functions
    name. A plain matrix, or a problem that names nothing, has the parameter "K".

    `start` is the x of a cold start (default 0). `scales` guesses how far a typical entry of each
    block of x, then of y, has to move; it balances the steps.
    """

    def __init__(
        self,
        K: Any,
        g: Any,
        f_star: Any,
        *,
        start: Any = None,
        scales: Sequence[float] | Array | None = None,
    ) -> None:
        self.K: Operator = as_operator(K, name="K")
        rows, columns = self.K.shape
        self.g, self.f_star = _separable("g", g, columns), _separable("f_star", f_star, rows)
        if not (self.K.parameters or self.g.parameters or self.f_star.parameters):
            self.K = Matrix(self.K.tocsr(), "K")
        self._start = np.zeros(0) if start is None else finite_array("start", start).ravel()
        if len(self._start) not in (0, *np.cumsum(self.g.sizes)):
            raise ValueError(f"start has {len(self._start)} entries, but x has {columns}")
        self.scales = None if scales is None else finite_array("scales", scales, ndim=1)
        blocks = len(self.g.sizes) + len(self.f_star.sizes)
        if self.scales is not None and (len(self.scales) != blocks or self.scales.min() <= 0):
            raise ValueError(f"scales must be {blocks} positive numbers, one for each block")

    @property
    def parameters(self) -> Parameters:
        return {**self.K.parameters, **self.g.parameters, **self.f_star.parameters}

    def with_parameters(self, values: Mapping[str, Array]) -> "SaddlePoint":
        parts = (part.with_parameters(values) for part in (self.K, self.g, self.f_star))
        start = self._start if len(self._start) else None
        return SaddlePoint(*parts, start=start, scales=self.scales)

    def cold_start(self) -> State:
        x = np.zeros(self.K.shape[1])
        x[: len(self._start)] = self._start
        return State(x, np.zeros(self.K.shape[0]))

    def checked(self, state: Any) -> State:
        """`state` with float64 vectors that fit this problem; a result stands for its state."""
        state = getattr(state, "state", state)
        if not isinstance(state, State):
            raise TypeError(f"start must be a State or a result, got {type(state).__name__}")
        vectors: dict[str, Any] = {}
        for name, size in zip("yxYX", self.K.shape * 2, strict=True):
            if (vector := getattr(state, name)) is not None:
                vectors[name] = finite_array(f"start.{name}", vector).ravel()
                if vectors[name].size != size:
                    raise ValueError(f"start.{name} has {vectors[name].size} entries, not {size}")
        fits = state.scales is not None and len(state.scales) == len(self.g.sizes) + len(
            self.f_star.sizes
        )
        return State(**vectors, scales=state.scales if fits else None)

    @functools.cached_property
    def _partition(self) -> tuple[Operator, tuple[Space, Space]]:
        """K with one block for each pair of functions, and its domain and codomain."""
        operator = self.K
        domain, codomain = _fit(operator.domain, self.g), _fit(operator.codomain, self.f_star)
        if domain is None or codomain is None:
            matrix = operator.tocsr()
            operator = Block([[matrix[i, j] for j in self.g.slices] for i in self.f_star.slices])
            domain, codomain = _fit(operator.domain, self.g), _fit(operator.codomain, self.f_star)
        assert domain is not None
        assert codomain is not None
        return operator, (domain, codomain)

    @property
    def block_norms(self) -> Array:
        """Upper bounds on ‖K_ij‖, for block i of f* and block j of g."""
        return self._partition[0].block_norms

    def programs(self, backend: str) -> list[Program]:
        """The products with K and with Kᵀ."""
        operator, ends = self._partition
        return operator.programs(backend, ends)

    def apply(self, primal: Array) -> Array:
        """K times each row, by the product that the iteration uses."""
        return self.programs("numba")[0].apply(primal)

    def apply_transpose(self, dual: Array) -> Array:
        return self.programs("numba")[1].apply(dual)

    def __repr__(self) -> str:
        rows, columns = self.K.shape
        names = ", ".join(self.parameters)
        return f"<SaddlePoint with {columns} primal and {rows} dual entries; parameters {names}>"


def _separable(name: str, given: Any, size: int) -> Separable:
    function: Function = as_function(name, given)
    try:
        function.check_size(size)
    except ValueError as error:
        raise ValueError(f"{name} does not fit K: {error}") from None
    return function if isinstance(function, Separable) else Separable([function], [size])


def _fit(space: Space, functions: Separable) -> Space | None:
    """The space with each function's components in planes of their own, if that is possible."""
    if tuple(field.size for field in space) != tuple(functions.sizes):
        return None
    fields = []
    for field, function in zip(space, functions.functions, strict=True):
        count = function.group_size or 1
        if field.is_flat:
            field = Field.flat(field.size, count)
        elif field.planes != field.planes[: len(field.planes) // count] * count:
            return None
        fields.append(field)
    return tuple(fields)
