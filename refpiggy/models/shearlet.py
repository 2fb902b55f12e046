"""A sparsity penalty on a learnable digital shearlet transform."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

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
from ..operators import Operator
from ..operators.circulant import BORDERS, Circulant
from .base import Model, Regularizer
from .shearlet_filters import Band, ShearletFilters, band_labels, default_low_pass, fan_filter

_LONGEST_SIDE = 65
# For noise 0.1 on images in [0, 1]: the weight of each scale, coarsest first.
_SCALE_WEIGHTS = {
    1: (0.14,),
    2: (0.025, 0.11),
    3: (0.009, 0.018, 0.085),
    4: (0.003, 0.002, 0.018, 0.08),
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Shearlet(Model):
    """Σ φ(weights[i] · (ψ_i ⋆ u)[n]), with φ the absolute value smoothed within ±`smoothing`.

    The filters ψ_i are built from the low-pass `h1` and the fan `P`, by default ShearLab's.
    `weights` has one entry for each of `bands`, the low-pass last. A single number weights all
    but the low-pass; the default suits noise of 0.1. Beyond its border the image repeats ("wrap")
    or is reflected ("reflect"), which suits photographs.
    """

    weights: Any = None
    h1: Any = None
    P: Any = None
    scales: int = 2
    smoothing: float = 1e-4
    border: str = "wrap"

    PARAMETERS = ("weights", "h1", "P")
    WEIGHTS = ("weights",)

    def __post_init__(self) -> None:
        assign(self, scales=whole_number("scales", self.scales))
        one_of("scales", self.scales, _SCALE_WEIGHTS)
        one_of("border", self.border, BORDERS)
        assign(
            self,
            weights=self._checked_weights(),
            h1=_checked_filter("h1", default_low_pass() if self.h1 is None else self.h1, 1),
            P=_checked_filter("P", fan_filter() if self.P is None else self.P, 2),
            smoothing=non_negative("smoothing", self.smoothing),
        )

    def _checked_weights(self) -> Array:
        weights, count = self.weights, len(self.bands)
        if weights is None:
            weights = [_SCALE_WEIGHTS[self.scales][band.scale - 1] for band in self.bands[:-1]] + [
                0
            ]
        elif np.ndim(weights) == 0:
            weights = [non_negative("weights", weights)] * (count - 1) + [0]
        weights = finite_array("weights", weights, ndim=1)
        if len(weights) != count:
            raise ValueError(
                f"weights has {len(weights)} entries, but scales={self.scales} makes {count} "
                "bands, the low-pass included"
            )
        non_negative("weights", weights.min())
        return weights

    @property
    def bands(self) -> tuple[Band, ...]:
        """The (cone, scale, shear) of each band."""
        return band_labels(self.scales)

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        rng = np.random.default_rng(seed)
        return cls(
            weights=np.append(rng.uniform(0.04, 0.1, 8), 0.01),
            h1=np.array([0.25, 0.5, 0.25]) + rng.normal(0, 0.04, 3),
            P=fan_filter(1)[1:-1, 1:-1] + rng.normal(0, 0.04, (3, 3)),
            scales=1,
            smoothing=smoothing,
        ).projected()

    def step_unit(self, name: str) -> float:
        """The taps of P share Σ|P| = 1, so the more there are, the less each may move. h1 enters
        every filter up to a dozen times."""
        return 6 / self.P.size if name == "P" else 0.3

    def operator(self, shape: Shape) -> Operator:
        """The weighted transform, with outputs ordered [band, row, column]."""
        filters = ShearletFilters(self.weights, self.h1, self.P, self.scales)
        return Circulant(filters, grid_shape("shape", shape), self.border)

    def regularizer(self, shape: Shape) -> Regularizer:
        return Regularizer(self.operator(shape), [], [SmoothAbsConjugate(self.smoothing)])

    def constrained(self, symmetry: str | None = None) -> Parameters:
        """Σ|P| = 1, Σ h1 = 1 and Σ (−1)ⁿ h1[n] = 0.

        They fix the scale that the weights would share, and keep the bands blind to constants.
        """
        h1 = self.h1.copy()
        for every_other in (h1[::2], h1[1::2]):
            every_other += (0.5 - every_other.sum()) / len(every_other)
        return {**super().constrained(symmetry), "h1": h1, "P": self.P / np.abs(self.P).sum()}


def _checked_filter(name: str, value: Any, ndim: int) -> Array:
    taps = finite_array(name, value, ndim)
    if not all(side % 2 and 3 <= side <= _LONGEST_SIDE for side in taps.shape):
        raise ValueError(f"{name} needs odd sides from 3 to {_LONGEST_SIDE}, not {taps.shape}")
    if not taps.any():
        raise ValueError(f"{name} has no tap that is not zero")
    return taps
