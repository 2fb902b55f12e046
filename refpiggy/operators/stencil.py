"""Sparse matrices that are sums of weighted shifts between planes: filters and differences."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Indices, Parameters, finite_array
from .._jit import kernel
from .._simd import WIDTH, load, store, total, zeros
from ..layout import Field
from ..memory import require_memory
from .base import Leaf, Operator, add_gradients, require_rows

_SYMBOL_SAMPLES_PER_DEGREE = 12


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which entries a stencil has. It is built once per grid; learning rewrites only weights.

    A row (target, source, di, dj) of `taps` adds plane `source` at [i + di, j + dj] to plane
    `target` at [i, j], wherever both exist.
    """

    domain: Field
    codomain: Field
    taps: Indices

    @functools.cached_property
    def T(self) -> "Pattern":
        return Pattern(
            self.codomain, self.domain, self.taps[:, [1, 0, 2, 3]] * np.array([1, 1, -1, -1])
        )

    @functools.cached_property
    def windows(self) -> Indices:
        """Per tap, the rectangle of entries that it joins.

        Columns: first row index, first column index, the two row lengths, height, width.
        """
        target, source, shift = self.taps[:, 0], self.taps[:, 1], self.taps[:, 2:]
        target_shape = np.array(self.codomain.planes)[target]
        source_shape = np.array(self.domain.planes)[source]
        corner = np.maximum(-shift, 0)
        extent = np.maximum(np.minimum(target_shape, source_shape - shift) - corner, 0)
        moved = corner + shift
        first_row = self.codomain.starts[target] + corner[:, 0] * target_shape[:, 1] + corner[:, 1]
        first_column = self.domain.starts[source] + moved[:, 0] * source_shape[:, 1] + moved[:, 1]
        lengths = target_shape[:, 1], source_shape[:, 1]
        return np.column_stack([first_row, first_column, *lengths, extent])

    @functools.cached_property
    def overhang(self) -> tuple[int, int]:
        """How many lines and columns the taps reach past their source planes."""
        target_columns = np.array(self.codomain.planes)[self.taps[:, 0], 1]
        source_columns = np.array(self.domain.planes)[self.taps[:, 1], 1]
        di, dj = self.taps[:, 2], self.taps[:, 3]
        sideways = np.maximum(-dj, target_columns + dj - source_columns)
        return int(np.abs(di).max(initial=0)), int(sideways.max(initial=0))


class Stencil(Leaf):
    """The matrix Σ_t weights[t] · (shift matrix of tap t).

    `names` lists the named tap arrays that make up `weights`, in order, with their shapes.
    """

    def __init__(
        self,
        pattern: Pattern,
        weights: Array,
        names: tuple[tuple[str, tuple[int, ...]], ...] = (),
    ) -> None:
        self.pattern, self.weights, self.names = pattern, weights, names
        self.domain, self.codomain = (pattern.domain,), (pattern.codomain,)

    def _split(self, values: Array) -> list[Parameters]:
        parts, start = [], 0
        for name, shape in self.names:
            stop = start + int(np.prod(shape))
            parts.append({name: values[start:stop].reshape(shape)})
            start = stop
        return parts

    @functools.cached_property
    def parameters(self) -> Parameters:
        return {name: taps for part in self._split(self.weights) for name, taps in part.items()}

    def tocsr(self) -> sparse.csr_array:
        used = self.weights != 0
        windows = self.pattern.windows[used]
        counts = windows[:, 4] * windows[:, 5]
        require_memory(48.0 * counts.sum(), f"The explicit matrix of {counts.sum():,} entries")
        rows, columns = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for first_row, first_column, row_length, column_length, height, width in windows:
            i, j = np.ogrid[:height, :width]
            rows.append((first_row + i * row_length + j).ravel())
            columns.append((first_column + i * column_length + j).ravel())
        index_type = sparse.get_index_dtype(maxval=max(*self.shape, counts.sum()))
        positions = [np.concatenate(parts).astype(index_type) for parts in (rows, columns)]
        values = np.repeat(self.weights[used], counts)
        return sparse.csr_array((values, tuple(positions)), shape=self.shape)

    def transposed(self) -> Operator:
        return Stencil(self.pattern.T, self.weights, self.names)

    def bound_blocks(self) -> Array:
        return np.array([[_symbol_bound(self.pattern.taps.tobytes(), self.weights.tobytes())]])

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        if not self.parameters.keys() & values.keys():
            return self
        taps = {**self.parameters, **values}
        for name, shape in self.names:
            if (given := finite_array(name, taps[name]).shape) != shape:
                raise ValueError(f"{name} must keep its shape {shape}, but has {given}")
        weights = np.concatenate([np.ravel(taps[name]) for name, _ in self.names])
        return Stencil(self.pattern, weights.astype(np.float64), self.names)

    def pullback(self, left: Array, right: Array) -> Parameters:
        if not self.names:
            return {}
        require_rows("left", left, self.shape[0])
        require_rows("right", right, self.shape[1])
        gradient = np.zeros(len(self.weights))
        for pair in zip(left, right, strict=True):
            rows, columns = (np.require(vector, np.float64, ("C", "W")) for vector in pair)
            partial = np.zeros((len(gradient), WIDTH))
            _add_window_products(gradient, partial, self.pattern.windows, rows, columns)
        return add_gradients(self._split(gradient))


