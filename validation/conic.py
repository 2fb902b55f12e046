"""The models and data terms as CVXPY programs, written from their definitions.

Only the transforms of `Shearlet` and `FilterBank` come from refpiggy; all other matrices are built
here, entry by entry.
"""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import cvxpy
import numpy as np
import scipy.ndimage

cp: Any = cvxpy  # its atoms are exported without types
Shape = tuple[int, int]
# A cost, and the constraints that go with it.
Term = tuple[Any, list[Any]]


def _basis(shape: Shape) -> Any:
    return np.eye(shape[0] * shape[1]).reshape(*shape, -1)


def _rows(*fields: Any) -> Any:
    return np.vstack([field.reshape(-1, field.shape[-1]) for field in fields])


def _differences(shape: Shape) -> Any:
    return _rows(np.diff(_basis(shape), axis=0), np.diff(_basis(shape), axis=1))


def _symmetrized_differences(shape: Shape) -> Any:
    rows, columns = shape
    units, count = np.eye((rows - 1) * columns + rows * (columns - 1)), (rows - 1) * columns
    w1, w2 = (
        units[:count].reshape(rows - 1, columns, -1),
        units[count:].reshape(rows, columns - 1, -1),
    )
    mixed = (np.diff(w1, axis=1) + np.diff(w2, axis=0)) / np.sqrt(2)
    return _rows(np.diff(w1, axis=0), np.diff(w2, axis=1), mixed)


def _filter_matrix(filters: Any, shape: Shape, origin: tuple[float, float]) -> Any:
    """Centred correlations of a component whose entry [0, 0] sits at the position `origin`."""
    count, height, width = filters.shape
    reach = max(height, width) // 2
    source = round(shape[0] - 2 * origin[0]), round(shape[1] - 2 * origin[1])
    matrix = np.zeros((count, shape[0] + 2 * reach, shape[1] + 2 * reach, *source))
    for i, j, a, b in np.ndindex(*matrix.shape[1:3], height, width):
        row = round(i - reach + a - (height - 1) / 2 - origin[0])
        column = round(j - reach + b - (width - 1) / 2 - origin[1])
        if 0 <= row < source[0] and 0 <= column < source[1]:
            matrix[:, i, j, row, column] = filters[:, a, b]
    return matrix.reshape(-1, source[0] * source[1])


def _interpolated(
    model: Any, weight: float, shape: Shape, **origins: tuple[float, float]
) -> tuple[Any, Any]:
    """For a new field of vectors v: the transposed filters applied to it, and its cost."""
    matrices = [_filter_matrix(getattr(model, name), shape, at) for name, at in origins.items()]
    v = cp.Variable((len(matrices), len(matrices[0])))
    cost = weight * cp.sum(cp.norm(v, axis=0)) + model.smoothing / 2 * cp.sum_squares(v)
    return cp.hstack([matrix.T @ v[k] for k, matrix in enumerate(matrices)]), cost


def _vanishing(residual: Any, smoothing: float, cost: Any) -> Term:
    """cost + max_p ⟨residual, p⟩ − smoothing/2 ‖p‖²"""
    if smoothing:
        return cost + cp.sum_squares(residual) / (2 * smoothing), []
    return cost, [residual == 0]


def _tv(model: Any, u: Any, shape: Shape) -> Term:
    field, cost = _interpolated(model, model.weight, shape, xi=(0.5, 0), eta=(0, 0.5))
    return _vanishing(_differences(shape) @ u - field, model.smoothing, cost)


def _tgv(model: Any, u: Any, shape: Shape) -> Term:
    first, cost1 = _interpolated(model, model.alpha1, shape, xi=(0.5, 0), eta=(0, 0.5))
    second, cost0 = _interpolated(
        model, model.alpha0, shape, k11=(1, 0), k22=(0, 1), k12=(0.5, 0.5)
    )
    residual = _symmetrized_differences(shape) @ (_differences(shape) @ u - first) - second
    return _vanishing(residual, model.smoothing, cost0 + cost1)


def _graph_tv(model: Any, u: Any, shape: Shape) -> Term:
    m, n = model.alpha.shape[2:]
    costs = np.array(
        [
            model.alpha[axis, :, i % m, j % n]
            for axis in (0, 1)
            for i, j in itertools.product(range(shape[0] - 1 + axis), range(shape[1] - axis))
        ]
    )
    d = cp.Variable(len(costs))
    cost = costs[:, 0] @ cp.pos(d) + costs[:, 1] @ cp.neg(d)
    return _vanishing(_differences(shape) @ u - d, model.smoothing, cost)


def _trigonometric(size: int, factor: int) -> tuple[Any, Any]:
    """Matrices to the real interpolant's values and slopes on a finer grid."""
    frequencies = 2 * np.pi * np.fft.fftfreq(size)
    phases = (np.arange(factor * size)[:, None] / factor - np.arange(size))[..., None] * frequencies
    return np.cos(phases).mean(axis=-1), (-frequencies * np.sin(phases)).mean(axis=-1)


def _shannon_tv(model: Any, u: Any, shape: Shape) -> Term:
    n = model.oversampling
    (down, by_down), (across, by_across) = (_trigonometric(size, n) for size in shape)
    slopes = cp.vstack([np.kron(by_down, across) @ u, np.kron(down, by_across) @ u]) / n**2
    v = cp.Variable(slopes.shape)
    return _vanishing(slopes - v, model.smoothing, model.weight * cp.sum(cp.norm(v, axis=0)))


def _smoothed_l1(model: Any, u: Any, shape: Shape) -> Term:
    """The cubic smoothing of |t| is |t| + ε/3 · max(1 − |t|/ε, 0)³, which grows with |t|."""
    coefficients, width = model.operator(shape).tocsr() @ u, model.smoothing
    size = cp.Variable(coefficients.shape)
    rounding = width / 3 * cp.sum(cp.pos(1 - size / width) ** 3) if width else 0
    return cp.sum(size) + rounding, [cp.abs(coefficients) <= size]


REGULARIZERS: dict[str, Callable[[Any, Any, Shape], Term]] = {
    "TV": _tv,
    "TGV": _tgv,
    "GraphTV": _graph_tv,
    "ShannonTV": _shannon_tv,
    "Shearlet": _smoothed_l1,
    "FilterBank": _smoothed_l1,
}


def _data_term(task: Any, u: Any) -> Term:
    kind = type(task).__name__
    if kind == "LinearInverse":
        return cp.sum_squares(task.operator.tocsr() @ u - task.data) / 2, []
    z = task.image.ravel()
    if kind == "Inpainting":
        return 0, [u[task.known.ravel()] == z[task.known.ravel()]]
    if kind == "Deblurring":
        blur = scipy.ndimage.convolve(_basis(task.shape), task.kernel[..., None], mode=task.border)
        return cp.sum_squares(_rows(blur) @ u - z) / 2, []
    costs = {
        "Denoising": cp.sum_squares(u - z) / 2,
        "L1Denoising": cp.norm1(u - z),
        "PoissonDenoising": cp.sum(u) - z @ cp.log(u),
    }
    return costs[kind], []


def interior_point_image(model: Any, task: Any) -> Any:
    u = cp.Variable(task.shape[0] * task.shape[1])
    cost, constraints = REGULARIZERS[type(model).__name__](model, u, task.shape)
    misfit, data_constraints = _data_term(task, u)
    problem = cp.Problem(cp.Minimize(cost + misfit), constraints + data_constraints)
    with warnings.catch_warnings():  # a slightly inaccurate answer can only fail a comparison
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    return u.value.reshape(task.shape)
