"""A sparsity penalty on the responses of free zero-mean filters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.fft
import scipy.sparse as sparse

from .._arguments import (
    Array,
    Parameters,
    Shape,
    assign,
    finite_array,
    grid_shape,
    non_negative,
    one_of,
    whole_number,
)
from ..functions import SmoothAbsConjugate
from ..operators import Operator, correlation
from ..operators.base import Expansion, Slot
from ..operators.builders import BORDERS
from ..operators.reflection import reflected_norm_bound
from .base import Model, Regularizer

_LONGEST_SIDE = 31
_MOST_FILTERS = 1024
_NEW_FILTER_SHARE = 0.1
_STRENGTH = 1.3  # the sum of the filters' norms that suits photographs, per unit of noise


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FilterBank(Model):
    """Σ φ((filters[l] ⋆ u)[n]), with φ the absolute value smoothed within ±`smoothing`.

    `filters` is (n, R, C), by default those of `dct()`; their size sets the strength. Each acts
    with its mean taken off. `border` is one of those of `operators.correlation`.
    """

    filters: Any = None
    smoothing: float = 1e-4
    border: str = "reflect"

    PARAMETERS = ("filters",)

    def __post_init__(self) -> None:
        given = self.dct().filters if self.filters is None else self.filters
        filters = finite_array("filters", given, ndim=3)
        _check_box(*filters.shape)
        one_of("border", self.border, BORDERS)
        assign(self, filters=filters, smoothing=non_negative("smoothing", self.smoothing))

    @classmethod
    def dct(cls, size: int = 3, weight: float = 0.1, **settings: Any) -> Self:
        """The size² − 1 cosines that are not constant. `weight` is about the noise to remove."""
        _check_box(whole_number("size", size, minimum=2) ** 2 - 1, size, size)
        lines = scipy.fft.dct(np.eye(size), axis=0, norm="ortho")
        cosines = np.einsum("ia,jb->ijab", lines, lines).reshape(-1, size, size)[1:]
        return cls(filters=_weighted(cosines, weight), **settings)

    @classmethod
    def random(
        cls, count: int = 8, size: int = 3, *, weight: float = 0.1, seed: int = 0, **settings: Any
    ) -> Self:
        """`count` filters of size × size to start learning from."""
        box = whole_number("count", count), whole_number("size", size, minimum=2), size
        return cls(filters=_weighted(_random_filters(box, seed), weight), **settings)

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        return cls(filters=_weighted(_random_filters((3, 2, 3), seed), 0.08), smoothing=smoothing)

    def scaled(self, factor: float) -> Self:
        return self.replace(filters=non_negative("factor", factor) * self.filters)

    def grown(self, count: int, seed: int = 0) -> Self:
        """New filters start weak, so the model hardly changes, but not at 0, where none learns."""
        size = _NEW_FILTER_SHARE * np.linalg.norm(self.filters) / np.sqrt(len(self.filters))
        new = _random_filters((whole_number("count", count), *self.filters.shape[1:]), seed)
        return self.replace(filters=np.concatenate([self.filters, size * new]))

    def step_unit(self, name: str) -> float:
        """The taps hold the weight, so steps must grow and shrink with them."""
        return 10 * float(np.sqrt(np.mean(self.filters**2))) or 1.0

    def operator(self, shape: Shape) -> Operator:
        """The correlations, with outputs ordered [filter, row, column]."""
        return _Responses(self.filters, grid_shape("shape", shape), self.border)

    def regularizer(self, shape: Shape) -> Regularizer:
        return Regularizer(self.operator(shape), [], [SmoothAbsConjugate(self.smoothing)])

    def constrained(self, symmetry: str | None = None) -> Parameters:
        return {**super().constrained(symmetry), "filters": _centred(self.filters)}


def _check_box(count: int, rows: int, columns: int) -> None:
    if not (1 <= count <= _MOST_FILTERS and rows * columns >= 2):
        raise ValueError(
            f"filters must hold 1 to {_MOST_FILTERS} filters of at least 2 taps, "
            f"not {count} of {rows}x{columns}"
        )
    if max(rows, columns) > _LONGEST_SIDE:
        raise ValueError(f"filters may have sides up to {_LONGEST_SIDE}, not {rows}x{columns}")


def _centred(filters: Array) -> Array:
    return filters - filters.mean(axis=(1, 2), keepdims=True)


def _random_filters(box: tuple[int, ...], seed: int) -> Array:
    """Zero-mean filters of norm 1."""
    _check_box(*box)
    filters = _centred(np.random.default_rng(whole_number("seed", seed, 0)).normal(size=box))
    return filters / np.linalg.norm(filters, axis=(1, 2), keepdims=True)


def _weighted(unit_filters: Array, weight: float) -> Array:
    return _STRENGTH * non_negative("weight", weight) * unit_filters / len(unit_filters)


class _Responses(Operator):
    """Correlation with the centred filters, or its transpose, as a function of the given ones."""

    def __init__(self, filters: Array, shape: Shape, border: str, turned: bool = False) -> None:
        self._filters, self._shape, self._border, self._turned = filters, shape, border, turned
        plain = correlation(_centred(filters), shape, border=border, name="filters")
        self._plain = plain.T if turned else plain
        self.domain, self.codomain = self._plain.domain, self._plain.codomain

    @property
    def parameters(self) -> Parameters:
        return {"filters": self._filters}

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        filters = np.asarray(values.get("filters", self._filters))
        return _Responses(filters, self._shape, self._border, self._turned)

    def transposed(self) -> Operator:
        return _Responses(self._filters, self._shape, self._border, not self._turned)

    def tocsr(self) -> sparse.csr_array:
        return self._plain.tocsr()

    def bound_blocks(self) -> Array:
        if self._border != "reflect":
            return self._plain.block_norms
        to_odd = [(0, 0), *((0, 1 - side % 2) for side in self._filters.shape[1:])]
        filters = np.pad(_centred(self._filters), to_odd)
        return np.array([[reflected_norm_bound(filters, self._shape)]])

    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        self._plain.expand(into, source, target, scale)

    def pullback(self, left: Array, right: Array) -> Parameters:
        return {"filters": _centred(self._plain.pullback(left, right)["filters"])}
