"""Lowering max φ / min φ by a sequence of linear programs.

φ is concave in alpha. So φ ≥ 1 is a convex constraint, which one flow for each normal certifies,
and the tangent plane of φ bounds it from above. Each program minimises that bound.
"""

import numpy as np
import scipy.sparse as sparse
from scipy.optimize import linprog

from .._arguments import Array
from ..models.graph_tv import EdgeWeights, GraphTV, symmetrized
from .cell import Cells, directions, surface_tension
from .polygons import anisotropy, outline

_MOST_ROUNDS = 8
_USEFUL_GAIN = 1e-6
_UPPER_DIRECTIONS = 180
# Many weights share one φ. Even ones denoise better, so a small convex cost breaks the ties: the
# squares of the weights, through their tangents at these points.
_EVENNESS = 1e-3
_KNOTS = np.linspace(0, 3, 13)


def _distinct(normals: Array, symmetry: str | None) -> Array:
    period = np.pi / 2 if symmetry == "quarter-turn" else 2 * np.pi
    angles = (np.arctan2(normals[:, 1], normals[:, 0]) + 1) % period - 1  # no side lies at the cut
    # Rounded angles would turn exact ties between boundaries into near ones.
    angles = angles[np.unique(angles.round(7), return_index=True)[1]]
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _orbits(shape: tuple[int, ...], symmetry: str | None) -> sparse.csr_array:
    """The matrix that spreads one number for each orbit of the symmetry over the weights."""
    size = int(np.prod(shape))
    images = symmetrized(np.eye(size).reshape(size, *shape), symmetry).reshape(size, size)
    return sparse.csr_array(np.unique(images > 0, axis=1), dtype=np.float64)


def _best_weights(model: GraphTV, normals: Array, symmetry: str | None) -> GraphTV:
    """The unknowns are the orbits' weights, the flows, the bound on φ, and the weights' squares."""
    alpha, cells = model.alpha, Cells(model.alpha.shape, normals)
    orbits, edges = _orbits(alpha.shape, symmetry), EdgeWeights(alpha, cells.rising)
    flows = sparse.eye_array(len(cells.slopes))
    by_normal = sparse.hstack([sparse.eye_array(len(normals))] * (2 * cells.pixels))
    upper = _distinct(np.vstack([directions(_UPPER_DIRECTIONS), normals]), symmetry)
    tangents = surface_tension(model, upper).gradients.reshape(len(upper), -1) @ orbits
    count, pixels = orbits.shape[1], cells.D.shape[1]
    each = sparse.eye_array(count)
    matrix = sparse.block_array(
        [
            [None, -by_normal * cells.slopes / cells.pixels, None, None],
            [-orbits[edges.rising], flows, None, None],
            [-orbits[edges.falling], -flows, None, None],
            [tangents, None, -np.ones((len(upper), 1)), None],
            [
                sparse.kron(2 * _KNOTS[:, None], each),
                None,
                None,
                -sparse.vstack([each] * len(_KNOTS)),
            ],
        ]
    )
    limits = np.zeros(matrix.shape[0])
    limits[: len(normals)], limits[-count * len(_KNOTS) :] = -1, np.repeat(_KNOTS**2, count)
    result = linprog(
        np.r_[np.zeros(count + len(cells.slopes)), 1, np.full(count, _EVENNESS / count)],
        A_ub=matrix,
        b_ub=limits,
        A_eq=cells.D.T @ sparse.eye_array(len(cells.slopes), matrix.shape[1], k=count),
        b_eq=np.zeros(pixels),
        bounds=[(0, None)] * count + [(None, None)] * (matrix.shape[1] - count),
    )
    if not result.success:
        raise RuntimeError(f"polishing the weights failed: {result.message}")
    return model.replace(alpha=np.maximum(orbits @ result.x[:count], 0).reshape(alpha.shape))


def polished(model: GraphTV, symmetry: str | None) -> GraphTV:
    """Weights with no larger anisotropy, scaled so that φ has mean 1."""
    best, least = model, anisotropy(model)
    normals = directions(8)
    for _ in range(_MOST_ROUNDS):
        # φ is least at the normal of a side, so the sides of every round are kept as constraints.
        known, normals = len(normals), _distinct(np.vstack([normals, outline(model)[1]]), symmetry)
        model = _best_weights(model, normals, symmetry)
        ratio = anisotropy(model)
        if ratio > least - _USEFUL_GAIN and len(normals) == known:
            break
        if ratio < least + _USEFUL_GAIN:
            best, least = model, ratio
    return best.scaled(1 / surface_tension(best, directions(_UPPER_DIRECTIONS, 0.5)).values.mean())
