"""One step of projected descent on the mean loss."""

import math

import numpy as np

from ..gradients.result import mean_gradient
from ..solvers.outcome import NotConverged
from ..threads import serial_blas
from .gauss_newton import GaussNewton, free_directions
from .optimizers import shaped_like
from .samples import Samples
from .stages import Plan
from .trials import Trial


def batch_of(step: int, count: int, batch_size: int, seed: int) -> list[int]:
    """The samples of step 1, 2, …: each epoch deals out a fresh shuffle."""
    epoch, position = divmod(step - 1, math.ceil(count / batch_size))
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return sorted(order[position * batch_size : (position + 1) * batch_size].tolist())


def descend(trial: Trial, plan: Plan, samples: Samples, seed: int) -> None:
    """Move `trial.latest`. Raises `NotConverged` if a solve fails or the parameters diverge."""
    step, count = len(trial.training_losses) + 1, len(plan.data[0])
    coordinates = plan.coordinates(trial.latest)
    model, directions = plan.in_training(trial.latest), None
    options = {**plan.gradient_options, "wrt": coordinates.names}
    if isinstance(plan.optimizer, GaussNewton):
        directions, nudged = free_directions(coordinates, model)
        options = {"nudged": nudged, "gap": plan.optimizer.gap, "margin": plan.optimizer.margin}
    parts = samples.gradients(batch_of(step, count, plan.batch_size or count, seed), model, options)
    loss = float(np.mean([value for value, _ in parts]))
    try:
        with np.errstate(over="raise", invalid="raise"), serial_blas:
            mean = mean_gradient([grads for _, grads in parts])
            if directions is None:
                slope = coordinates.tangent(trial.latest, mean)
            else:
                like = {name: model.parameters[name] for name in coordinates.names}
                slope = shaped_like(like, mean["gradient"] @ directions)
                trial.memory["trial curvature"] = directions.T @ mean["curvature"] @ directions
            changes = plan.optimizer.changes(loss, slope, trial.memory, step, plan.steps)
            trial.latest = coordinates.move(trial.latest, changes)
    except (FloatingPointError, ValueError) as error:  # a model refuses parameters out of range
        raise NotConverged(f"the parameters diverged ({error}); lower the rate") from None
    trial.training_losses.append(loss)
