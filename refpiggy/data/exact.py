"""Benchmarks whose continuous solutions are known: straight edges and disks."""

from typing import Any

import numpy as np

from .._arguments import Array, Shape, finite_array, non_negative, positive, whole_number
from ..tasks import Denoising, Inpainting
from .base import Dataset, checked_size, generator

# A disk that comes much closer to the border no longer has a solution of two levels.
_LARGEST_RADIUS = 1 / 3
_SMALLEST_SIZE = 8


def half_plane(size: int | Shape, angle: float, shift: float = 0.0) -> Array:
    """Exact pixel averages of the set ⟨(cos angle, sin angle), (i, j) − centre⟩ > shift."""
    rows, columns = checked_size(size)
    i, j = np.ogrid[:rows, :columns]
    down, across = np.cos(angle), np.sin(angle)
    distance = down * (i - (rows - 1) / 2) + across * (j - (columns - 1) / 2) - shift
    # The area cut off a unit square grows like a square over a corner, and linearly in between.
    narrow, wide = sorted((abs(down), abs(across)))
    depth = np.maximum((wide + narrow) / 2 - np.abs(distance), 0)
    corner = depth**2 / (2 * wide * max(narrow, 1e-300))
    smaller_part = np.where(depth < narrow, corner, (depth - narrow / 2) / wide)
    return np.where(distance > 0, 1 - smaller_part, smaller_part)


def edges(
    count: int = 64,
    size: int | Shape = 64,
    *,
    frame: int = 2,
    stratified: bool = False,
    seed: int = 0,
) -> Dataset:
    """Straight edges to inpaint from a known frame.

    The normal is uniform on the circle, and the edge passes within ½ pixel of the centre.
    `stratified` spreads the normals evenly, also up to quarter turns, so that few edges will do.
    """
    shape = checked_size(size, count)
    if 2 * whole_number("frame", frame) >= min(shape):
        raise ValueError(f"a frame of {frame} pixels leaves nothing to inpaint in size {size}")
    known = np.ones(shape, dtype=bool)
    known[frame:-frame, frame:-frame] = False
    rng = np.random.default_rng(whole_number("seed", seed, minimum=0))
    draws = rng.uniform((0, -0.5), (2 * np.pi, 0.5), (count, 2))
    if stratified:
        k = np.arange(count)
        draws[:, 0] = (2 * np.pi * k + draws[:, 0]) / (4 * count) + np.pi / 2 * (k % 4)
    targets = [half_plane(shape, angle, shift) for angle, shift in draws]
    return Dataset([Inpainting(target, known) for target in targets], targets)


def disk(size: int | Shape, radius: float, centre: Any = None) -> Array:
    """Exact pixel averages of a disk. `centre` is (row, column), by default the image's middle."""
    shape, radius = checked_size(size), positive("radius", radius)
    centre = finite_array("centre", (np.array(shape) - 1) / 2 if centre is None else centre)
    if centre.shape != (2,):
        raise ValueError(f"centre must be (row, column), but has shape {centre.shape}")
    i, j = np.ogrid[: shape[0] + 1, : shape[1] + 1]
    down, across = i - 0.5 - centre[0], j - 0.5 - centre[1]
    averages = np.diff(np.diff(_area_up_to(down, across, radius), axis=0), axis=1)
    # Differences of large areas leave rounding errors where the answer is plainly 0 or 1.
    a, b = np.abs(down[1:] - 0.5), np.abs(across[:, 1:] - 0.5)
    averages[np.hypot(a + 0.5, b + 0.5) <= radius] = 1
    averages[np.hypot(np.maximum(a - 0.5, 0), np.maximum(b - 0.5, 0)) >= radius] = 0
    return np.clip(averages, 0, 1)


def _area_up_to(x: Array, y: Array, radius: float) -> Array:
    """The signed area of the disk within the rectangle from its centre to (x, y)."""

    def height(t: Array) -> Array:
        return np.sqrt((radius - t) * (radius + t))

    def under_arc(t: Array) -> Array:
        return (t * height(t) + radius**2 * np.arctan2(t, height(t))) / 2

    a, b = np.minimum(np.abs(x), radius), np.minimum(np.abs(y), radius)
    straight = np.minimum(a, height(b))
    return np.sign(x) * np.sign(y) * (straight * b + under_arc(a) - under_arc(straight))


def disk_solution(size: int | Shape, radius: float, centre: Any = None, *, weight: float) -> Array:
    """Pixel averages of the continuous TV denoising of a disk that is well inside the image.

    Its levels are 1 − 2·weight/r inside and 2πr·weight/(A − πr²) outside, for an image of area A.
    """
    inside, weight = disk(size, radius, centre), non_negative("weight", weight)
    area = np.pi * radius**2
    if not np.isclose(inside.sum(), area, rtol=1e-9, atol=0):
        raise ValueError(f"a disk of radius {radius:g} at this centre leaves the image")
    # Beyond the weight at which the two levels meet, the solution is the mean.
    mean = area / inside.size
    high = max(1 - 2 * weight / radius, mean)
    low = min(2 * np.pi * radius * weight / (inside.size - area), mean)
    return low + (high - low) * inside


def disks(
    count: int = 16,
    size: int = 64,
    *,
    weight: float = 1.0,
    radii: tuple[float, float] = (0.15, 0.3),
    seed: int = 0,
) -> Dataset:
    """Disks to denoise with TV of this `weight`; the targets are the continuous solutions.

    The radius is uniform between `radii` times `size`, and the centre lies within ½ pixel of the
    middle.
    """
    shape = checked_size(whole_number("size", size, _SMALLEST_SIZE), count)
    limits = finite_array("radii", radii)
    if limits.shape != (2,) or not 0 < limits[0] <= limits[1] <= _LARGEST_RADIUS:
        raise ValueError(f"radii must be (low, high) with 0 < low ≤ high ≤ 1/3, got {radii!r}")
    rng, dataset = generator(seed, "disks"), Dataset([], [])
    for _ in range(count):
        radius, centre = size * rng.uniform(*limits), (size - 1) / 2 + rng.uniform(-0.5, 0.5, 2)
        dataset.tasks.append(Denoising(disk(shape, radius, centre)))
        dataset.targets.append(disk_solution(shape, radius, centre, weight=weight))
    return dataset
