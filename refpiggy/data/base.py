"""What all data sets share."""

from typing import NamedTuple

import numpy as np

from .._arguments import Array, Shape, grid_shape, whole_number
from ..memory import require_memory
from ..tasks import Task

_BYTES_PER_IMAGE = 500
_SCRATCH_IMAGES = 4


class Dataset(NamedTuple):
    """Tasks with their targets: `rp.learn(model, *dataset)`."""

    tasks: list[Task]
    targets: list[Array]


def checked_size(size: int | Shape, count: int = 1) -> Shape:
    """The shape of one image, once `count` of them are known to fit in memory."""
    side = whole_number("size", size) if np.ndim(size) == 0 else None
    shape = grid_shape("size", size if side is None else (side, side))
    each = 24.0 * shape[0] * shape[1] + _BYTES_PER_IMAGE
    require_memory((whole_number("count", count) + _SCRATCH_IMAGES) * each, "The data set")
    return shape


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has its own stream, so one seed can serve both images and their noise."""
    return np.random.default_rng([whole_number("seed", seed, minimum=0), *purpose.encode()])
