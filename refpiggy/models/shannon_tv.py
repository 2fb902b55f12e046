"""Abergel and Moisan's Shannon total variation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._arguments import Shape, assign, non_negative, whole_number
from ..functions import GroupBall
from ..memory import require_memory
from ..operators.spectral import SpectralGradient
from .base import Model, Regularizer

# A product holds about five copies of the two components on the finer grid.
_BYTES_PER_SAMPLE = 80.0


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShannonTV(Model):
    """weight · Σ |∇U(i / n, j / n)| / n², for the trigonometric interpolant U and n = oversampling.

    U is periodic, so a jump between opposite borders counts as an edge. `smoothing` ε adds
    −ε/2 ‖p‖² to the saddle-point problem.
    """

    weight: float = 0.1
    oversampling: int = 2
    smoothing: float = 0.0

    PARAMETERS = ("weight",)
    WEIGHTS = ("weight",)

    def __post_init__(self) -> None:
        assign(self, weight=non_negative("weight", self.weight))
        assign(self, oversampling=whole_number("oversampling", self.oversampling))
        assign(self, smoothing=non_negative("smoothing", self.smoothing))

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        return cls(
            weight=float(np.random.default_rng(seed).uniform(0.03, 0.05)), smoothing=smoothing
        )

    def regularizer(self, shape: Shape) -> Regularizer:
        """Its operator is ∇U / n² on the finer grid."""
        samples = self.oversampling**2 * shape[0] * shape[1]
        require_memory(_BYTES_PER_SAMPLE * samples, f"An oversampling of {self.oversampling}")
        ball = GroupBall(self.weight, 2, self.smoothing).named(radius="weight")
        return Regularizer(SpectralGradient(shape, self.oversampling), [], [ball], self.weight)
