"""Random shapes painted over one another."""

from collections.abc import Callable

import numpy as np

from .._arguments import Array, Shape
from .base import checked_size, generator

# From positions relative to a shape's centre and its size, to the distance inside its outline.
Outline = Callable[[np.random.Generator, Array, Array, float], Array]
Fill = Callable[[np.random.Generator, Shape], Array]


def piecewise_affine(count: int = 16, size: int | Shape = 64, *, seed: int = 0) -> list[Array]:
    """Overlapping polygons, each filled with its own affine ramp: what TGV is made for."""
    shape, rng = checked_size(size, count), generator(seed, "piecewise affine")
    return [_painting(rng, shape, _polygon, _ramp) for _ in range(count)]


def cartoons(count: int = 16, size: int | Shape = 64, *, seed: int = 0) -> list[Array]:
    """Overlapping flat shapes with smoothly curved outlines: what shearlets are made for."""
    shape, rng = checked_size(size, count), generator(seed, "cartoons")
    return [_painting(rng, shape, _blob, _flat) for _ in range(count)]


def _painting(rng: np.random.Generator, shape: Shape, outline: Outline, fill: Fill) -> Array:
    i, j = np.ogrid[: shape[0], : shape[1]]
    image = fill(rng, shape)
    sizes = np.sqrt(shape[0] * shape[1]) * rng.uniform(0.1, 0.4, rng.integers(4, 9))
    for size in sorted(sizes, reverse=True):
        row, column = rng.uniform(0, shape) - 0.5
        cover = np.clip(0.5 + outline(rng, i - row, j - column, size), 0, 1)
        image += cover * (fill(rng, shape) - image)
    return np.clip(image, 0, 1)


def _polygon(rng: np.random.Generator, down: Array, across: Array, size: float) -> Array:
    sides = rng.integers(3, 6)
    normals = 2 * np.pi * (rng.uniform() + (np.arange(sides) + rng.uniform(0, 0.4, sides)) / sides)
    depth = np.array(np.inf)
    for angle, reach in zip(normals, size * rng.uniform(0.4, 1, sides), strict=True):
        depth = np.minimum(depth, reach - np.cos(angle) * down - np.sin(angle) * across)
    return depth


def _blob(rng: np.random.Generator, down: Array, across: Array, size: float) -> Array:
    angle = np.arctan2(down, across)
    radius, slope = np.ones_like(angle), np.zeros_like(angle)
    for waves in (2, 3, 4):
        amplitude, phase = rng.uniform(0, 0.5 / waves), rng.uniform(0, 2 * np.pi)
        radius += amplitude * np.cos(waves * angle + phase)
        slope += amplitude * waves * np.sin(waves * angle + phase)
    return (size * radius - np.hypot(down, across)) * radius / np.hypot(radius, slope)


def _flat(rng: np.random.Generator, shape: Shape) -> Array:
    return np.full(shape, rng.uniform())


def _ramp(rng: np.random.Generator, shape: Shape) -> Array:
    """An affine image that stays within [0, 1], so that nothing needs clipping."""
    middle = rng.uniform(0.15, 0.85)
    slopes = rng.normal(size=2)
    slopes *= rng.uniform(0.5, 1) * min(middle, 1 - middle) / np.abs(slopes).sum()
    down, across = np.linspace(-1, 1, shape[0]), np.linspace(-1, 1, shape[1])
    return middle + slopes[0] * down[:, None] + slopes[1] * across
