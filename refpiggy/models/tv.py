"""Total variation, discretized by interpolation filters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arguments import Parameters, Shape, assign, non_negative
from ..functions import GroupNorm, Quadratic
from ..operators import Block, Operator, differences, interpolation
from ..operators.builders import GRADIENT_COMPONENTS, checked_filters
from . import filters
from .base import Model, Regularizer


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TV(Model):
    """weight · TV(u), with TV(u) = min {‖q‖_Z : Fᵀq = Du} and F made of the filters.

    `xi` (n, 2ν, 2ν+1) interpolates the vertical differences and `eta` (n, 2ν+1, 2ν) the horizontal
    ones. `smoothing` ε adds ε/2 ‖q‖² − ε/2 ‖p‖² to the saddle-point problem.
    """

    xi: Any
    eta: Any
    weight: float = 0.1
    smoothing: float = 0.0

    PARAMETERS = ("xi", "eta", "weight")
    WEIGHTS = ("weight",)
    SYMMETRIES = filters.SYMMETRIES

    def __post_init__(self) -> None:
        assign(self, **checked_filters(self._filters, GRADIENT_COMPONENTS))
        assign(self, weight=non_negative("weight", self.weight))
        assign(self, smoothing=non_negative("smoothing", self.smoothing))

    @classmethod
    def forward(cls, weight: float = 0.1, *, smoothing: float = 0.0) -> Self:
        """Forward differences, the usual isotropic TV."""
        return cls(**filters.FORWARD, weight=weight, smoothing=smoothing)

    @classmethod
    def raviart_thomas(cls, weight: float = 0.1, *, smoothing: float = 0.0) -> Self:
        return cls(**filters.RAVIART_THOMAS, weight=weight, smoothing=smoothing)

    @classmethod
    def condat(cls, weight: float = 0.1, *, smoothing: float = 0.0) -> Self:
        return cls(**filters.CONDAT, weight=weight, smoothing=smoothing)

    @classmethod
    def random(
        cls,
        count: int = 4,
        radius: int = 1,
        *,
        weight: float = 0.1,
        smoothing: float = 0.0,
        seed: int = 0,
    ) -> Self:
        """`count` consistent filters to start learning from."""
        rng = np.random.default_rng(seed)
        taps = filters.random_filters(("xi", "eta"), GRADIENT_COMPONENTS, count, radius, rng)
        return cls(**taps, weight=weight, smoothing=smoothing)

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        return cls.random(2, weight=0.06, smoothing=smoothing, seed=seed)

    def grown(self, count: int, seed: int = 0) -> Self:
        rng = np.random.default_rng(seed)
        return self.replace(**filters.grown(self._filters, GRADIENT_COMPONENTS, count, rng))

    def widened(self, rings: int) -> Self:
        return self.replace(**filters.widened(self._filters, rings))

    @property
    def _filters(self) -> Parameters:
        return {"xi": self.xi, "eta": self.eta}

    def operator(self, shape: Shape) -> Operator:
        """F, from Du-shaped fields to vectors ordered [component, filter, row, column]."""
        return interpolation(self._filters, GRADIENT_COMPONENTS, shape)

    def regularizer(self, shape: Shape) -> Regularizer:
        K = Block([[differences(shape), -self.operator(shape).T]])
        norm = GroupNorm(self.weight, 2, self.smoothing).named(weight="weight")
        return Regularizer(K, [norm], [Quadratic(weight=self.smoothing)], self.weight)

    def constrained(self, symmetry: str | None = None) -> Parameters:
        return {**super().constrained(symmetry), **filters.consistent(self._filters, symmetry)}
