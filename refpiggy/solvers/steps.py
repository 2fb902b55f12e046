"""Step sizes: one for each block of x and of y, safe by construction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import Array, assign, finite_array, positive
from .problem import SaddlePoint

# A guaranteed rate below this is slower than what balanced steps do in practice.
_USEFUL_RATE = 0.06
_SAFETY = 0.995


@dataclass(frozen=True, eq=False)
class Steps:
    """τ and σ, each one number or one for each block of g and f*, and the extrapolation ω."""

    tau: Any
    sigma: Any
    omega: float = 1.0

    def __post_init__(self) -> None:
        for name in ("tau", "sigma"):
            values = finite_array(name, np.atleast_1d(getattr(self, name)), ndim=1)
            positive(name, values.min())
            assign(self, **{name: values})
        if positive("omega", self.omega) > 1:
            raise ValueError(f"omega must lie in (0, 1], got {self.omega}")

    def by_block(self, problem: SaddlePoint) -> "Steps":
        counts = len(problem.g.sizes), len(problem.f_star.sizes)
        if len(self.tau) not in (1, counts[0]) or len(self.sigma) not in (1, counts[1]):
            raise ValueError(f"steps must hold 1 or {counts[0]} taus, and 1 or {counts[1]} sigmas")
        if (len(self.tau), len(self.sigma)) == counts:
            return self
        return Steps(np.resize(self.tau, counts[0]), np.resize(self.sigma, counts[1]), self.omega)

    def by_entry(self, problem: SaddlePoint) -> tuple[Array, Array]:
        """τ for each entry of x and σ for each entry of y."""
        steps = self.by_block(problem)
        return np.repeat(steps.tau, problem.g.sizes), np.repeat(steps.sigma, problem.f_star.sizes)


def block_sizes(problem: SaddlePoint) -> Array:
    return np.array([*problem.g.sizes, *problem.f_star.sizes], dtype=np.float64)


def initial_scales(problem: SaddlePoint) -> Array:
    """The distance that each block of x, then of y, is expected to travel."""
    per_entry = 1.0 if problem.scales is None else problem.scales
    return per_entry * np.sqrt(np.maximum(block_sizes(problem), 1))


def balanced_steps(problem: SaddlePoint, scales: Array) -> Steps:
    """Steps that minimise Σ scale² / step, the constant in the convergence bound.

    With B the block norms, τ_j = d_j / Σ_i B_ij e_i and σ_i = e_i / Σ_j B_ij d_j give
    ‖Σ^½ K T^½‖ ≤ 1 for any positive scales (d, e), by Schur's test.
    """
    norms = problem.block_norms
    norms = np.maximum(norms, 1e-12 * norms.max() or 1.0)  # an uncoupled block gets a long step
    primal, dual = np.split(scales / scales.max(), [norms.shape[1]])
    return Steps(_SAFETY * primal / (dual @ norms), _SAFETY * dual / (norms @ primal))


def linear_rate_steps(problem: SaddlePoint) -> Steps | None:
    """τ = μ/2γ, σ = μ/2δ and ω = 1/(1 + μ), if every block has a modulus γ or δ."""
    gamma, delta = (
        np.array([function.modulus for function in side.functions])
        for side in (problem.g, problem.f_star)
    )
    if min(gamma.min(), delta.min()) == 0 or not problem.block_norms.any():
        return None
    mu = 2 / np.linalg.norm(problem.block_norms / np.sqrt(delta)[:, None] / np.sqrt(gamma), 2)
    return Steps(mu / (2 * gamma), mu / (2 * delta), float(1 / (1 + mu)))


def choose_steps(problem: SaddlePoint, scales: Array | None = None) -> Steps:
    """The steps of the published iteration, for tuned `scales` or else the problem's own."""
    steps = linear_rate_steps(problem)
    if steps is not None:
        is_only_guide = scales is None and problem.scales is None
        if is_only_guide or 1 / steps.omega - 1 >= _USEFUL_RATE:
            return steps
    return balanced_steps(problem, initial_scales(problem) if scales is None else scales)
