"""Gauss-Newton steps on the squared error of points on the central path."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from .._arguments import Array, Parameters, positive
from ..gradients.samples import make_samples
from ..models import Model
from ..tasks import Inpainting, Task
from ..threads import map_samples, serial_blas
from .coordinates import Coordinates
from .optimizers import Optimizer, flattened, shaped_like

MOST_ENTRIES = 2000
_NUDGE = 1e-6
_RING = 2  # known pixels, across which the dual field falls to 0


@dataclass(frozen=True)
class GaussNewton(Optimizer):
    """Trust-region steps for the default loss on small grids, with few parameters.

    Samples are solved by an interior-point method that stops at `gap` times its first duality gap.
    That makes the loss smooth; lower `gap` from stage to stage, down to about 1e-7. `rate` is the
    longest step. With a `margin`, inpainting samples are solved only within that many pixels of
    where the target varies, which is many times faster on edges.
    """

    rate: float = 0.2
    gap: float = 1e-5
    margin: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-10 <= positive("gap", self.gap) <= 1e-2:
            raise ValueError(f"gap must lie between 1e-10 and 0.01, got {self.gap}")
        if self.margin is not None:
            positive("margin", self.margin)

    def changes(
        self, loss: float, grads: Parameters, memory: Parameters, step: int, steps: int
    ) -> Parameters:
        """`memory["trial curvature"]` must hold JᵀJ at the present point."""
        gradient, curvature = flattened(grads), memory.pop("trial curvature")
        # `offset` leads from the best point so far to the present one.
        offset, reach = memory.get("offset", 0 * gradient), self.rate / 4
        if memory:
            expected = -offset @ (memory["gradient"] + memory["curvature"] @ offset / 2)
            gained, reach = memory["loss"] - loss, float(memory["reach"])
            if gained < 0.2 * expected:
                reach = float(np.linalg.norm(offset)) / (2 if gained > -expected else 3)
            elif gained > 0.6 * expected:
                reach = min(self.rate, 2 * reach)
        if not memory or loss < memory["loss"]:
            memory.update(loss=np.asarray(loss), gradient=gradient, curvature=curvature)
            offset = 0 * gradient
        move = _trusted_step(memory["gradient"], memory["curvature"], reach)
        memory.update(offset=move, reach=np.asarray(reach))
        # The last step is not tried, so it returns to the best point.
        return shaped_like(grads, move - offset if step < steps else -offset)


def _trusted_step(gradient: Array, curvature: Array, reach: float) -> Array:
    """The least damped Levenberg-Marquardt step that is no longer than `reach`."""
    values, axes = np.linalg.eigh(curvature)
    if not (values[-1] > 0 and reach > 0):
        return 0 * gradient
    most = float(np.linalg.norm(gradient)) / reach + 1e-9 * values[-1]
    dampings = np.geomspace(1e-9 * values[-1], 1.01 * most, 400)[:, None]
    moves = -(gradient @ axes) / (np.maximum(values, 0) + dampings)
    return axes @ moves[np.argmax(np.linalg.norm(moves, axis=1) <= reach)]


def free_directions(coordinates: Coordinates, model: Model) -> tuple[Array, list[Model]]:
    """Orthonormal rows that span what the constraints allow, and the model nudged along each."""
    like = {name: model.parameters[name] for name in coordinates.names}

    def nudged(direction: Array) -> Model:
        return coordinates.move(model, shaped_like(like, _NUDGE * direction))

    units = np.eye(len(flattened(like)))
    allowed = np.array([flattened(coordinates.between(model, nudged(unit))) for unit in units])
    with serial_blas:
        _, sizes, rows = np.linalg.svd(allowed / _NUDGE)
    directions = rows[: max(1, np.count_nonzero(sizes > 0.1))]
    return directions, [nudged(direction) for direction in directions]


def _narrowed(task: Task, target: Array, margin: float | None) -> tuple[Task, Any]:
    """The task with pixels beyond the margin known, and the pixels whose neighbours matter."""
    if margin is None:
        return task, None
    assert isinstance(task, Inpainting)
    planes = task.to_pixels(target).reshape(-1, *task.grid)
    flat = (ndimage.morphological_gradient(planes, (1, 3, 3)) == 0).all(axis=0)
    if flat.all():
        return task, None
    distance = ndimage.distance_transform_edt(flat)
    far = task.to_image(np.broadcast_to(distance > margin, planes.shape))
    given = task.to_image(task.masks)
    image = np.where(given, task.image, target)
    narrow = Inpainting(image, np.logical_or(given, far), channel_axis=task.channel_axis)
    return narrow, np.tile((distance <= margin + _RING).ravel(), len(planes))


def least_squares_terms(
    model: Model,
    tasks: Sequence[Task],
    targets: Sequence[Array],
    threads: int | None,
    nudged: Sequence[Model],
    gap: float,
    margin: float | None = None,
) -> list[tuple[float, Parameters]]:
    """Each sample's loss, with its "gradient" and "curvature" along the free directions."""
    from ..solvers.newton.central import central_point

    tasks, nears = zip(*map(_narrowed, tasks, targets, itertools.repeat(margin)), strict=True)
    samples = [make_samples(each, tasks, targets, None) for each in (model, *nudged)]

    def terms(k: int, _: int) -> tuple[float, Parameters]:
        target = tasks[k].to_pixels(targets[k])
        problems = (each[k].build({}) for each in samples)
        pixels, changes = central_point(next(problems), problems, gap, len(target), nears[k])
        error, slopes = pixels - target, changes / _NUDGE
        with serial_blas:
            parts = {"gradient": slopes @ error, "curvature": slopes @ slopes.T}
        return float(np.mean(error**2)) / 2, {name: a / len(error) for name, a in parts.items()}

    return map_samples(terms, range(len(tasks)), threads)
