"""`learn`: projected descent on the mean loss, with selection by converged validation loss."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._arguments import Parameters, one_of, positive, whole_number
from ..gradients.methods import chosen_parameters
from ..gradients.result import mean_gradient
from ..gradients.samples import ImageLoss, checked_pairs
from ..models import Model
from ..solvers.outcome import NotConverged
from ..solving import DEFAULT_TOL, require_model
from .coordinates import Coordinates
from .optimizers import OPTIMIZERS, Optimizer
from .samples import LocalSamples

_VALIDATIONS = 4


@dataclass(eq=False, repr=False)
class Learned:
    """`model` is the one with the lowest converged validation `loss`, reached at `step`.

    `training_losses` come from warm-started, unconverged solves and tend to flatter.
    `validation_losses` maps steps to converged losses; NaN marks a solve that did not converge.
    `latest` and the optimizer's `memory` are where the run stands.
    """

    model: Model
    latest: Model
    loss: float = math.inf
    step: int = 0
    training_losses: list[float] = field(default_factory=list)
    validation_losses: dict[int, float] = field(default_factory=dict)
    memory: Parameters = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Learned {self.model!r}: validation loss {self.loss:.4g} at step {self.step}>"


def batch_of(step: int, count: int, batch_size: int, seed: int) -> list[int]:
    """The samples of step 1, 2, …: each epoch deals out a fresh shuffle."""
    epoch, position = divmod(step - 1, math.ceil(count / batch_size))
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return sorted(order[position * batch_size : (position + 1) * batch_size].tolist())


def _validate(run: Learned, step: int, samples: LocalSamples, tol: float) -> None:
    try:
        loss = float(np.mean(samples.converged_losses(run.latest, tol=tol)))
    except NotConverged:
        loss = math.nan
    run.validation_losses[step] = loss
    if loss < run.loss:
        run.model, run.loss, run.step = run.latest, loss, step


def learn(
    model: Model,
    tasks: Any,
    targets: Any,
    *,
    steps: int = 200,
    optimizer: Optimizer | str = "block-adam",
    parameters: Collection[str] | None = None,
    symmetry: str | None = None,
    batch_size: int | None = None,
    inner_iterations: int | None = 100,
    method: str = "piggyback",
    validation: tuple[Any, Any] | None = None,
    validate_every: int | None = None,
    tol: float = DEFAULT_TOL,
    loss: ImageLoss | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    callback: Callable[[Learned], object] | None = None,
) -> Learned:
    """Learn a model's `parameters` (default: all) so that its solutions approach the targets.

    Each step runs `inner_iterations` warm-started piggyback steps on a batch (default: all
    samples), moves by the optimizer, and projects onto the model's constraints and the `symmetry`.
    With `inner_iterations=None`, gradients are converged ones by `method`. The start, every
    `validate_every`-th step and the last are solved to `tol` on `validation`, a pair
    (tasks, targets) that defaults to the training data.

    `progress` shows a bar; by default only on a terminal. `callback(run)` follows each step.
    The result depends on `seed`, but not on `threads`.
    """
    coordinates = Coordinates(
        chosen_parameters(require_model(model), "parameters", parameters), symmetry
    )
    if not isinstance(optimizer, Optimizer):
        one_of("optimizer", optimizer, OPTIMIZERS)
        optimizer = OPTIMIZERS[optimizer]()
    training = held_out = LocalSamples(*checked_pairs(tasks, targets), loss, threads)
    if validation is not None:
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError("validation must be a pair (tasks, targets)")
        held_out = LocalSamples(*checked_pairs(*validation), loss, threads)
    whole_number("steps", steps)
    if inner_iterations is not None:
        whole_number("inner_iterations", inner_iterations)
    whole_number("seed", seed, minimum=0)
    positive("tol", tol)
    size = len(training) if batch_size is None else whole_number("batch_size", batch_size)
    interval = math.ceil(steps / _VALIDATIONS) if validate_every is None else validate_every
    whole_number("validate_every", interval)

    start = coordinates.project(model)
    run = Learned(start, start)
    with tqdm(
        total=steps, desc="learning", disable=None if progress is None else not progress
    ) as bar:
        _validate(run, 0, held_out, tol)
        for step in range(1, steps + 1):
            batch = batch_of(step, len(training), size, seed)
            parts = training.gradients(
                run.latest, batch, wrt=coordinates.names, iterations=inner_iterations, method=method
            )
            run.training_losses.append(float(np.mean([value for value, _ in parts])))
            slope = coordinates.tangent(run.latest, mean_gradient([grads for _, grads in parts]))
            changes = optimizer.changes(run.training_losses[-1], slope, run.memory, step, steps)
            run.latest = coordinates.move(run.latest, changes)
            if step % interval == 0 or step == steps:
                _validate(run, step, held_out, tol)
            bar.set_postfix(training=run.training_losses[-1], best=run.loss, refresh=False)
            bar.update()
            if callback:
                callback(run)
    if run.loss == math.inf:
        raise NotConverged(
            "no validation solve converged, so no model can be chosen; raise tol", run
        )
    return run
