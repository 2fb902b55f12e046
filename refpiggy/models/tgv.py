"""Second-order total generalized variation, discretized by interpolation filters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._arguments import Parameters, Shape, assign, non_negative
from ..functions import GroupNorm, Quadratic
from ..operators import Block, Operator, differences, embed, interpolation, symmetrized_differences
from ..operators.builders import GRADIENT_COMPONENTS, HESSIAN_COMPONENTS, checked_filters
from . import filters
from .base import Model, Regularizer

_CENTRE = np.pad(np.ones((1, 1, 1)), ((0, 0), (1, 1), (1, 1)))
_STANDARD_K = {"k11": _CENTRE, "k22": _CENTRE, "k12": np.array([[[0.0, 0], [0, 1]]])}
_CONDAT_K = {**_STANDARD_K, "k12": np.full((1, 2, 2), 0.25)}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TGV(Model):
    """min {alpha0 ‖vK‖_Z + alpha1 ‖vL‖_Z : E (Du − LᵀvL) = KᵀvK}

    L is made of `xi` and `eta` as in `TV`. K is made of `k11` and `k22` (n, 2ν+1, 2ν+1) and `k12`
    (n, 2ν, 2ν). `smoothing` ε adds ε/2 (‖vK‖² + ‖vL‖² − ‖p‖²). Affine images cost nothing.
    """

    xi: Any
    eta: Any
    k11: Any
    k22: Any
    k12: Any
    alpha1: float = 0.075
    alpha0: float = 0.15
    smoothing: float = 0.0

    PARAMETERS = ("xi", "eta", "k11", "k22", "k12", "alpha1", "alpha0")
    WEIGHTS = ("alpha1", "alpha0")
    SYMMETRIES = filters.SYMMETRIES

    def __post_init__(self) -> None:
        assign(self, **checked_filters(self._L_filters, GRADIENT_COMPONENTS))
        assign(self, **checked_filters(self._K_filters, HESSIAN_COMPONENTS))
        for name in ("alpha1", "alpha0", "smoothing"):
            assign(self, **{name: non_negative(name, getattr(self, name))})

    @classmethod
    def standard(
        cls, alpha1: float = 0.075, alpha0: float = 0.15, *, smoothing: float = 0.0
    ) -> Self:
        """Forward differences for L, and single taps for K."""
        taps = {**filters.FORWARD, **_STANDARD_K}
        return cls(**taps, alpha1=alpha1, alpha0=alpha0, smoothing=smoothing)

    @classmethod
    def condat(cls, alpha1: float = 0.075, alpha0: float = 0.15, *, smoothing: float = 0.0) -> Self:
        """Condat's filters for L, and the mixed derivative averaged onto the pixels."""
        return cls(**filters.CONDAT, **_CONDAT_K, alpha1=alpha1, alpha0=alpha0, smoothing=smoothing)

    @classmethod
    def random(
        cls,
        count_K: int = 4,
        count_L: int = 4,
        radius: int = 1,
        *,
        alpha1: float = 0.075,
        alpha0: float = 0.15,
        smoothing: float = 0.0,
        seed: int = 0,
    ) -> Self:
        """Consistent filters to start learning from."""
        rng = np.random.default_rng(seed)
        L = filters.random_filters(("xi", "eta"), GRADIENT_COMPONENTS, count_L, radius, rng)
        K = filters.random_filters(tuple(_STANDARD_K), HESSIAN_COMPONENTS, count_K, radius, rng)
        return cls(**L, **K, alpha1=alpha1, alpha0=alpha0, smoothing=smoothing)

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        return cls.random(1, 2, alpha1=0.06, alpha0=0.09, smoothing=smoothing, seed=seed)

    def grown(self, count: int, seed: int = 0) -> Self:
        rng = np.random.default_rng(seed)
        return self.replace(
            **filters.grown(self._L_filters, GRADIENT_COMPONENTS, count, rng),
            **filters.grown(self._K_filters, HESSIAN_COMPONENTS, count, rng),
        )

    def widened(self, rings: int) -> Self:
        return self.replace(**filters.widened({**self._L_filters, **self._K_filters}, rings))

    @property
    def _L_filters(self) -> Parameters:
        return {"xi": self.xi, "eta": self.eta}

    @property
    def _K_filters(self) -> Parameters:
        return {"k11": self.k11, "k22": self.k22, "k12": self.k12}

    def factors(self, shape: Shape) -> dict[str, Operator]:
        """The four operators, under the keys "D", "E", "K" and "L"."""
        return {
            "D": differences(shape),
            "E": symmetrized_differences(shape),
            "K": interpolation(self._K_filters, HESSIAN_COMPONENTS, shape),
            "L": interpolation(self._L_filters, GRADIENT_COMPONENTS, shape),
        }

    def regularizer(self, shape: Shape) -> Regularizer:
        """Its operator is [ED, −Kᵀ, −ELᵀ] on (u, vK, vL)."""
        D, E, K, L = self.factors(shape).values()
        domain = D.domain + K.codomain + L.codomain
        operator = embed(E @ Block([[D, -L.T]]), domain, [0, 2]) - embed(K.T, domain, [1])
        norms = [
            GroupNorm(self.alpha0, 3, self.smoothing).named(weight="alpha0"),
            GroupNorm(self.alpha1, 2, self.smoothing).named(weight="alpha1"),
        ]
        scale = min(self.alpha0, 2 * self.alpha1) / 2
        return Regularizer(operator, norms, [Quadratic(weight=self.smoothing)], scale)

    def constrained(self, symmetry: str | None = None) -> Parameters:
        return {
            **super().constrained(symmetry),
            **filters.consistent(self._L_filters, symmetry),
            **filters.consistent(self._K_filters, symmetry),
        }
