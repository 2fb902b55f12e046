"""Any SciPy sparse matrix as an operator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters, as_numpy
from ..layout import Field
from ..memory import require_memory
from .base import Leaf, Operator, require_rows

_LARGEST_DENSE_NORM = 200
_NORM_REFINEMENTS = 12


class Matrix(Leaf):
    """A copy of `matrix` in CSR form. With a `name`, its stored entries are that parameter."""

    def __init__(self, matrix: Any, name: str | None = None) -> None:
        label = name or "the matrix"
        if not sparse.issparse(matrix):
            matrix = as_numpy(label, matrix)
        if matrix.ndim != 2:
            raise ValueError(f"{label} must have 2 dimensions, but has shape {matrix.shape}")
        if matrix.dtype.kind == "c":
            raise TypeError(f"{label} must hold real numbers, not {matrix.dtype}")
        self.matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self.matrix.sum_duplicates()
        if not np.isfinite(self.matrix.data).all():
            entries, bad = self.matrix.tocoo(), np.argmin(np.isfinite(self.matrix.data))
            raise ValueError(f"{label} is not finite at ({entries.row[bad]}, {entries.col[bad]})")
        self.name = name
        self.codomain, self.domain = ((Field.flat(size),) for size in self.matrix.shape)

    @property
    def parameters(self) -> Parameters:
        return {} if self.name is None else {self.name: self.matrix.data}

    def on_pattern(self, values: Array) -> sparse.csr_array:
        """The matrix that has this one's sparsity pattern and the given stored entries."""
        pattern = self.matrix.indices.copy(), self.matrix.indptr.copy()
        return sparse.csr_array((np.array(values), *pattern), shape=self.shape)

    def tocsr(self) -> sparse.csr_array:
        return self.matrix.copy()

    def apply(self, vectors: Array) -> Array:
        require_rows("vectors", vectors, self.shape[1])
        return np.ascontiguousarray((self.matrix @ vectors.T).T)

    def transposed(self) -> Operator:
        return _TransposedMatrix(self)

    def bound_blocks(self) -> Array:
        return np.array([[norm_bound(self.matrix)]])

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        if self.name is None or self.name not in values:
            return self
        return Matrix(self.on_pattern(values[self.name]), self.name)

    def pullback(self, left: Array, right: Array) -> Parameters:
        if self.name is None:
            return {}
        gradient, counts = np.zeros(self.matrix.nnz), np.diff(self.matrix.indptr)
        for row_factor, column_factor in zip(left, right, strict=True):
            gradient += np.repeat(row_factor, counts) * column_factor[self.matrix.indices]
        return {self.name: gradient}


class _TransposedMatrix(Matrix):
    """Keeps the parameter in the original's order of entries."""

    def __init__(self, original: Matrix) -> None:
        require_memory(16.0 * original.shape[1], f"The transpose of a {original.shape} matrix")
        super().__init__(original.matrix.T)
        self.original = original
        self.domain, self.codomain = original.codomain, original.domain

    @property
    def parameters(self) -> Parameters:
        return self.original.parameters

    def transposed(self) -> Operator:
        return self.original

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return self.original.with_parameters(values).T

    def pullback(self, left: Array, right: Array) -> Parameters:
        return self.original.pullback(right, left)


def norm_bound(matrix: sparse.csr_array) -> float:
    """A proved upper bound on the spectral norm, exact for matrices with a short side.

    For any v > 0, max (|A|ᵀ|A| v) / v is at least ‖|A|‖² ≥ ‖A‖² (Collatz and Wielandt), so unlike
    the power method that improves v, it is safe wherever it stops.
    """
    largest = float(np.abs(matrix.data).max(initial=0.0))
    if largest == 0:
        return 0.0
    unit = matrix / largest
    if unit.shape[1] > unit.nnz:  # empty columns change no norm, but would take memory
        used, indices = np.unique(unit.indices, return_inverse=True)
        unit = sparse.csr_array((unit.data, indices, unit.indptr), (unit.shape[0], len(used)))
    if unit.shape[0] < unit.shape[1]:
        unit = unit.T
    if unit.shape[1] <= _LARGEST_DENSE_NORM:
        squared = np.linalg.eigvalsh((unit.T @ unit).toarray())[-1]
    else:
        magnitudes, vector, squared = abs(unit), np.ones(unit.shape[1]), np.inf
        for _ in range(_NORM_REFINEMENTS):
            image = magnitudes.T @ (magnitudes @ vector)
            squared = min(squared, (image / vector).max())
            vector = image / image.max() + 1e-12
    return largest * float(np.sqrt(squared)) * (1 + 1e-14)
