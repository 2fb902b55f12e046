"""Laws of linear operators."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from hypothesis import strategies as st

from .._arguments import Array, Shape, non_negative, one_of
from .counter_examples import Case
from .laws import ROUNDINGS, Law, Search, apply_laws, least_eps, require, require_equal, simplest
from .linear_maps import LinearMap, is_matrix
from .strategies import Strategy, generators, strategy_of

NULL_SPACES = ("constants", "affine images")


def check_operator(
    operator: Any,
    adjoint: Any = None,
    *,
    like: Any = None,
    grids: Strategy[Shape] | Shape | None = None,
    norm_bound: float | Callable[[Shape], float] | None = None,
    annihilates: str | None = None,
    tol: float | None = None,
    **search: Unpack[Search],
) -> tuple[str, ...]:
    """Apply the operator laws, and return their names; raise `BrokenLaws` if any fails.

    `operator` and `adjoint` are matrices, or functions of arrays like the example `like`. With
    `grids`, the last two axes of `like` vary; without `like`, both are then functions from a grid
    to a matrix. `annihilates` is "constants" for D, or "affine images" for ED. `tol` is the
    operator's relative accuracy, where that is coarser than its dtype.
    """
    __tracebackhide__ = True
    one_of("annihilates", annihilates, (None, *NULL_SPACES))
    if grids is not None and is_matrix(operator):
        raise TypeError("with grids, operator must be a function, since a matrix has one size")
    if grids is None and callable(norm_bound):
        raise TypeError("norm_bound may be a function only with grids")

    def build(grid: Shape | None) -> LinearMap:
        if grid is None or like is not None:
            return LinearMap(operator, adjoint, like, grid, least_eps(tol))
        return LinearMap(operator(grid), adjoint and adjoint(grid), None, grid, least_eps(tol))

    family = _OperatorLaws(build, strategy_of(grids), norm_bound)
    first = family.at(simplest(family.grids))
    laws = [Law("linearity", family.cases(family.two_inputs), family.linearity)]
    if first.has_adjoint:
        laws.append(Law("adjointness", family.cases(family.input_and_output), family.adjointness))
    if norm_bound is not None or first.stated_bound is not None:
        laws.append(Law("norm bound", family.grids.map(family.strongest), family.bounded, 20))
    if annihilates is not None:
        coefficients = {"offset": st.sampled_from((1, -3))}
        laws.append(Law("constants", family.on_grids(coefficients), family.annihilated))
    if annihilates == "affine images":
        slopes = {"slopes": st.sampled_from(((1, 0), (0, 1), (2, -3)))}
        laws.append(Law("affine images", family.on_grids(slopes), family.annihilated))
    return apply_laws(laws, search, examples=30)


def _largest(array: Array) -> float:
    return float(np.abs(array).max(initial=0.0))


class _OperatorLaws:
    def __init__(
        self, build: Callable[[Shape | None], LinearMap], grids: Strategy[Any], norm_bound: Any
    ) -> None:
        self.at, self.grids, self.norm_bound = functools.cache(build), grids, norm_bound

    def cases(self, draw: Callable[[LinearMap, np.random.Generator], Case]) -> Strategy[Case]:
        return st.builds(
            lambda grid, rng: {"grid": grid, **draw(self.at(grid), rng)}, self.grids, generators()
        )

    def on_grids(self, parts: dict[str, Strategy[Any]]) -> Strategy[Case]:
        return st.fixed_dictionaries({"grid": self.grids, **parts})

    @staticmethod
    def two_inputs(A: LinearMap, rng: np.random.Generator) -> Case:
        # Clipping and thresholds show only at some magnitudes.
        x, y = rng.normal(size=(2, *A.inputs.shape)) * 100.0 ** rng.integers(-1, 2)
        return {"a": float(rng.choice([-2, -0.5, 3])), "x": x, "y": y}

    @staticmethod
    def input_and_output(A: LinearMap, rng: np.random.Generator) -> Case:
        # No entry is near zero, so that every entry of the matrix counts.
        x, y = (
            np.asarray(rng.uniform(1, 2, form.shape) * rng.choice([-1, 1], form.shape))
            for form in (A.inputs, A.outputs)
        )
        return {"x": x, "y": y}

    def strongest(self, grid: Shape | None) -> Case:
        x = self.at(grid).strongest_input()
        return {"grid": grid, "x": x / (_largest(x) or 1)}

    def linearity(self, grid: Shape | None, a: float, x: Array, y: Array) -> None:
        A = self.at(grid)
        parts = a * A.forward(x), A.forward(y)
        size = A.gain * (abs(a) * _largest(x) + _largest(y)) + sum(map(_largest, parts))
        sides = "A(a x + y)", "a A(x) + A(y)"
        require_equal(A.forward(a * x + y), sum(parts), 4 * ROUNDINGS * A.eps * size, sides)

    def adjointness(self, grid: Shape | None, x: Array, y: Array) -> None:
        A, norm = self.at(grid), np.linalg.norm
        # Against independent random signs, rounding errors add up like a Euclidean norm. The
        # worst case, ‖A‖ ‖x‖ ‖y‖, would hide a bad entry of a large float32 operator.
        size = A.gain * (_largest(x) * norm(y) + _largest(y) * norm(x))
        left, right = np.sum(A.forward(x) * y), np.sum(x * A.backward(y))
        require_equal(left, right, ROUNDINGS / 4 * A.eps * size, ("⟨A x, y⟩", "⟨x, Aᵀ y⟩"))

    def bounded(self, grid: Shape | None, x: Array) -> None:
        A, given = self.at(grid), self.norm_bound
        given = given(grid) if callable(given) else given
        bound = non_negative("norm_bound", A.stated_bound if given is None else given)
        ratio = np.linalg.norm(A.forward(x)) / (np.linalg.norm(x) or 1)
        finding = f"‖A x‖ / ‖x‖ is {ratio:.9g}, above the bound {bound:.9g}"
        require(ratio - bound, ROUNDINGS * A.eps * bound, finding)

    def annihilated(self, grid: Shape | None, offset: int = 0, slopes: Shape | None = None) -> None:
        A = self.at(grid)
        image, formula = np.full(A.inputs.shape, float(offset)), "offset"
        if slopes is not None:
            if image.ndim < 2:
                raise ValueError("affine images need a grid: give an example image as like=")
            i, j = np.indices(image.shape[-2:])
            image, formula = image + slopes[0] * i + slopes[1] * j, "slopes · (i, j)"
        allowed = ROUNDINGS * A.eps * A.gain * _largest(image)
        require_equal(A.forward(image), 0.0, allowed, (f"A({formula})", "the right value"))
