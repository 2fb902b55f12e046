"""Cholesky factors of H + A C Aᵀ, for block-diagonal H and C, by LAPACK's band solver.

Once its unknowns are ordered along the grid, the matrix of an imaging problem is a narrow band.
"""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sparse
from numba.extending import get_cython_function_address
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._arguments import Array, Indices
from ..._jit import kernel
from ...layout import Space
from ...memory import TooLarge, require_memory
from ..problem import SaddlePoint

MOST_OPERATIONS = 5e11  # for one factorisation, of which a solve needs about 30
_DENSE_SHARE = 0.1
_DIAGONAL_BOOSTS = (1e-15, 1e-13, 1e-11, 1e-8, 1e-4)
ADVICE = 'Use a smaller grid, or method="piggyback".'


@functools.cache
def _lapack(name: str, argument_count: int) -> Any:
    """SciPy's LAPACK routine through ctypes, which releases the GIL where its wrappers do not."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * argument_count)(address)


def _call(name: str, *arguments: int | Array) -> int:
    """Call a routine on the lower triangle, and return its status."""
    if arguments[0] == 0:  # LAPACK rejects the leading dimensions of an empty system
        return 0
    status = ctypes.c_int()
    pointers = [
        each.ctypes.data if isinstance(each, np.ndarray) else ctypes.byref(ctypes.c_int(each))
        for each in arguments
    ]
    _lapack(name, len(arguments) + 2)(b"L", *pointers, ctypes.byref(status))
    return status.value


def least_operations(problem: SaddlePoint) -> float:
    """A quick, low estimate of the cost of one factorisation, from the grid alone."""
    space = min(problem.K.domain, problem.K.codomain, key=lambda each: sum(f.size for f in each))
    planes = [shape for field in space if not field.is_flat for shape in field.planes]
    return float(sum(a * b for a, b in planes)) * float(sum(min(shape) for shape in planes)) ** 2


def _grid_orders(space: Space) -> list[Indices]:
    """Entries sorted by row then column, and by column then row."""
    if any(field.is_flat for field in space):
        return []
    planes = [np.indices(shape).reshape(2, -1) for field in space for shape in field.planes]
    positions = np.concatenate(planes, axis=1)
    return [np.lexsort(positions[::-1]), np.lexsort(positions)]


def _group_incidence(sizes: Sequence[tuple[int, int]]) -> sparse.csr_array:
    """Entries by groups, for blocks of (group size, group count)."""
    parts = [sparse.vstack([sparse.eye_array(count)] * size) for size, count in sizes]
    return sparse.csr_array(sparse.block_diag(parts))


class BandedSystem:
    """`own` and `other` give (group size, group count) for each block of H and of C."""

    def __init__(
        self,
        A: sparse.csr_array,
        space: Space,
        own: Sequence[tuple[int, int]],
        other: Sequence[tuple[int, int]],
    ) -> None:
        self.size = A.shape[0]
        self._is_dense = A.nnz > _DENSE_SHARE * A.shape[0] * A.shape[1]
        if self._is_dense or not self.size:
            self._order, self.width = np.arange(self.size), max(self.size - 1, 0)
        else:
            cliques = sparse.hstack([abs(A) @ _group_incidence(other), _group_incidence(own)])
            self._order, self.width = _narrowest(sparse.csc_array(cliques), _grid_orders(space))
        self.operations = float(self.size) * self.width**2
        self.operations += float(self.size) ** 2 * A.shape[1] if self._is_dense else 0
        job = f"Factorising {self.size:,} unknowns in a band of {self.width:,}"
        dense_bytes = 24.0 * A.shape[0] * A.shape[1] * self._is_dense
        require_memory(8.0 * self.size * (self.width + 1) + dense_bytes, job, ADVICE)
        if self.operations > MOST_OPERATIONS:
            raise TooLarge(
                f"{job} needs {self.operations:.0e} operations a step, and "
                f"{8e-9 * self.size * self.width:.1f} GB; the limit is {MOST_OPERATIONS:.0e}. "
                + ADVICE
            )
        identity = sparse.eye_array(self.size, format="csr")
        self._columns = [_csc_arrays(matrix[self._order]) for matrix in (identity, A)]
        self._dense = A.toarray() if self._is_dense else None
        self._band = np.zeros((0, 0))

    def _assemble(self, H: Sequence[Array], C: Sequence[Array]) -> Array:
        if self._band.size:
            self._band.fill(0.0)
        else:
            self._band = np.zeros((self.size, self.width + 1))
        for columns, blocks in zip(self._columns, (H, () if self._is_dense else C), strict=True):
            first = 0
            for block in blocks:
                _add_products(self._band, *columns, first, np.ascontiguousarray(block))
                first += block[0].size
        if self._dense is not None:
            ends = np.cumsum([block[0].size for block in C])[:-1]
            weighted = [
                np.einsum("abn,ibn->ian", block, part.reshape(self.size, *block.shape[1:]))
                for block, part in zip(C, np.split(self._dense, ends, axis=1), strict=True)
            ]
            full = np.hstack([part.reshape(self.size, -1) for part in weighted]) @ self._dense.T
            for row in range(self.size):
                self._band[row, : self.size - row] += full[row, row:]
        return self._band

    def factorize(self, H: Sequence[Array], C: Sequence[Array]) -> None:
        """Each block of H and C is (d, d, n). A boost restores definiteness lost to rounding."""
        for boost in _DIAGONAL_BOOSTS:
            band = self._assemble(H, C)
            band[:, 0] *= 1 + boost
            if _call("dpbtrf", self.size, self.width, band, self.width + 1) == 0:
                return
        raise np.linalg.LinAlgError("the Newton system is not positive definite")

    def solve(self, right_side: Array) -> Array:
        ordered, solution = right_side[self._order], np.empty(self.size)
        _call("dpbtrs", self.size, self.width, 1, self._band, self.width + 1, ordered, self.size)
        solution[self._order] = ordered
        return solution


def _csc_arrays(matrix: sparse.csr_array) -> tuple[Indices, Indices, Array]:
    columns = sparse.csc_array(matrix)
    columns.sort_indices()
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int64), columns.data


def _narrowest(cliques: sparse.csc_array, orders: list[Indices]) -> tuple[Indices, int]:
    """The best of the orders and its bandwidth, where each column couples all its rows."""
    if not orders:
        pairs = np.sum(np.diff(cliques.indptr).astype(float) ** 2)
        require_memory(24 * min(pairs, float(cliques.shape[0]) ** 2), "The Newton system", ADVICE)
        graph = sparse.csr_array(cliques @ cliques.T)
        orders = [reverse_cuthill_mckee(graph, symmetric_mode=True), np.arange(cliques.shape[0])]
    starts = cliques.indptr[:-1][np.diff(cliques.indptr) > 0]

    def bandwidth(order: Indices) -> int:
        ranks = np.argsort(order)[cliques.indices]
        return int((np.maximum.reduceat(ranks, starts) - np.minimum.reduceat(ranks, starts)).max())

    return min(((order, bandwidth(order)) for order in orders), key=lambda pair: pair[1])


@kernel
def _add_products(
    band: Array, pointers: Indices, rows: Indices, values: Array, first: int, blocks: Array
) -> None:
    """Add Σ blocks[a, b, group] · column(a, group) column(b, group)ᵀ to the lower band."""
    size, _, count = blocks.shape
    for group in range(count):
        for a in range(size):
            for b in range(size):
                weight = blocks[a, b, group]
                if weight == 0:
                    continue
                left, right = first + a * count + group, first + b * count + group
                begin, end = pointers[right], pointers[right + 1]
                for k in range(pointers[left], pointers[left + 1]):
                    i, scaled = rows[k], weight * values[k]
                    while begin < end and rows[begin] < i:
                        begin += 1
                    for m in range(np.uint64(begin), np.uint64(end)):
                        band[np.uint64(i), np.uint64(rows[m] - i)] += scaled * values[m]
