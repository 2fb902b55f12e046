"""Convex functions of the Euclidean norms of groups: the columns of x.reshape(components, -1)."""

from dataclasses import dataclass

import numpy as np

from .._arguments import Array, assign, non_negative, whole_number
from . import kernels
from .base import KernelCall, KernelFunction
from .entrywise import Sensitivities

_ROUNDING = 1e-12


class _Grouped(KernelFunction):
    components: int
    smoothing: float

    def __post_init__(self) -> None:
        assign(self, components=whole_number("components", self.components))
        assign(self, smoothing=non_negative("smoothing", self.smoothing))

    @property
    def modulus(self) -> float:
        return self.smoothing

    @property
    def group_size(self) -> int:
        return self.components

    def _norms(self, x: Array) -> Array:
        groups = np.reshape(x, (self.components, -1))
        if 1e-140 < max(groups.max(initial=0), -groups.min(initial=0)) < 1e140:
            return np.sqrt(np.einsum("ij,ij->j", groups, groups))
        return np.hypot.reduce(groups, initial=0.0)  # slow, but squares would leave the range

    def _mix(self, radius: float, kept: float, projected: float) -> KernelCall:
        return kernels.groups, (self.components, radius, kept, projected if radius else 0.0)

    def _outward(self, v: Array, radius: float, w: Array) -> Array:
        """⟨w, v / |v|⟩ for each group outside the ball."""
        norms, shape = self._norms(v), (self.components, -1)
        products = np.einsum("ij,ij->j", v.reshape(shape), w.reshape(shape))
        return products / np.where(norms > radius, norms, np.inf)


@dataclass(frozen=True, eq=False)
class GroupNorm(_Grouped):
    """weight · Σ |group| + smoothing/2 · ‖x‖². On the threshold, the prox's Jacobian is 0."""

    weight: float = 1.0
    components: int = 2
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, weight=non_negative("weight", self.weight))

    def kernel_call(self, step: float) -> KernelCall:
        shrink = 1 / (1 + step * self.smoothing)
        return self._mix(step * self.weight, shrink, -shrink)

    def value(self, x: Array) -> float:
        norms = self._norms(x)
        return float(np.sum(norms * (self.weight + self.smoothing / 2 * norms)))

    def _sensitivities(self) -> Sensitivities:
        def by_weight(v: Array, step: float, w: Array) -> Array:
            return self._outward(v, step * self.weight, w) * (-step / (1 + step * self.smoothing))

        return {"weight": by_weight}


@dataclass(frozen=True, eq=False)
class GroupBall(_Grouped):
    """smoothing/2 · ‖x‖² where every |group| ≤ radius. On the sphere, the inner Jacobian holds."""

    radius: float = 1.0
    components: int = 2
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, radius=non_negative("radius", self.radius))

    def kernel_call(self, step: float) -> KernelCall:
        growth = 1 + step * self.smoothing
        return self._mix(self.radius * growth, 0.0, 1 / growth)

    def value(self, x: Array) -> float:
        norms = self._norms(x)
        if (norms > self.radius * (1 + _ROUNDING)).any():
            return np.inf
        return float(np.sum(self.smoothing / 2 * norms * norms))

    def _sensitivities(self) -> Sensitivities:
        def by_radius(v: Array, step: float, w: Array) -> Array:
            return self._outward(v, self.radius * (1 + step * self.smoothing), w)

        return {"radius": by_radius}
