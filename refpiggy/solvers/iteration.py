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
    """The arrays and calls of a step, restricted to some lines of the problem, or to all.

    `kept` is x̄ if x is shorter than y. Otherwise it is σ (1 + ω) K x, and K x̄ comes from that.
    """

    x: Array
    y: Array
    kept: Array
    keeps_x_bar: bool
    omega: float
    relaxation: float
    subtract_loss_gradient: Action
    subtract_KTy: Action
    prox_g: Action
    apply_K: Action
    add_loss_gradient: Action
    prox_f_star: Action


def step(strip: Strip) -> None:
    x, y, kept, keeps_x_bar, omega, relaxation = strip[:6]
    before = (x.copy(), y.copy()) if relaxation != 1 else None
    if keeps_x_bar:
        kept[...] = x

    strip.subtract_loss_gradient()  # first, because ∇ℓ must see x and not x̃
    strip.subtract_KTy()
    strip.prox_g()
    if before:
        overshoot(x, before[0], relaxation)

    if keeps_x_bar:
        kept -= x
        kept *= -omega
        kept += x
        strip.apply_K()  # y += σ K x̄
    else:
        kept *= omega / (1 + omega)
        y -= kept
        strip.apply_K()  # kept = σ (1 + ω) K x⁺
        y += kept
    strip.add_loss_gradient()
    strip.prox_f_star()
    if before:
        overshoot(y, before[1], relaxation)
