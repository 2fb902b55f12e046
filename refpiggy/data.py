"""Seeded benchmark images."""

from typing import NamedTuple

import numpy as np

from ._arguments import Array, Shape, grid_shape, whole_number
from .memory import require_memory
from .tasks import Inpainting, Task


class Dataset(NamedTuple):
    """Tasks with their targets: `rp.learn(model, *dataset)`."""

    tasks: list[Task]
    targets: list[Array]


def _grid(size: int | Shape, count: int) -> Shape:
    shape = grid_shape("size", (size, size) if np.ndim(size) == 0 else size)
    require_memory(24.0 * whole_number("count", count) * shape[0] * shape[1], "The data set")
    return shape


def half_plane(size: int | Shape, angle: float, shift: float = 0.0) -> Array:
    """Exact pixel averages of the set ⟨(cos angle, sin angle), (i, j) − centre⟩ > shift."""
    rows, columns = _grid(size, 1)
    i, j = np.ogrid[:rows, :columns]
    down, across = np.cos(angle), np.sin(angle)
    distance = down * (i - (rows - 1) / 2) + across * (j - (columns - 1) / 2) - shift
    # The area cut off a unit square grows like a square over a corner, and linearly in between.
    narrow, wide = sorted((abs(down), abs(across)))
    depth = np.maximum((wide + narrow) / 2 - np.abs(distance), 0)
    corner = depth**2 / (2 * wide * max(narrow, 1e-300))
    smaller_part = np.where(depth < narrow, corner, (depth - narrow / 2) / wide)
    return np.where(distance > 0, 1 - smaller_part, smaller_part)


def edges(count: int = 64, size: int | Shape = 64, *, frame: int = 2, seed: int = 0) -> Dataset:
    """Straight edges to inpaint from a known frame.

    The normal is uniform on the circle, and the edge passes within ½ pixel of the centre.
    """
    shape = _grid(size, count)
    if 2 * whole_number("frame", frame) >= min(shape):
        raise ValueError(f"a frame of {frame} pixels leaves nothing to inpaint in size {size}")
    known = np.ones(shape, dtype=bool)
    known[frame:-frame, frame:-frame] = False
    draws = np.random.default_rng(seed).uniform((0, -0.5), (2 * np.pi, 0.5), (count, 2))
    targets = [half_plane(shape, angle, shift) for angle, shift in draws]
    return Dataset([Inpainting(target, known) for target in targets], targets)
