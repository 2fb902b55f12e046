"""Learning weights whose surface tension is the same in every direction."""

from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._arguments import Array, Shape, grid_shape, one_of, whole_number
from ..learning.optimizers import Adam
from ..memory import require_memory
from ..models.graph_tv import GraphTV, symmetrized
from ..solving import solve
from .cell import Cells, Tension, directions, surface_tension
from .polishing import polished
from .polygons import anisotropy

_TRAINING_DIRECTIONS = 96
_FIRST_SMOOTHING, _LAST_SMOOTHING = 0.1, 0.002
_INNER_ITERATIONS = 20
_RATE = 0.03
_POLISHED_STARTS = 3
_LARGEST_CELL = 16 * 16


def _squared_error(tension: Tension) -> tuple[float, Array]:
    errors = np.atleast_1d(tension.values - 1)
    gradient = np.sum(errors[..., None, None, None, None] * tension.gradients, axis=-5)
    return float(np.sum(errors**2) / 2), gradient


def isotropy_loss(model: GraphTV, normals: Any, **options: Any) -> tuple[float, Array]:
    """½ Σ (φ(ν) − 1)² and its gradient in alpha. `options` are those of `surface_tension`."""
    return _squared_error(surface_tension(model, normals, **options))


def _descend(alpha: Array, symmetry: str | None, steps: int, progress: bool | None) -> Array:
    """Adam on the isotropy loss of a stack of weights, while the smoothing fades."""
    normals = directions(_TRAINING_DIRECTIONS, offset=0.5)
    if symmetry == "quarter-turn":
        normals = normals[: len(normals) // 4]
    cells, optimizer, solution = Cells(alpha.shape, normals), Adam(_RATE), None
    memory: dict[str, Array] = {}
    schedule = np.geomspace(_FIRST_SMOOTHING, _LAST_SMOOTHING, steps)
    hidden = None if progress is None else not progress
    for step, smoothing in enumerate(tqdm(schedule, desc="learning", disable=hidden), start=1):
        problem = cells.problem(alpha, smoothing)
        solution = solve(problem, iterations=_INNER_ITERATIONS, start=solution, threads=1)
        loss, gradient = _squared_error(cells.tension(solution.state, smoothing))
        grads = {"alpha": symmetrized(gradient, symmetry)}
        alpha = np.maximum(alpha + optimizer.changes(loss, grads, memory, step, steps)["alpha"], 0)
    return alpha


def learn(
    cell: int | Shape,
    *,
    symmetry: str | None = "quarter-turn",
    starts: int = 16,
    steps: int = 400,
    polish: bool = True,
    seed: int = 0,
    progress: bool | None = None,
) -> GraphTV:
    """Weights on a cell of this size with φ ≈ 1 in every direction.

    The isotropy loss has many local minima, so `starts` random weights descend on it side by side.
    With `polish`, linear programs then lower max φ / min φ itself for the best few. The one with
    the least exact `anisotropy` is returned.
    """
    shape = grid_shape("cell", (cell, cell) if np.ndim(cell) == 0 else cell)
    one_of("symmetry", symmetry, (None, *GraphTV.SYMMETRIES))
    size = whole_number("starts", starts), 2, 2, *shape
    if shape[0] * shape[1] > _LARGEST_CELL:
        raise ValueError(f"cell may have at most {_LARGEST_CELL} pixels, got {shape[0]}x{shape[1]}")
    require_memory(32.0 * np.prod(size, dtype=float), "The cell problem")
    random = np.random.default_rng(whole_number("seed", seed, minimum=0)).uniform(0.4, 1.2, size)
    found = _descend(
        symmetrized(random, symmetry), symmetry, whole_number("steps", steps), progress
    )
    ranked = sorted((GraphTV(alpha=alpha) for alpha in found), key=anisotropy)
    if not polish:
        return ranked[0]
    return min((polished(model, symmetry) for model in ranked[:_POLISHED_STARTS]), key=anisotropy)
