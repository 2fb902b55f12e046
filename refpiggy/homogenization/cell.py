"""The cell problem: φ(ν) is the least cost per pixel of u = ν·(i, j) + a periodic function v.

Its dual is a flow w without divergence, bounded by the weights, that maximises ν·(mean flow).
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse
from scipy.optimize import linprog

from .._arguments import Array, Shape, finite_array, non_negative, one_of, whole_number
from ..functions import Quadratic
from ..memory import require_memory
from ..models.graph_tv import Capacities, EdgeWeights, GraphTV
from ..operators import Matrix
from ..solvers.problem import SaddlePoint, State
from ..solving import solve

METHODS = ("linear-program", "primal-dual")
# Small programs are solved several at once, since each call to HiGHS has a fixed cost.
_FLOWS_A_PROGRAM = 2000
_BYTES_PER_FLOW = 400.0
_HIGHS_OPTIONS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


class Tension(NamedTuple):
    """For each normal ν: φ(ν), its gradient in alpha, and its gradient in ν, the mean flow.

    Where φ has a kink, the gradients are one choice among the slopes that meet there.
    """

    values: Array
    gradients: Array
    mean_flows: Array


def directions(count: int, offset: float = 0.0) -> Array:
    """Unit vectors (count, 2) at the angles 2π (k + offset) / count from the first axis."""
    turns = np.arange(whole_number("count", count)) + finite_array("offset", offset, ndim=0)
    return np.column_stack([np.cos(2 * np.pi * turns / count), np.sin(2 * np.pi * turns / count)])


def weights_of(model: Any) -> Array:
    if not isinstance(model, GraphTV):
        raise TypeError(f"model must be a GraphTV, got {type(model).__name__}")
    return model.alpha


def _checked_normals(normals: Any) -> Array:
    array = finite_array("normals", normals)
    if array.ndim not in (1, 2) or array.shape[-1] != 2 or not array.size:
        raise ValueError(f"normals must have shape (2,) or (count, 2), but has {array.shape}")
    return array


def periodic_differences(cell: Shape) -> sparse.csr_array:
    """D on a torus, with edges ordered [axis, i, j]."""
    pixels = np.arange(cell[0] * cell[1]).reshape(cell)
    following = np.concatenate([np.roll(pixels, -1, axis) for axis in (0, 1)], axis=None)
    identity = sparse.eye_array(pixels.size, format="csr")
    return identity[following] - sparse.vstack([identity, identity])


class Cells:
    """The cell problems of weights shaped (..., 2, 2, m, n), for several normals, side by side.

    v is ordered [i, j, ..., normal], and w [axis, i, j, ..., normal].
    """

    def __init__(self, shape: tuple[int, ...], normals: Array) -> None:
        self.cell, self.pixels = (shape[-2], shape[-1]), shape[-2] * shape[-1]
        self.flow_shape = (2, *self.cell, *shape[:-4], len(normals))
        require_memory(_BYTES_PER_FLOW * math.prod(self.flow_shape), "The cell problem")
        positions = np.arange(math.prod(shape)).reshape(shape)[..., 0, :, :]
        self.rising = np.repeat(np.moveaxis(positions, (-3, -2, -1), (0, 1, 2)), len(normals))
        by_axis = normals.T.reshape(2, *(1,) * (len(self.flow_shape) - 2), -1)
        self.slopes = np.broadcast_to(by_axis, self.flow_shape).ravel()
        copies = sparse.eye_array(math.prod(self.flow_shape[3:]))
        self.D = sparse.kron(periodic_differences(self.cell), copies, format="csr")

    @functools.cached_property
    def _operator(self) -> Matrix:
        return Matrix(self.D)

    def problem(self, alpha: Array, smoothing: float) -> SaddlePoint:
        weights = EdgeWeights(alpha, self.rising)
        flows = Capacities(weights=weights, linear=-self.slopes, smoothing=smoothing)
        scales = [np.abs(self.slopes).max() / 2 or 1.0, alpha.mean() or 1.0]
        return SaddlePoint(self._operator, Quadratic(weight=smoothing), flows, scales=scales)

    def solve_exactly(self, alpha: Array) -> State:
        """A saddle point without smoothing: the best flow, and its multipliers."""
        size, reach = alpha.max() or 1.0, np.abs(self.slopes).max() or 1.0
        box = Capacities(weights=EdgeWeights(alpha / size, self.rising))
        result = linprog(
            -self.slopes / reach,
            A_eq=self.D.T,
            b_eq=np.zeros(self.D.shape[1]),
            bounds=np.column_stack([box.lower, box.upper]),
            options=_HIGHS_OPTIONS,
        )
        if not result.success:
            raise RuntimeError(f"the cell's linear program failed: {result.message}")
        return State(reach * result.eqlin.marginals, size * result.x)

    def tension(self, state: State, smoothing: float) -> Tension:
        """The optimal values, with their gradients: those of the objective at the saddle point."""
        flow, steps = (
            a.reshape(self.flow_shape) for a in (state.y, self.D @ state.x + self.slopes)
        )
        periodic = state.x.reshape(self.flow_shape[1:])
        densities = np.sum(flow * (steps - smoothing / 2 * flow), axis=0)
        values = np.mean(densities + smoothing / 2 * periodic**2, axis=(0, 1))
        # What a flow would still gain if its bound gave way.
        pressure = (steps - smoothing * flow) / self.pixels
        by_sign = np.maximum(np.stack([pressure, -pressure], axis=1), 0)
        gradients = np.moveaxis(by_sign, (0, 1, 2, 3), (-4, -3, -2, -1))
        return Tension(values, gradients, np.moveaxis(flow.mean(axis=(1, 2)), 0, -1))


def cell_problem(model: GraphTV, normals: Any, *, smoothing: float = 0.0) -> SaddlePoint:
    """min_v max_w ⟨Dv + ν, w⟩ + ε/2 ‖v‖² − ε/2 ‖w‖², over −alpha[:, 1] ≤ w ≤ alpha[:, 0].

    Its value is m n φ(ν), and its parameter "alpha". `normals` is one ν or an array (count, 2);
    x is v as [i, j, normal], and y is w as [axis, i, j, normal]. ε is `smoothing`, not the model's.
    """
    alpha = weights_of(model)
    cells = Cells(alpha.shape, _checked_normals(normals).reshape(-1, 2))
    return cells.problem(alpha, non_negative("smoothing", smoothing))


def surface_tension(
    model: GraphTV,
    normals: Any,
    *,
    method: str = "linear-program",
    smoothing: float = 0.0,
    tol: float = 1e-8,
) -> Tension:
    """φ and its optimal-value gradients, for one normal or an array (count, 2) of them.

    "linear-program" is exact. "primal-dual" solves `cell_problem` to `tol`, and allows `smoothing`.
    """
    alpha, given = weights_of(model), _checked_normals(normals)
    one_of("method", method, METHODS)
    if non_negative("smoothing", smoothing) and method == "linear-program":
        raise ValueError('smoothing needs method="primal-dual"')
    require_memory(8.0 * alpha.size * given.size, "The surface tension's gradient")
    rows, parts = given.reshape(-1, 2), []
    batch = max(2 * _FLOWS_A_PROGRAM // alpha.size, 1)
    for first in range(0, len(rows), batch):
        cells = Cells(alpha.shape, rows[first : first + batch])
        if method == "linear-program":
            state = cells.solve_exactly(alpha)
        else:
            state = solve(cells.problem(alpha, smoothing), tol=tol).state
        parts.append(cells.tension(state, smoothing))
    joined = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Tension(*(array[0] if given.ndim == 1 else array for array in joined))
