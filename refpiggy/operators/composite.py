"""Sums, products and block matrices of operators."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters
from ..layout import Field, Space, block_slices
from .base import Expansion, Operator, Slot, add_gradients, as_operator


def _common_space(spaces: Sequence[Space], what: str) -> Space | None:
    """The space that operators share, if any; a flat field adopts the others' geometry."""
    sizes = {sum(field.size for field in space) for space in spaces}
    if len(sizes) > 1:
        raise ValueError(f"{what} must agree in size, but have {sorted(sizes)}")
    if len({tuple(field.size for field in space) for space in spaces}) > 1:
        return None
    shared = []
    for fields in zip(*spaces, strict=True):
        shaped = {field for field in fields if not field.is_flat}
        if len(shaped) > 1:
            return None
        shared.append(shaped.pop() if shaped else fields[0])
    return tuple(shared)


class _Composite(Operator):
    """Parts whose fields do not line up still combine, as the one assembled matrix."""

    parts: list[Operator]
    lines_up = True

    def _settle(self, spaces: Sequence[Space], what: str) -> Space:
        space = _common_space(spaces, what)
        self.lines_up &= space is not None
        return space or (Field.flat(sum(field.size for field in spaces[0])),)

    def _finish(self) -> None:
        if not self.lines_up:
            self.codomain, self.domain = ((Field.flat(size),) for size in self.shape)

    @functools.cached_property
    def _assembled(self) -> Operator:
        return as_operator(self.tocsr())

    @functools.cached_property
    def parameters(self) -> Parameters:
        return {name: value for part in self.parts for name, value in part.parameters.items()}

    def bound_blocks(self) -> Array:
        return self._bound_parts() if self.lines_up else self._assembled.block_norms

    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        expand = self._expand_parts if self.lines_up else self._assembled.expand
        expand(into, source, target, scale)

    @abstractmethod
    def _bound_parts(self) -> Array: ...

    @abstractmethod
    def _expand_parts(
        self, into: Expansion, source: list[Slot], target: list[Slot], scale: float
    ) -> None: ...


class Sum(_Composite):
    """Σ scale · operator"""

    def __init__(self, terms: Sequence[tuple[float, Operator]]) -> None:
        self.terms = list(terms)
        self.parts = [part for _, part in terms]
        self.domain = self._settle([part.domain for part in self.parts], "summands' columns")
        self.codomain = self._settle([part.codomain for part in self.parts], "summands' rows")
        self._finish()

    def tocsr(self) -> sparse.csr_array:
        matrices = [scale * part.tocsr() for scale, part in self.terms]
        return sparse.csr_array(sum(matrices[1:], matrices[0]))

    def transposed(self) -> Operator:
        return Sum([(scale, part.T) for scale, part in self.terms])

    def _bound_parts(self) -> Array:
        return np.sum([abs(scale) * part.block_norms for scale, part in self.terms], axis=0)

    def _expand_parts(
        self, into: Expansion, source: list[Slot], target: list[Slot], scale: float
    ) -> None:
        for factor, part in self.terms:
            part.expand(into, source, target, scale * factor)

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return Sum([(scale, part.with_parameters(values)) for scale, part in self.terms])

    def pullback(self, left: Array, right: Array) -> Parameters:
        return add_gradients(
            {name: scale * gradient for name, gradient in part.pullback(left, right).items()}
            for scale, part in self.terms
        )