@functools.lru_cache(maxsize=64)
def _symbol_bound(tap_bytes: bytes, weight_bytes: bytes) -> float:
    """A bound on the norm of the stencil on the infinite grid, of which any grid's is a part."""
    taps, weights = np.frombuffer(tap_bytes, np.int64).reshape(-1, 4), np.frombuffer(weight_bytes)
    largest = np.abs(weights).max(initial=0.0)
    if largest == 0:
        return 0.0
    taps, weights = taps[weights != 0], weights[weights != 0] / largest
    taps = taps - taps.min(axis=0)
    boxes = np.zeros(taps.max(axis=0) + 1)
    np.add.at(boxes, tuple(taps.T), weights)
    if len(boxes) < boxes.shape[1]:
        boxes = boxes.swapaxes(0, 1)
    by_magnitudes = np.linalg.norm(np.abs(boxes).sum(axis=(2, 3)), 2) ** 2

    # The Gram matrix of the symbol is a trigonometric polynomial. Between n samples of one of
    # degree d, it exceeds its sampled maximum by at most 1 / cos(π d / n) (Ehlich and Zeller).
    degrees = np.array(boxes.shape[2:]) - 1
    counts = np.maximum(_SYMBOL_SAMPLES_PER_DEGREE * degrees, 1)
    symbol = np.fft.rfft2(boxes, s=tuple(counts))
    gram = np.einsum("taij,tbij->abij", symbol.conj(), symbol)
    sampled = np.abs(gram).sum(axis=1).max()  # Gershgorin; exact for independent planes
    by_samples = sampled / np.cos(np.pi * degrees / counts).prod()
    return float(largest * np.sqrt(min(by_magnitudes, by_samples)) * (1 + 1e-14))


@kernel
def _add_window_products(
    sums: Array, partial: Array, windows: Indices, left: Array, right: Array
) -> None:
    # Rows outermost, so that all taps find their row in the cache.
    tallest = 0
    for tap in range(len(windows)):
        tallest = max(tallest, windows[tap, 4])
    for i in range(tallest):
        for tap in range(len(windows)):
            if i >= windows[tap, 4]:
                continue
            a, b = windows[tap, 0] + i * windows[tap, 2], windows[tap, 1] + i * windows[tap, 3]
            width, row = windows[tap, 5], zeros(WIDTH)
            for j in range(0, width - WIDTH + 1, WIDTH):
                row += load(left, a + j) * load(right, b + j)
            rest = 0.0
            for j in range(width - width % WIDTH, width):
                rest += left[a + j] * right[b + j]
            store(partial, tap * WIDTH, load(partial, tap * WIDTH) + row)
            sums[tap] += rest
    for tap in range(len(windows)):
        sums[tap] += total(load(partial, tap * WIDTH))
