"""Prox Jacobians as explicit block-diagonal matrices, in a form whose eigenvalues can be mapped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._arguments import Array
from ...functions import Function, GroupBall, GroupNorm
from ...memory import require_memory

_LIKELY_GROUP_SIZES = (1, 2, 3, 4, 6)


class Jacobian(NamedTuple):
    """For each of n groups of d entries: base · I + Σ_k (values[k] − base) · e_k e_kᵀ.

    `base` is (n,), `values` (k, n), and the orthonormal `directions` e are (k, d, n).
    """

    base: Array
    values: Array
    directions: Array

    @staticmethod
    def diagonal(slopes: Array) -> "Jacobian":
        return Jacobian(slopes, np.zeros((0, len(slopes))), np.zeros((0, 1, len(slopes))))

    def mapped(self, function: Callable[[Array], Array]) -> "Jacobian":
        return Jacobian(function(self.base), function(self.values), self.directions)

    def times(self, vector: Array) -> Array:
        if not len(self.values):
            return self.base * vector
        groups = vector.reshape(self.directions.shape[1:])
        along = np.einsum("kdn,dn->kn", self.directions, groups) * (self.values - self.base)
        return (self.base * groups + np.einsum("kdn,kn->dn", self.directions, along)).ravel()

    def blocks(self) -> Array:
        """The matrices, as (d, d, n)."""
        weighted = self.directions * (self.values - self.base)[:, None]
        identity = np.eye(self.directions.shape[1])[:, :, None]
        return np.einsum("kan,kbn->abn", weighted, self.directions) + identity * self.base


def probed(function: Function, v: Array, step: float, size: int) -> Jacobian:
    """The Jacobian from `size` products, if it couples only the columns of v.reshape(size, -1)."""
    probes = np.repeat(np.eye(size), len(v) // size, axis=1)
    columns = np.array([function.prox_jacobian(v, step, probe) for probe in probes])
    if size == 1:
        return Jacobian.diagonal(np.clip(columns[0], 0, 1))
    values, vectors = np.linalg.eigh(columns.reshape(size, size, -1).T)
    return Jacobian(np.zeros(len(values)), np.clip(values.T, 0, 1), vectors.T)


def prox_and_jacobian(
    function: Function, v: Array, step: float, size: int
) -> tuple[Array, Jacobian]:
    if not isinstance(function, GroupNorm | GroupBall) or size == 1:
        return function.prox(v, step), probed(function, v, step, size)
    # A radial map has one slope along v and another across: the ratio of the lengths.
    groups = v.reshape(size, -1)
    lengths = np.sqrt(np.einsum("dn,dn->n", groups, groups))
    normals = np.where(lengths > 0, groups / (lengths + 1e-300), size**-0.5)
    value = function.prox(v, step)
    along, scaled = (
        np.einsum("dn,dn->n", normals, each.reshape(size, -1))
        for each in (function.prox_jacobian(v, step, normals.ravel()), value)
    )
    across = np.where(lengths > 0, scaled / (lengths + 1e-300), along)
    return value, Jacobian(np.clip(across, 0, 1), np.clip(along, 0, 1)[None], normals[None])


def group_size(function: Function, length: int, points: list[Array], step: float) -> int:
    """The function's group size, or else the smallest that explains its Jacobian at `points`."""
    if function.group_size is not None or length == 0:
        return function.group_size or 1
    direction = np.random.default_rng(0).normal(size=length)
    for size in _LIKELY_GROUP_SIZES:
        if length % size == 0 and all(
            np.allclose(
                probed(function, v, step, size).times(direction),
                function.prox_jacobian(v, step, direction),
                rtol=0,
                atol=1e-12,
            )
            for v in points
        ):
            return size
    advice = "Give the function a `components` attribute if it acts on groups."
    require_memory(48.0 * length**2, f"The dense Jacobian of a prox on {length:,} entries", advice)
    return length