class Product(_Composite):
    """outer @ inner, kept as factors."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        self.outer, self.inner, self.parts = outer, inner, [outer, inner]
        self.domain, self.codomain = inner.domain, outer.codomain
        self.middle = self._settle([outer.domain, inner.codomain], "the factors of a product")
        self._finish()

    def tocsr(self) -> sparse.csr_array:
        return sparse.csr_array(self.outer.tocsr() @ self.inner.tocsr())

    def transposed(self) -> Operator:
        return Product(self.inner.T, self.outer.T)

    def _bound_parts(self) -> Array:
        return self.outer.block_norms @ self.inner.block_norms

    def _expand_parts(
        self, into: Expansion, source: list[Slot], target: list[Slot], scale: float
    ) -> None:
        middle = into.vector(self.middle)
        self.inner.expand(into, source, middle, 1.0)
        self.outer.expand(into, middle, target, scale)

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return Product(self.outer.with_parameters(values), self.inner.with_parameters(values))

    def pullback(self, left: Array, right: Array) -> Parameters:
        parts = []
        if self.outer.parameters:
            parts.append(self.outer.pullback(left, self.inner.apply(right)))
        if self.inner.parameters:
            parts.append(self.inner.pullback(self.outer.T.apply(left), right))
        return add_gradients(parts)


class Block(_Composite):
    """A block matrix from rows of operators or SciPy matrices, with None for a zero block."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        self.rows = [[None if cell is None else as_operator(cell) for cell in row] for row in rows]
        if len({len(row) for row in self.rows}) != 1:
            raise ValueError("rows of a block matrix must have the same number of blocks")
        self.cells = [
            (i, j, cell)
            for i, row in enumerate(self.rows)
            for j, cell in enumerate(row)
            if cell is not None
        ]
        self.parts = [cell for *_, cell in self.cells]
        self._row_spaces = self._spaces(self.rows, "codomain", "row")
        self._column_spaces = self._spaces(zip(*self.rows, strict=True), "domain", "column")
        self.codomain = sum(self._row_spaces, ())
        self.domain = sum(self._column_spaces, ())
        self._finish()

    def _spaces(self, lines: Iterable[Sequence[Any]], side: str, kind: str) -> list[Space]:
        found = [[getattr(cell, side) for cell in line if cell is not None] for line in lines]
        if not all(found):
            raise ValueError(f"every {kind} of a block matrix needs a block that is not None")
        return [self._settle(spaces, f"the blocks in a {kind}") for spaces in found]

    def _slices(self, measure: Any) -> Iterable[tuple[slice, slice, Operator]]:
        """Each cell with its rows and columns, counted by `measure` of a space."""
        rows, columns = (
            block_slices(tuple(Field.flat(measure(space)) for space in spaces))
            for spaces in (self._row_spaces, self._column_spaces)
        )
        return ((rows[i], columns[j], cell) for i, j, cell in self.cells)

    def tocsr(self) -> sparse.csr_array:
        matrices = [[None if cell is None else cell.tocsr() for cell in row] for row in self.rows]
        return sparse.block_array(matrices, format="csr")

    def transposed(self) -> Operator:
        columns = zip(*self.rows, strict=True)
        return Block([[None if cell is None else cell.T for cell in line] for line in columns])

    def _bound_parts(self) -> Array:
        norms = np.zeros((len(self.codomain), len(self.domain)))
        for rows, columns, cell in self._slices(len):
            norms[rows, columns] = cell.block_norms
        return norms

    def _expand_parts(
        self, into: Expansion, source: list[Slot], target: list[Slot], scale: float
    ) -> None:
        for rows, columns, cell in self._slices(len):
            cell.expand(into, source[columns], target[rows], scale)

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return Block([[cell and cell.with_parameters(values) for cell in row] for row in self.rows])

    def pullback(self, left: Array, right: Array) -> Parameters:
        return add_gradients(
            cell.pullback(left[:, rows], right[:, columns])
            for rows, columns, cell in self._slices(lambda space: sum(f.size for f in space))
            if cell.parameters
        )


class Embedding(Operator):
    """An operator that reads only the given `blocks` of a larger `domain`, padded with zeros."""

    def __init__(self, part: Operator, domain: Space, blocks: Sequence[int]) -> None:
        self.part, self.blocks = part, list(blocks)
        self.domain, self.codomain = domain, part.codomain
        self._slices = [block_slices(domain)[block] for block in blocks]

    def _gather(self, vectors: Any) -> Any:
        parts = [vectors[:, part] for part in self._slices]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    @property
    def parameters(self) -> Parameters:
        return self.part.parameters

    def tocsr(self) -> sparse.csr_array:
        matrix = self.part.tocsr()
        columns = self._gather(np.arange(self.shape[1])[None])[0]
        return sparse.csr_array((matrix.data, columns[matrix.indices], matrix.indptr), self.shape)

    def transposed(self) -> Operator:
        return _Transposed(self)

    def bound_blocks(self) -> Array:
        norms = np.zeros((len(self.codomain), len(self.domain)))
        norms[:, self.blocks] = self.part.block_norms
        return norms

    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        self.part.expand(into, [source[block] for block in self.blocks], target, scale)

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return Embedding(self.part.with_parameters(values), self.domain, self.blocks)

    def pullback(self, left: Array, right: Array) -> Parameters:
        return self.part.pullback(left, self._gather(right))


def embed(part: Operator, domain: Space, blocks: Sequence[int]) -> Operator:
    """`part` as an operator on `domain`, of which it reads the given blocks."""
    fields = tuple(domain[block] for block in blocks)
    if [field.size for field in fields] != [field.size for field in part.domain]:
        raise ValueError(f"blocks {list(blocks)} differ in size from the operator's own domain")
    if _common_space([fields, part.domain], "blocks") != fields:
        raise ValueError(f"blocks {list(blocks)} lie on other grids than the operator's own domain")
    if part.domain == domain and list(blocks) == list(range(len(domain))):
        return part
    return Embedding(part, domain, blocks)


class _Transposed(Operator):
    def __init__(self, original: Embedding) -> None:
        self.original, self.domain, self.codomain = original, original.codomain, original.domain

    @property
    def parameters(self) -> Parameters:
        return self.original.parameters

    def tocsr(self) -> sparse.csr_array:
        return sparse.csr_array(self.original.tocsr().T)

    def transposed(self) -> Operator:
        return self.original

    def bound_blocks(self) -> Array:
        return self.original.block_norms.T

    def expand(self, into: Expansion, source: list[Slot], target: list[Slot], scale: float) -> None:
        written = [target[block] for block in self.original.blocks]
        self.original.part.T.expand(into, source, written, scale)

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return self.original.with_parameters(values).T

    def pullback(self, left: Array, right: Array) -> Parameters:
        return self.original.pullback(right, left)
