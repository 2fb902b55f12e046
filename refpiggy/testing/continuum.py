"""What discretizations are compared with: dual values by definition, and continuous limits."""

import functools

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array
from ..functions import Box, GroupNorm, Separable
from ..models.tgv import TGV
from ..models.tv import TV
from ..operators import differences
from ..solvers.problem import SaddlePoint
from ..solving import solve

_QUADRATURE_POINTS = 512


def dual_value(model: TV | TGV, u: Array) -> float:
    """max ⟨p, Du⟩ over |Fp| ≤ weight; for TGV, max ⟨p, EDu⟩ over |Kp| ≤ α₀ and |LEᵀp| ≤ α₁.

    It uses explicit matrices, and not the problem that the model builds.
    """
    if isinstance(model, TV):
        slopes = differences(u.shape).tocsr() @ u.ravel()
        limits = [(model.operator(u.shape).tocsr(), GroupNorm(model.weight, 2))]
    else:
        D, E, K, L = (model.factors(u.shape)[name].tocsr() for name in "DEKL")
        slopes = E @ (D @ u.ravel())
        limits = [(K, GroupNorm(model.alpha0, 3)), (L @ E.T, GroupNorm(model.alpha1, 2))]
    if not slopes.any():
        return 0.0
    matrices, norms = zip(*limits, strict=True)
    supports = Separable(norms, [matrix.shape[0] for matrix in matrices])
    problem = SaddlePoint(sparse.vstack(matrices), Box(linear=-slopes), supports)
    return float(np.sum(slopes * solve(problem, method="exact").x))


def _profile(size: int) -> Array:
    """sin³(πx) and its two derivatives, at the centres of `size` cells of [0, 1]."""
    angle = np.pi * (np.arange(size) + 0.5) / size
    s, c = np.sin(angle), np.cos(angle)
    return np.array([s**3, 3 * np.pi * s**2 * c, 3 * np.pi**2 * s * (2 * c**2 - s**2)])


def bump(size: int) -> Array:
    """sin³(πx) sin³(πy). It is flat at the border, where discretizations differ most."""
    return np.outer(*[_profile(size)[0]] * 2)


@functools.cache
def bump_variation(order: int) -> float:
    """∫ |∇u| or ∫ |∇²u| of the bump."""
    f, slope, bend = _profile(_QUADRATURE_POINTS)
    along = np.outer(slope if order == 1 else bend, f) ** 2
    mixed = 0 if order == 1 else 2 * np.outer(slope, slope) ** 2
    return float(np.mean(np.sqrt(along + along.T + mixed)))
