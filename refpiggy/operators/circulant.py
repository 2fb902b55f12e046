"""Banks of large filters: explicit as products of sparse circulant factors, applied by FFT."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse as sparse

from .._arguments import Array, Indices, Parameters, Shape, one_of
from .._simd import WIDTH
from ..layout import Field
from ..memory import require_memory
from .base import Leaf, Operator
from .cascades import Cascades, Taps
from .fourier import FourierBank, fourier_bank
from .reflection import reflected_norm_bound

BORDERS = ("wrap", "reflect")
_BYTES_PER_ENTRY = 40.0  # a value, an index, and the copies made while assembling
_ADVICE = "Products with `@` need no assembled matrix."


def _reflected_length(length: int, radius: int) -> int:
    """A period on which no filter can tell that the reflected image was cut off."""
    roomy = WIDTH * scipy.fft.next_fast_len(-(-(length + 2 * radius) // WIDTH), real=True)
    return int(min(2 * length, roomy))


class Circulant(Leaf):
    """out[i, n] = Σ_m filter_i[m] · u[n + m], where u repeats or is reflected beyond its border.

    Reflection extends the image to a larger periodic `grid`, and the bands are cropped again.
    """

    def __init__(self, filters: Cascades, shape: Shape, border: str = "wrap") -> None:
        one_of("border", border, BORDERS)
        self.filters, self.image_shape, self.border, self.grid = filters, shape, border, shape
        if border == "reflect":
            rows, columns = map(_reflected_length, shape, filters.radii())
            self.grid = rows, columns
        planes = 2 * len(filters.bands) + 2 * len(filters.factors)
        require_memory(8.0 * planes * self.grid[0] * self.grid[1], f"Filtering {shape} pixels")
        self.domain, self.codomain = (Field((shape,)),), (Field((shape,) * len(filters.bands)),)

    @property
    def parameters(self) -> Parameters:
        return self.filters.parameters

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return Circulant(self.filters.with_parameters(values), self.image_shape, self.border)

    def transposed(self) -> Operator:
        return _TransposedCirculant(self)

    @functools.cached_property
    def sources(self) -> Indices:
        """The pixel that each point of the grid shows. The image is its top left corner."""
        extra = np.subtract(self.grid, self.image_shape)
        pixels = np.arange(self.shape[1]).reshape(self.image_shape)
        padded = np.pad(pixels, np.column_stack([extra // 2, extra - extra // 2]), "symmetric")
        return np.roll(padded, tuple(-(extra // 2)), axis=(0, 1))

    def _extended(self, images: Array) -> Array:
        if self.border == "wrap":
            return images
        return images.reshape(len(images), -1).take(self.sources, axis=1)

    @functools.cached_property
    def _periodic(self) -> tuple[FourierBank, float]:
        filters, norm = self.filters.folded(self.grid)
        return fourier_bank(filters), norm

    @property
    def bank(self) -> FourierBank:
        return self._periodic[0]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_periodic"}

    def multiply(self, source: Array, target: Array, gain: float, add: bool, threads: int) -> None:
        for image, bands in zip(self._extended(source[:, 0]), target, strict=True):
            self.bank.correlate(image, bands, gain, add, threads)

    def pullback(self, left: Array, right: Array) -> Parameters:
        images = self._extended(right.reshape(len(right), *self.image_shape))
        return self.filters.pullback(left.reshape(len(left), -1, *self.image_shape), images)

    def bound_blocks(self) -> Array:
        if self.border == "wrap":
            return np.array([[self._periodic[1]]])
        radii = self.filters.radii()
        box = [min(2 * r + 1, 2 * n) for r, n in zip(radii, self.image_shape, strict=True)]
        filters = np.fft.fftshift(self.filters.folded((box[0], box[1]))[0], axes=(1, 2))
        # A box of one whole period gets odd sides by sharing its first line with the far end.
        for axis in (1, 2):
            if filters.shape[axis] % 2 == 0:
                lines = np.moveaxis(filters, axis, 0)
                lines[0] /= 2
                filters = np.moveaxis(np.concatenate([lines, lines[:1]]), 0, axis)
        return np.array([[reflected_norm_bound(filters, self.image_shape)]])

    def tocsr(self) -> sparse.csr_array:
        bands, entries = [], 0
        for weight, band in zip(self.filters.weights, self.filters.bands, strict=True):
            taps = Taps(np.zeros(1, np.int64), np.zeros(1, np.int64), np.array([weight]))
            for k in band:
                factor = self.filters.factors[k].merged(self.grid)
                taps = taps.convolved(factor).merged(self.grid)
            bands.append(taps)
            entries += len(taps.values) * self.shape[1]
        require_memory(_BYTES_PER_ENTRY * entries, f"A matrix of {entries:,} entries", _ADVICE)
        blocks = [_matrix(taps, self.image_shape, self.grid) @ self._extension() for taps in bands]
        return sparse.csr_array(sparse.vstack(blocks, format="csr")).sorted_indices()

    def factors(self) -> list[sparse.csr_array]:
        """One factor for the weights, one for each stage of the cascades, and the extension.

        Bands that start with the same filters share those rows.
        """
        filters, points = self.filters, self.grid[0] * self.grid[1]
        taps = [factor.merged(self.grid) for factor in filters.factors]
        depths = range(len(filters.bands[0]) + 1)
        stages = [sorted({band[:depth] for band in filters.bands}) for depth in depths]
        entries = points * sum(len(taps[path[-1]].values) for paths in stages[1:] for path in paths)
        require_memory(_BYTES_PER_ENTRY * entries, f"Factors of {entries:,} entries", _ADVICE)
        matrices = [_matrix(each, self.grid, self.grid) for each in taps]
        factors = [self._extension()]
        for before, after in itertools.pairwise(stages):
            blocks = [
                [matrices[path[-1]] if path[:-1] == start else None for start in before]
                for path in after
            ]
            factors.append(sparse.block_array(blocks, format="csr"))
        corner = np.arange(points).reshape(self.grid)[: self.image_shape[0], : self.image_shape[1]]
        picked = np.add.outer([points * stages[-1].index(band) for band in filters.bands], corner)
        gains = np.repeat(filters.weights, corner.size)
        factors.append(_rows(gains[:, None], picked.reshape(-1, 1), points * len(stages[-1])))
        return factors[::-1]

    def _extension(self) -> sparse.csr_array:
        return _rows(np.ones(1), self.sources.reshape(-1, 1), self.shape[1])


def _rows(values: Array, columns: Indices, width: int) -> sparse.csr_array:
    """The matrix with equally many entries in each row."""
    index_type = sparse.get_index_dtype(maxval=max(width, columns.size))
    starts = np.arange(len(columns) + 1, dtype=index_type) * columns.shape[1]
    entries = np.broadcast_to(values, columns.shape).flatten(), columns.astype(index_type).ravel()
    return sparse.csr_array((*entries, starts), shape=(len(columns), width))


def _matrix(taps: Taps, corner: Shape, grid: Shape) -> sparse.csr_array:
    """The rows of a filter's circulant matrix for the top left `corner` of the grid."""
    i, j = (np.arange(length)[:, None] for length in corner)
    columns = (i + taps.rows)[:, None] % grid[0] * grid[1] + (j + taps.columns) % grid[1]
    return _rows(taps.values, columns.reshape(corner[0] * corner[1], -1), grid[0] * grid[1])


class _TransposedCirculant(Leaf):
    def __init__(self, original: Circulant) -> None:
        self.original, self.domain, self.codomain = original, original.codomain, original.domain

    @property
    def parameters(self) -> Parameters:
        return self.original.parameters

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return self.original.with_parameters(values).T

    def transposed(self) -> Operator:
        return self.original

    def multiply(self, source: Array, target: Array, gain: float, add: bool, threads: int) -> None:
        original = self.original
        for bands, image in zip(source, target[:, 0], strict=True):
            summed: Any = original.bank.transpose(bands, gain, threads)
            if original.border == "reflect":
                summed = np.bincount(original.sources.ravel(), summed.ravel()).reshape(image.shape)
            np.add(summed, image if add else 0.0, out=image)

    def pullback(self, left: Array, right: Array) -> Parameters:
        return self.original.pullback(right, left)

    def bound_blocks(self) -> Array:
        return self.original.block_norms.T

    def tocsr(self) -> sparse.csr_array:
        return sparse.csr_array(self.original.tocsr().T)

    def factors(self) -> list[sparse.csr_array]:
        return [sparse.csr_array(factor.T) for factor in reversed(self.original.factors())]
