"""The surface tension in all directions at once: it is the support function of a polygon."""

import numpy as np

from .._arguments import Array
from ..models.graph_tv import GraphTV
from .cell import directions, surface_tension, weights_of

# Relative to the largest weight; points closer than this count as one.
_RESOLUTION = 1e-8


def _sides(points: Array) -> Array:
    return np.roll(points, -1, axis=0) - points


def _outward(sides: Array) -> Array:
    return sides[:, ::-1] * [1, -1] / np.linalg.norm(sides, axis=1, keepdims=True)


def outline(model: GraphTV) -> tuple[Array, Array, Array]:
    """The Wulff shape's corners, counter-clockwise; the normals of its sides; and φ of those."""
    size = weights_of(model).max() or 1.0
    unit = model.replace(alpha=model.alpha / size)
    normals = directions(8)
    points = surface_tension(unit, normals).mean_flows
    while True:
        # Two neighbours span a true side if one lies on the other's supporting line.
        sides = _sides(points)
        depths = [np.abs(np.sum(sides * np.roll(normals, -k, axis=0), axis=1)) for k in (0, 1)]
        (open_sides,) = np.nonzero(np.minimum(*depths) > _RESOLUTION)
        if not len(open_sides):
            break
        added = _outward(sides[open_sides])
        points = np.insert(points, open_sides + 1, surface_tension(unit, added).mean_flows, axis=0)
        normals = np.insert(normals, open_sides + 1, added, axis=0)
    distinct = points[np.linalg.norm(sides, axis=1) > _RESOLUTION]
    if len(distinct) < 2:
        return size * points[:1], np.zeros((0, 2)), np.zeros(0)
    normals = _outward(_sides(distinct))
    turns = np.linalg.norm(normals - np.roll(normals, 1, axis=0), axis=1) > _RESOLUTION**0.5
    corners, normals = distinct[turns], normals[turns]
    tensions = np.sum(corners * normals, axis=1)
    return size * corners, normals, size * np.where(tensions > _RESOLUTION, tensions, 0)


def wulff_shape(model: GraphTV) -> Array:
    """The corners (count, 2) of {p : p·ν ≤ φ(ν) for all ν}, the cheapest shape of its area."""
    return outline(model)[0]


def unit_ball(model: GraphTV) -> Array:
    """The corners (count, 2) of {ν : φ(ν) ≤ 1}."""
    _, normals, tensions = outline(model)
    if len(tensions) < 3 or not tensions.all():
        raise ValueError("the unit ball is unbounded: model has edges that cost nothing")
    return normals / tensions[:, None]


def anisotropy(model: GraphTV) -> float:
    """max φ / min φ over all unit vectors, not only sampled ones; infinite if φ vanishes."""
    corners, _, tensions = outline(model)
    if len(tensions) < 3 or not tensions.all():
        return np.inf
    return float(np.hypot(*corners.T).max() / tensions.min())
