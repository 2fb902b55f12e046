"""Users' models, tasks, targets and losses as pairs of a problem and a loss."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Array, as_numpy
from ..images import as_image
from ..models.base import Model, assemble
from ..solvers.losses import Loss, SquaredError, as_loss
from ..solvers.problem import SaddlePoint
from ..solving import require_model, require_task
from ..tasks import Task

ImageLoss = Callable[[Array, Array], tuple[float, Array]]


class Sample(NamedTuple):
    """`build(parameters)` makes the problem with some parameters changed; `build({})` as it is."""

    build: Callable[[Mapping[str, Array]], SaddlePoint]
    loss: Loss
    task: Task | None = None


def checked_pairs(tasks: Any, targets: Any) -> tuple[list[Task], list[Array]]:
    """Lists of tasks and of float64 targets that fit them, from one pair or from sequences."""
    single = isinstance(tasks, Task) or not isinstance(tasks, Sequence)
    if targets is None:
        raise TypeError("target is missing")
    tasks, targets = ([tasks], [targets]) if single else (list(tasks), list(targets))
    if not tasks:
        raise ValueError("tasks is empty")
    if len(tasks) != len(targets):
        raise ValueError(f"got {len(tasks)} tasks, but {len(targets)} targets")
    images = []
    for k, (task, target) in enumerate(zip(tasks, targets, strict=True)):
        task = require_task("task" if single else f"tasks[{k}]", task)
        name = "target" if single else f"targets[{k}]"
        if (shape := as_numpy(name, target).shape) != task.shape:
            raise ValueError(f"{name} has shape {shape}, but its task has {task.shape}")
        images.append(as_image(name, target, task.channel_axis))
    return tasks, images


def image_loss(task: Task, target: Array, loss: ImageLoss | None) -> Loss:
    if loss is None:
        return SquaredError(task.to_pixels(target))
    if not callable(loss):
        raise TypeError(f"loss must be a function of (image, target), got {loss!r}")
    return Loss(functools.partial(_loss_of_pixels, loss, task, target), leading=target.size)


def _loss_of_pixels(loss: ImageLoss, task: Task, target: Array, pixels: Array) -> tuple[Any, Array]:
    returned = loss(task.to_image(pixels), target)
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError("loss must return (value, gradient in the image)")
    gradient = np.asarray(as_numpy("the gradient of loss", returned[1]), dtype=np.float64)
    if gradient.shape != task.shape:
        raise ValueError(f"loss returned a gradient of shape {gradient.shape}, not {task.shape}")
    return returned[0], task.to_pixels(gradient)


def make_samples(model: Any, tasks: Any, targets: Any, loss: Any) -> list[Sample]:
    """From `(model, tasks, targets)`, or from `(SaddlePoint, loss or target)`."""
    if isinstance(model, SaddlePoint):
        given = [each for each in (tasks, targets, loss) if each is not None]
        if len(given) != 1:
            raise TypeError("a SaddlePoint takes one loss: a target for x, or a function of (x, y)")
        checked = as_loss(given[0], model.K.shape[1])
        return [Sample(functools.partial(_changed_problem, model), checked)]
    shared: dict[Any, Any] = {}
    return [
        Sample(
            functools.partial(_model_problem, require_model(model), task, shared),
            image_loss(task, target, loss),
            task,
        )
        for task, target in zip(*checked_pairs(tasks, targets), strict=True)
    ]


def _changed_problem(problem: SaddlePoint, changes: Mapping[str, Array]) -> SaddlePoint:
    return problem.with_parameters(changes) if changes else problem


def _model_problem(
    model: Model, task: Task, regularizers: dict[Any, Any], changes: Mapping[str, Array]
) -> SaddlePoint:
    if changes:
        return model.replace(**changes).problem(task)
    if task.grid not in regularizers:  # samples of one size share their operator
        regularizers[task.grid] = model.regularizer(task.grid)
    terms = [task.data_term(channel) for channel in range(task.channels)]
    return assemble(regularizers[task.grid], terms, task.grid)
