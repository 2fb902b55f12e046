"""The value of a regularizer, such as TV(u): a saddle-point problem with the image fixed."""

from typing import Any

import numpy as np

from ._arguments import Array, positive
from .images import as_image, channels_first
from .models.base import Model, assemble
from .solvers.exact import is_affordable
from .solvers.problem import SaddlePoint
from .solving import solve
from .tasks import Inpainting

_LONG_STEP = 1e30


def regularizer_value(model: Model, image: Any, channel_axis: int | None, tol: float) -> float:
    channels = channels_first(as_image("image", image, channel_axis), channel_axis)
    return sum(_channel_value(model, channel, positive("tol", tol)) for channel in channels)


def _channel_value(model: Model, image: Array, tol: float) -> float:
    fixed = Inpainting(image, np.ones(image.shape, dtype=bool))
    problem = assemble(model.regularizer(fixed.grid), [fixed.data_term()], fixed.grid)
    if len(problem.g.sizes) == 1:  # no v, so one long prox step maximises over p
        force = problem.K @ image.ravel()
        step = _LONG_STEP / (np.abs(force).max(initial=0.0) or 1.0)
        return _dual_value(problem, force, problem.f_star.prox(step * force, step))
    if is_affordable(problem):
        solution = solve(problem, method="exact", tol=min(max(tol, 1e-7), 1e-6))
    else:
        solution = solve(problem, tol=tol)
    blocks = list(zip(problem.g.functions, problem.g.slices, strict=True))[1:]
    auxiliary = sum(function.value(solution.x[part]) for function, part in blocks)
    return auxiliary + _dual_value(problem, problem.K @ solution.x, solution.y)


def _dual_value(problem: SaddlePoint, force: Array, y: Array) -> float:
    y = problem.f_star.prox(y, 1e-30)  # rounding may leave y just outside its set
    return float(np.sum(force * y) - problem.f_star.value(y))
