"""Total variation on the pixel graph, with edge weights that repeat periodically."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._arguments import (
    Array,
    Indices,
    Parameters,
    Shape,
    assign,
    finite_array,
    grid_shape,
    non_negative,
)
from ..functions import Box
from ..operators import differences
from . import filters
from .base import Model, Regularizer


class EdgeWeights(NamedTuple):
    """Edge e costs alpha.flat[rising[e]] for a unit rise, and alpha.flat[falling[e]] for a fall."""

    alpha: Array
    rising: Indices

    @property
    def falling(self) -> Indices:
        return self.rising + self.alpha.shape[-2] * self.alpha.shape[-1]

    def collect(self, by_rising: Array, by_falling: Array) -> Array:
        """For each weight, the sum over the edges that share it."""
        sums = np.bincount(self.rising, by_rising, self.alpha.size)
        sums = sums + np.bincount(self.falling, by_falling, self.alpha.size)
        return sums.reshape(self.alpha.shape).astype(np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Capacities(Box):
    """The conjugate of the edges' costs: a `Box` on flows, with the parameter "alpha"."""

    weights: EdgeWeights

    def __post_init__(self) -> None:
        flat = self.weights.alpha.ravel()
        assign(self, lower=-flat[self.weights.falling], upper=flat[self.weights.rising])
        super().__post_init__()

    @property
    def parameters(self) -> Parameters:
        return {"alpha": self.weights.alpha}

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        if "alpha" not in values:
            return self
        alpha = finite_array("alpha", values["alpha"]).reshape(self.weights.alpha.shape)
        return dataclasses.replace(self, weights=self.weights._replace(alpha=alpha))

    def prox_pullback(self, v: Array, step: float, cotangent: Array) -> Parameters:
        upper, lower = (self._sensitivities()[n](v, step, cotangent) for n in ("upper", "lower"))
        return {"alpha": self.weights.collect(upper, -lower)}


def symmetrized(alpha: Array, symmetry: str | None) -> Array:
    """The mean of weights (..., 2, 2, n, n) and their images under a symmetry about pixel 0."""
    if symmetry is None:
        return alpha
    rows, columns = alpha.shape[-2:]
    if rows != columns:
        raise ValueError(f"{symmetry} symmetry needs a square cell, got {rows}x{columns}")
    images = [alpha]
    for _ in range(1 if symmetry == "transpose" else 3):
        moved = images[-1][..., ::-1, :, :, :].swapaxes(-1, -2)
        if symmetry != "transpose":
            # Flipping i → −i reverses the vertical edges: the one from i lands on that from −i − 1.
            vertical = moved[..., 0, ::-1, ::-1, :]
            horizontal = np.roll(moved[..., 1, :, ::-1, :], 1, axis=-2)
            moved = np.stack([vertical, horizontal], axis=-4)
        images.append(moved)
    return np.mean(images, axis=0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GraphTV(Model):
    """Σ alpha[axis, 0] · max(d, 0) + alpha[axis, 1] · max(−d, 0) over the differences d of u.

    `alpha` ≥ 0 has shape (2, 2, m, n), indexed [axis, sign, i, j], and is repeated over the image.
    It holds the strength too; see `scaled`. `smoothing` ε adds −ε/2 ‖p‖² to the saddle-point
    problem, which rounds each cost off like Huber's function.
    """

    alpha: Any
    smoothing: float = 0.0

    PARAMETERS = ("alpha",)
    WEIGHTS = ("alpha",)
    SYMMETRIES = filters.SYMMETRIES

    def __post_init__(self) -> None:
        alpha = finite_array("alpha", self.alpha)
        if alpha.ndim != 4 or alpha.shape[:2] != (2, 2) or not alpha.size:
            raise ValueError(f"alpha must have shape (2, 2, m, n), but has {alpha.shape}")
        if alpha.min() < 0:
            position = tuple(map(int, np.unravel_index(alpha.argmin(), alpha.shape)))
            raise ValueError(f"alpha must not be negative, got {alpha.min():g} at {position}")
        assign(self, alpha=alpha, smoothing=non_negative("smoothing", self.smoothing))

    @classmethod
    def uniform(cls, weight: float = 0.1, cell: Shape = (1, 1), *, smoothing: float = 0.0) -> Self:
        """weight · ‖Du‖₁, the usual anisotropic TV."""
        alpha = np.full((2, 2, *grid_shape("cell", cell)), non_negative("weight", weight))
        return cls(alpha=alpha, smoothing=smoothing)

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        alpha = np.random.default_rng(seed).uniform(0.02, 0.08, (2, 2, 2, 3))
        return cls(alpha=alpha, smoothing=smoothing)

    @property
    def cell(self) -> Shape:
        return self.alpha.shape[2:]

    def _capacities(self, shape: Shape) -> Capacities:
        positions = np.arange(self.alpha.size).reshape(self.alpha.shape)[:, 0]
        i, j = np.arange(shape[0])[:, None] % self.cell[0], np.arange(shape[1]) % self.cell[1]
        rising = np.concatenate([positions[0, i[:-1], j], positions[1, i, j[:-1]]], axis=None)
        return Capacities(weights=EdgeWeights(self.alpha, rising), smoothing=self.smoothing)

    def regularizer(self, shape: Shape) -> Regularizer:
        """Its operator is D, and p is a flow that the weights bound."""
        scale = float(self.alpha.mean())
        return Regularizer(differences(shape), [], [self._capacities(shape)], scale)

    def constrained(self, symmetry: str | None = None) -> Parameters:
        return {"alpha": symmetrized(super().constrained(symmetry)["alpha"], symmetry)}
