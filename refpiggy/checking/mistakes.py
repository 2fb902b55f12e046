"""What the gradient would be after each of the usual mistakes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._arguments import Array, Parameters
from .candidate import named_matrix
from .reference import Reference

_MOST_FILTERS = 512
_FLIPS = {
    (-2, -1): "the kernels are flipped in both axes, as convolution and correlation differ",
    (-2,): "the kernels are flipped upside down",
    (-1,): "the kernels are flipped left to right",
}
_TRANSPOSED = "the kernels are transposed: rows and columns have changed places"


class Mistake(NamedTuple):
    kind: str
    text: str
    gradient: Array


def slips(reference: Reference, name: str, given: Array) -> Iterator[Mistake]:
    """Mistakes made after the right problem was solved, the simplest first."""
    right, K = reference.grads[name], named_matrix(reference.subject.model, name)
    if K is not None:
        yield from _matrix_slips(K, right)
    elif right.ndim > 1:
        for axes, text in _FLIPS.items():
            yield Mistake("flipped", text, np.flip(right, axes))
        for moved in _reorderings(right, lambda array: array.swapaxes(-2, -1)):
            yield Mistake("transposed", _TRANSPOSED, moved)
        for moved in _reorderings(right, np.transpose):
            yield Mistake("column-major", "row-major and column-major order are mixed up", moved)
    yield from _swaps(reference, name)
    if K is None:
        yield from _permutations(right, given)
    first, second = (term.get(name) for term in reference.terms)
    if first is not None and second is not None:
        for text, gradient in (
            ("the term y X^T (dual times primal adjoint) is missing", right - second),
            ("the term Y x^T (dual adjoint times primal) is missing", right - first),
        ):
            yield Mistake("missing-term", f"of the two outer products, {text}", gradient)
        for term, values in (("y X^T", second), ("Y x^T", first)):
            yield Mistake("term-sign", f"the term {term} has the wrong sign", right - 2 * values)


def _reorderings(right: Array, transpose: Callable[[Array], Array]) -> Iterator[Array]:
    """The entries written in transposed order and read in the plain one, and the reverse."""
    yield transpose(right).reshape(right.shape)
    yield transpose(right.reshape(transpose(right).shape))


def _matrix_slips(K: sparse.csr_array, right: Array) -> Iterator[Mistake]:
    matrix = sparse.csr_array((right, K.indices, K.indptr), shape=K.shape)
    if K.shape[0] == K.shape[1]:
        yield Mistake("transposed", "the matrix is transposed", matrix[K.tocoo().coords[::-1]])
    yield Mistake("column-major", "the entries are in CSC order, not CSR", matrix.tocsc().data)


def _swaps(reference: Reference, name: str) -> Iterator[Mistake]:
    right = reference.grads[name]
    for other, gradient in reference.grads.items():
        if other != name and gradient.size == right.size:
            text = f"the components are swapped: this is the gradient in {other}"
            yield Mistake("swapped", text, gradient.reshape(right.shape))
            if gradient.ndim > 1:
                moved = gradient.swapaxes(-2, -1).reshape(right.shape)
                yield Mistake("swapped", f"{text}, transposed", moved)


def _permutations(right: Array, given: Array) -> Iterator[Mistake]:
    """The best order along each axis that counts filters, bands or components."""
    for axis in range(right.ndim - 2 if right.ndim > 2 else min(right.ndim, 1)):
        if not 1 < (count := right.shape[axis]) <= _MOST_FILTERS:
            continue
        rows = [np.moveaxis(array, axis, 0).reshape(count, -1) for array in (given, right)]
        order = linear_sum_assignment(cdist(*(r / (np.abs(r).max() or 1) for r in rows)))[1]
        if (order != np.arange(count)).any():
            shown = ", ".join(map(str, order[:12])) + (", ..." if count > 12 else "")
            text = (
                f"the filter order differs: along axis {axis}, the candidate holds the reference's "
                f"entries {shown} (counted from 0)"
            )
            yield Mistake("order", text, np.take(right, order, axis))


def misreadings(reference: Reference, names: Sequence[str]) -> Iterator[dict[str, Mistake]]:
    """Right gradients of the wrong problem, in which the filters are applied another way.

    Each costs a solve. Every rearrangement here is its own inverse, so it also maps gradients back.
    """
    subject = reference.subject
    filters = {name: taps for name, taps in subject.model.parameters.items() if taps.ndim > 1}

    def swapped(arrays: Parameters) -> Parameters:
        moved = dict(arrays)
        for (a, first), (b, second) in itertools.combinations(arrays.items(), 2):
            if first.shape == second.swapaxes(-2, -1).shape:
                turn = first.shape != second.shape
                moved[a], moved[b] = (x.swapaxes(-2, -1) if turn else x for x in (second, first))
        return moved

    def flipped(arrays: Parameters) -> Parameters:
        return {name: np.flip(taps, (-2, -1)) for name, taps in arrays.items()}

    def transposed(arrays: Parameters) -> Parameters:
        square = {name: taps for name, taps in arrays.items() if taps.shape[-2] == taps.shape[-1]}
        return arrays | {name: taps.swapaxes(-2, -1) for name, taps in square.items()}

    for kind, text, rearranged in (
        ("flipped", "the kernels flipped: it convolves where this one correlates", flipped),
        ("transposed", "the kernels transposed", transposed),
        ("swapped", "the components' filters swapped", swapped),
    ):
        changes, text = rearranged(filters), f"this is the gradient of the problem with {text}"
        if all(np.array_equal(changes[name], filters[name]) for name in filters):
            continue
        grads = subject.best_gradient([*names, *filters], changes).arrays
        grads = grads | rearranged({name: grads[name] for name in filters})
        yield {name: Mistake(kind, text, grads[name]) for name in names}
