"""Users' matrices and callables as one kind of linear map."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import LinearOperator, lobpcg

from .._arguments import Array, Shape, as_numpy
from ..memory import require_memory
from ..operators import Operator
from .frameworks import Form, precision_of

_LARGEST_DENSE = 128
_LARGEST_WITHOUT_ADJOINT = 4096


def is_matrix(subject: Any) -> bool:
    return len(getattr(subject, "shape", ())) == 2 or isinstance(subject, list)


def _checked_matrix(name: str, matrix: Any) -> Any:
    if not is_matrix(matrix):
        raise TypeError(
            f"{name} must be a matrix, or a function with an example input as like=; "
            f"got {type(matrix).__name__}"
        )
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    if isinstance(matrix, Operator) or hasattr(matrix, "matvec"):
        return matrix
    return as_numpy(name, matrix.to_dense() if hasattr(matrix, "to_dense") else matrix)


class LinearMap:
    """`forward` and `backward` on float64 arrays of the shapes of `inputs` and `outputs`."""

    def __init__(
        self, subject: Any, adjoint: Any, like: Any, grid: Shape | None, eps: float
    ) -> None:
        self.stated_bound: float | None = None
        if is_matrix(subject) or like is None:
            matrix = _checked_matrix("operator", subject)
            self.inputs = _matrix_inputs(matrix, like, grid)
            eps = max(eps, precision_of("operator", matrix.dtype))
            self._forward = self._product(matrix, self.inputs)
            adjoint = matrix.T if adjoint is None else adjoint
            if isinstance(matrix, Operator):
                self.stated_bound = matrix.norm_bound()
        elif callable(subject):
            self.inputs, self._forward = Form.of_input(like, grid), subject
        else:
            raise TypeError(f"operator must be a matrix or a function, got {subject!r}")
        ones = np.ones(self.inputs.shape)
        self.outputs = Form("the result of operator", self._forward(self.inputs.native(ones)))
        self.eps = max(eps, self.inputs.eps, self.outputs.eps)
        self._backward = adjoint
        if adjoint is not None:
            if is_matrix(adjoint) or not callable(adjoint):
                adjoint = _checked_matrix("adjoint", adjoint)
                if adjoint.shape != (expected := (self.inputs.size, self.outputs.size)):
                    raise ValueError(f"adjoint has shape {adjoint.shape}, not {expected}")
                self._backward = self._product(adjoint, self.outputs)
                self.eps = max(self.eps, precision_of("adjoint", adjoint.dtype))
            returned = self._backward(self.outputs.native(np.ones(self.outputs.shape)))
            self.eps = max(self.eps, Form("the result of adjoint", returned).eps)

    @staticmethod
    def _product(matrix: Any, form: Form) -> Callable[[Any], Any]:
        return lambda x: matrix @ form.read("the input", x).ravel()

    @property
    def has_adjoint(self) -> bool:
        return self._backward is not None

    def forward(self, x: Array) -> Array:
        return self.outputs.read("a later result", self._forward(self.inputs.native(x)))

    def backward(self, y: Array) -> Array:
        return self.inputs.read("the result of adjoint", self._backward(self.outputs.native(y)))

    @functools.cached_property
    def gain(self) -> float:
        """A rough norm, from below, to measure rounding by."""
        x, gain = np.random.default_rng(0).normal(size=self.inputs.shape), 0.0
        for _ in range(4 if self.has_adjoint else 1):
            y = self.forward(x / np.linalg.norm(x))
            if not 0 < (length := float(np.linalg.norm(y))) < np.inf:
                break
            gain = max(gain, length)
            if self.has_adjoint and not (x := self.backward(y / length)).any():
                break
        return gain

    def strongest_input(self) -> Array:
        """The input that is stretched most: exactly for small maps, and nearly for large ones."""
        size = self.inputs.size
        if size <= _LARGEST_DENSE or not self.has_adjoint:
            if size > _LARGEST_WITHOUT_ADJOINT:
                raise ValueError(f"the norm on {size:,} inputs needs adjoint=, or a smaller like=")
            require_memory(16.0 * size * (size + self.outputs.size), "The dense operator")
            rows = np.array([self.forward(unit).ravel() for unit in np.eye(size)])
            rows = np.nan_to_num(rows / (self.gain or 1), posinf=0, neginf=0)
            return np.linalg.eigh(rows @ rows.T)[1][:, -1].reshape(self.inputs.shape)
        start = np.random.default_rng(0).normal(size=(size, 1))
        if self.gain:
            gram = LinearOperator((size, size), self._gram_product, dtype=np.float64)
            with warnings.catch_warnings(action="ignore"):  # any iterate bounds the norm from below
                start = lobpcg(gram, start, tol=1e-6, maxiter=400)[1]
        return start.reshape(self.inputs.shape)

    def _gram_product(self, x: Array) -> Array:
        return np.nan_to_num(self.backward(self.forward(x) / self.gain).ravel() / self.gain)


def _matrix_inputs(matrix: Any, like: Any, grid: Shape | None) -> Form:
    if like is None:
        fields = matrix.domain if isinstance(matrix, Operator) else ()
        planes = [plane for field in fields if not field.is_flat for plane in field.planes]
        is_image = len(fields) == len(planes) == 1
        like = np.zeros(grid or (planes[0] if is_image else matrix.shape[1]))
        if grid and like.size != matrix.shape[1]:
            like = np.zeros(matrix.shape[1])
        return Form("the input of operator", like)
    form = Form.of_input(like, grid)
    if form.size != matrix.shape[1]:
        raise ValueError(f"like has {form.size} entries, but operator has shape {matrix.shape}")
    return form
