"""`method="dense"`: implicit differentiation by a dense solve, for small problems.

The saddle point is a fixed point of x ← prox_τg(x − τKᵀy), y ← prox_σf*(y + σKx). With A and B the
Jacobians of the two prox maps there, the cotangents (a, b) of that map's outputs solve

    (I − A) a − σ KᵀB b = ∇ₓℓ,      τ K A a + (I − B) b = ∇ᵧℓ,

and the adjoint state is X = −τAa, Y = σBb. It uses the explicit K, assumes no structure of the
Jacobians, and shares no code with the other methods' adjoints.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.sparse as sparse

from .._arguments import Array
from ..functions import Separable
from ..memory import require_memory
from ..operators.base import add_gradients
from ..solvers.outcome import Options, Outcome, Status
from ..solvers.piggyback import status_of
from ..solvers.problem import SaddlePoint, State
from ..solvers.residuals import relative
from ..solvers.statistics import norm
from ..solvers.steps import choose_steps
from ..threads import raise_if_cancelled
from .samples import Sample
from .tight import TightSolver

DEFAULT_TOL = 1e-7

_COPIES = 2
_WELL_CONDITIONED = 1e-9
# Directions that the system shrinks by more than this count as its null space, tried in turn.
_RANK_CUTOFFS = (1e-9, 1e-13)


def _jacobian(functions: Separable, point: Array, steps: Array) -> sparse.csr_array:
    """The Jacobian of the prox, one column at a time."""
    rows, values = [np.zeros(0, dtype=np.int64)], [np.zeros(0)]
    for function, part, step in zip(functions.functions, functions.slices, steps, strict=True):
        size = part.stop - part.start
        for index in range(size):
            raise_if_cancelled()
            column = function.prox_jacobian(point[part], float(step), np.eye(1, size, index)[0])
            rows.append(part.start + np.flatnonzero(column))
            values.append(column[column != 0])
    columns = np.concatenate(values), np.concatenate(rows), np.cumsum([len(r) for r in rows])
    return sparse.csc_array(columns, shape=(len(point), len(point))).tocsr()


def _least_squares(system: sparse.csr_array, drive: Array, tol: float) -> Array:
    """By LU where that is safe, else the shortest best fit by pivoted QR."""
    if not drive.any():
        return drive
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(system.toarray("F"), overwrite_a=True)
    if scipy.linalg.lapack.dgecon(factors, abs(system).sum(axis=0).max())[0] > _WELL_CONDITIONED:
        return scipy.linalg.lu_solve((factors, pivots), drive)
    del factors
    fits = []
    for cutoff in _RANK_CUTOFFS:
        matrix = system.toarray("F")
        fits.append(scipy.linalg.lstsq(matrix, drive, cutoff, True, lapack_driver="gelsy")[0])
        if norm(system @ fits[-1] - drive) <= tol * norm(drive):
            return fits[-1]
    return fits[0]


def _cotangents(
    jacobian: sparse.csr_array, coupling: sparse.csr_array, drive: Array, tol: float
) -> tuple[Array, float]:
    """The solution of (I − jacobian + coupling · jacobian) c = drive, and its relative residual."""
    system = sparse.csr_array(sparse.eye_array(len(drive)) - jacobian + coupling @ jacobian)
    # An entry that its prox holds still appears in no equation but its own.
    moving = np.diff(jacobian.indptr) > 0
    solution = np.zeros(len(drive))
    solution[moving] = _least_squares(system[moving][:, moving], drive[moving], tol)
    solution[~moving] = (drive - system @ solution)[~moving]
    return solution, relative(norm(system @ solution - drive), norm(drive))


def run(
    sample: Sample,
    problem: SaddlePoint,
    wanted: Sequence[str],
    start: State | None,
    options: Options,
) -> Outcome:
    size = sum(problem.K.shape)
    require_memory(
        _COPIES * 8.0 * size**2,
        f'method="dense" on {size:,} unknowns',
        'Use a smaller grid, or method="exact".',
    )
    saddle = TightSolver(options)(problem, start)
    if saddle.status is Status.NON_FINITE:
        grads = {name: np.full_like(problem.parameters[name], np.nan) for name in wanted}
        return dataclasses.replace(saddle, grads=grads)

    K, x, y, steps = problem.K.tocsr(), saddle.state.x, saddle.state.y, choose_steps(problem)
    tau, sigma = steps.by_entry(problem)
    x_tilde, y_tilde = x - tau * (K.T @ y), y + sigma * (K @ x)
    A, B = _jacobian(problem.g, x_tilde, steps.tau), _jacobian(problem.f_star, y_tilde, steps.sigma)
    value, by_x, by_y = sample.loss.dense_gradients(x, y)

    # In units of √τ and √σ, all entries of the system have a size of at most 1.
    units = np.sqrt(np.concatenate([tau, sigma]))
    scaling = sparse.diags_array(units)
    coupling = scaling @ sparse.block_array([[None, -K.T], [K, None]]) @ scaling
    jacobian = sparse.block_diag([A, B], format="csr")
    drive = units * np.concatenate([by_x, by_y])
    scaled, residual = _cotangents(jacobian, coupling, drive, options.tol)
    a, b = np.split(scaled / units, [len(x)])
    X, Y = -tau * (A @ a), sigma * (B @ b)

    total = add_gradients(
        [
            problem.K.pullback(np.stack([Y, y]), np.stack([x, X])),
            problem.g.prox_pullback(x_tilde, steps.tau, a),
            problem.f_star.prox_pullback(y_tilde, steps.sigma, b),
        ]
    )
    return dataclasses.replace(
        saddle,
        state=dataclasses.replace(saddle.state, X=X, Y=Y),
        status=status_of(saddle.residual, residual, options.tol),
        adjoint_residual=residual,
        loss=value,
        grads={name: np.asarray(total[name]) for name in wanted},
    )
