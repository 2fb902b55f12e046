"""The piggyback iteration.

    x̃ = x − τ Kᵀy               X̃ = X − τ (KᵀY + ∇ₓℓ(x, y))
    x⁺ = prox_τg(x̃)             X⁺ = ∇prox_τg(x̃) X̃
    x̄ = x⁺ + ω (x⁺ − x)         X̄ = X⁺ + ω (X⁺ − X)
    ỹ = y + σ K x̄               Ỹ = Y + σ (K X̄ + ∇ᵧℓ(x, y))
    y⁺ = prox_σf*(ỹ)            Y⁺ = ∇prox_σf*(ỹ) Ỹ

Both columns run at once: each array stacks a variable on its adjoint, and all updates are in place.
With a relaxation ρ ≠ 1, every variable moves ρ times as far, and ω = 2/ρ − 1 keeps x̄ the same.
"""

from typing import NamedTuple

from .._arguments import Array
from ..operators.program import Action
from .statistics import overshoot


class Strip(NamedTuple):
    """The arrays and calls of a step, restricted to some lines of the problem, or to all."""

    x: Array
    y: Array
    Kx: Array  # holds σ (1 + ω) K x, which spares a copy of x for x̄
    lag: float  # ω / (1 + ω)
    relaxation: float
    subtract_loss_gradient: Action
    subtract_KTy: Action
    prox_g: Action
    update_Kx: Action
    add_loss_gradient: Action
    prox_f_star: Action


def step(strip: Strip) -> None:
    x, y, Kx = strip.x, strip.y, strip.Kx
    before = (x.copy(), y.copy()) if strip.relaxation != 1 else None
    strip.subtract_loss_gradient()  # first, because ∇ℓ must see x and not x̃
    strip.subtract_KTy()
    strip.prox_g()
    if before:
        overshoot(x, before[0], strip.relaxation)
    Kx *= strip.lag
    y -= Kx
    strip.update_Kx()
    y += Kx
    strip.add_loss_gradient()
    strip.prox_f_star()
    if before:
        overshoot(y, before[1], strip.relaxation)
