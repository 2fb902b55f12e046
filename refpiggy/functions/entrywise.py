"""Convex functions that are sums over the entries of a vector."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import kl_div

from .._arguments import Array, as_numpy, assign, finite_array, non_negative
from . import kernels
from .base import KernelCall, KernelFunction

Sensitivities = Mapping[str, Callable[[Array, float, Array], Array]]


def _unless_zero(data: Array) -> Array | None:
    return data if data.any() else None


@dataclass(frozen=True, eq=False)
class Quadratic(KernelFunction):
    """weight/2 · ‖x − center‖². Weight 0 gives the zero function."""

    center: Any = 0.0
    weight: float = 1.0

    def __post_init__(self) -> None:
        center, weight = finite_array("center", self.center), non_negative("weight", self.weight)
        assign(self, center=center, weight=weight)

    @property
    def modulus(self) -> float:
        return self.weight

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        return (_unless_zero(self.center),)

    def kernel_call(self, step: float) -> KernelCall | None:
        return (kernels.quadratic, (step * self.weight,)) if self.weight else None

    def value(self, x: Array) -> float:
        return self.weight / 2 * float(np.sum((np.ravel(x) - self.center.ravel()) ** 2))

    def _sensitivities(self) -> Sensitivities:
        center, weight = self.center.ravel(), self.weight
        return {
            "center": lambda v, step, w: w * (step * weight / (1 + step * weight)),
            "weight": lambda v, step, w: w * (center - v) * (step / (1 + step * weight) ** 2),
        }


@dataclass(frozen=True, eq=False)
class Box(KernelFunction):
    """⟨linear, x⟩ + smoothing/2 · ‖x‖² where lower ≤ x ≤ upper, and +∞ elsewhere.

    Bounds may be infinite. Equal bounds fix an entry.
    """

    lower: Any = -np.inf
    upper: Any = np.inf
    linear: Any = 0.0
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        lower, upper = (np.array(as_numpy(n, getattr(self, n)), float) for n in ("lower", "upper"))
        if lower.ndim and upper.ndim and lower.size != upper.size:
            raise ValueError(f"lower has {lower.size} entries, but upper has {upper.size}")
        low, high = lower.ravel(), upper.ravel()
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise ValueError("lower and upper must enclose some number in every entry")
        assign(self, lower=lower, upper=upper, linear=finite_array("linear", self.linear))
        assign(self, smoothing=non_negative("smoothing", self.smoothing))

    @property
    def modulus(self) -> float:
        return self.smoothing

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        return self.lower, self.upper, _unless_zero(self.linear)

    def kernel_call(self, step: float) -> KernelCall:
        return kernels.box, (step, 1 / (1 + step * self.smoothing))

    def value(self, x: Array) -> float:
        x = np.ravel(x)
        if ((x < self.lower.ravel()) | (x > self.upper.ravel())).any():
            return np.inf
        return float(np.sum(x * (self.linear.ravel() + self.smoothing / 2 * x)))

    def _sensitivities(self) -> Sensitivities:
        def free(v: Array, step: float) -> Array:
            return (v - step * self.linear.ravel()) / (1 + step * self.smoothing)

        return {
            "lower": lambda v, step, w: w * (free(v, step) < self.lower.ravel()),
            "upper": lambda v, step, w: w * (free(v, step) > self.upper.ravel()),
            "linear": lambda v, step, w: -step * self.prox_jacobian(v, step, w),
        }


@dataclass(frozen=True, eq=False)
class L1(KernelFunction):
    """‖x − center‖₁"""

    center: Any = 0.0

    def __post_init__(self) -> None:
        assign(self, center=finite_array("center", self.center))

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        return (self.center,)

    def kernel_call(self, step: float) -> KernelCall:
        return kernels.absolute, (step,)

    def value(self, x: Array) -> float:
        return float(np.abs(np.ravel(x) - self.center.ravel()).sum())

    def _sensitivities(self) -> Sensitivities:
        return {"center": lambda v, step, w: w - self.prox_jacobian(v, step, w)}


@dataclass(frozen=True, eq=False)
class Poisson(KernelFunction):
    """Σ x − counts + counts · log(counts / x) for x ≥ 0: the Kullback–Leibler divergence."""

    counts: Any

    def __post_init__(self) -> None:
        assign(self, counts=finite_array("counts", self.counts))
        if (self.counts < 0).any():
            raise ValueError(f"counts must not be negative, got {self.counts.min():g}")

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        return (self.counts,)

    def kernel_call(self, step: float) -> KernelCall:
        return kernels.poisson, (step,)

    def value(self, x: Array) -> float:
        return float(kl_div(self.counts.ravel(), np.ravel(x)).sum())


@dataclass(frozen=True, eq=False)
class SmoothAbsConjugate(KernelFunction):
    """Σ φ*(y), the conjugate of the absolute value smoothed by a cubic within ±smoothing.

    φ*(s) = smoothing · (|s| − 1 + ⅔ (1 − |s|)^1.5) on [−1, 1]; its modulus is smoothing / 2.
    """

    smoothing: float = 0.0

    def __post_init__(self) -> None:
        assign(self, smoothing=non_negative("smoothing", self.smoothing))

    @property
    def modulus(self) -> float:
        return self.smoothing / 2

    @property
    def entry_data(self) -> tuple[Array | None, ...]:
        return () if self.smoothing else (np.array(-1.0), np.array(1.0), None)

    def kernel_call(self, step: float) -> KernelCall:
        if not self.smoothing:
            return kernels.box, (step, 1.0)
        return kernels.smooth_abs_conjugate, (step * self.smoothing,)

    def value(self, x: Array) -> float:
        room = 1 - np.abs(x)
        if (room < 0).any():
            return np.inf
        return self.smoothing * float(np.sum(2 / 3 * room**1.5 - room))
