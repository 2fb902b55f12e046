"""From a saddle point and its adjoint state to the gradient in each parameter."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .._arguments import Array, Parameters
from ..operators.base import add_gradients
from .losses import Loss
from .problem import SaddlePoint, State
from .steps import Steps


class Linearization(NamedTuple):
    """A point with subgradients there, s ∈ ∂g(x) and t ∈ ∂f*(y), and the loss's gradients.

    The prox maps are differentiated at x + τs and y + σt, which is right for any steps.
    """

    x: Array
    y: Array
    s: Array
    t: Array
    loss_by_x: Array
    loss_by_y: Array | None


def linearize(problem: SaddlePoint, state: State, steps: Steps, loss: Loss) -> Linearization:
    """One prox step on each side gives exact subgradient pairs next to the state."""
    tau, sigma = steps.by_entry(problem)
    x_tilde = state.x - tau * problem.apply_transpose(state.y[None])[0]
    x = problem.g.prox(x_tilde, steps.tau)
    y_tilde = state.y + sigma * problem.apply(x[None])[0]
    y = problem.f_star.prox(y_tilde, steps.sigma)
    return Linearization(x, y, (x_tilde - x) / tau, (y_tilde - y) / sigma, *loss(x, y)[1:])


def parameter_gradients(
    problem: SaddlePoint, state: State, steps: Steps, loss: Loss, wanted: Collection[str]
) -> tuple[float, Parameters]:
    """The loss and its gradient: Y xᵀ + y Xᵀ for K, and ⟨X, ∂θ∇g⟩ − ⟨Y, ∂θ∇f*⟩ for the functions.

    The last two are taken through the prox maps, as −⟨X̃, ∂θ prox⟩/τ and ⟨Ỹ, ∂θ prox⟩/σ, a form
    that holds for constraints too.
    """
    assert state.X is not None
    assert state.Y is not None
    value, by_x, by_y = loss(state.x, state.y)
    primal, dual = (state.x, state.X), (state.y, state.Y)  # stacked only briefly, to save memory
    parts = []
    if problem.K.parameters.keys() & wanted:
        parts.append(problem.K.pullback(np.stack(dual[::-1]), np.stack(primal)))
    sides = (
        (problem.g, primal, problem.apply_transpose, dual, -steps.tau, by_x),
        (problem.f_star, dual, problem.apply, primal, steps.sigma, by_y),
    )
    for functions, own, coupling, other, signed_steps, drive in sides:
        if not functions.parameters.keys() & wanted:
            continue
        pushed: Array = coupling(np.stack(other))
        if drive is not None:
            pushed[1, : len(drive)] += drive
        for function, part, step in zip(
            functions.functions, functions.slices, signed_steps, strict=True
        ):
            if function.parameters:
                point, cotangent = pushed[:, part]
                point *= step
                point += own[0][part]
                cotangent += own[1][part] / step
                parts.append(function.prox_pullback(point, abs(step), cotangent))
    total = add_gradients(parts)
    return value, {name: np.asarray(total[name]) for name in wanted}
