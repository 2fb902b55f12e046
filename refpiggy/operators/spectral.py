"""The gradient of an image's trigonometric interpolant, sampled on a finer grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse as sparse

from .._arguments import Array, Parameters, Shape
from ..layout import Field
from ..memory import require_memory
from .base import Leaf, Operator

_BYTES_PER_ENTRY = 48.0


def _resampling_matrices(size: int, factor: int) -> tuple[Array, Array]:
    """From `size` periodic samples to the interpolant, and its slope, at steps of 1 / factor."""
    frequencies = 2 * np.pi * np.fft.fftfreq(size)
    phases = np.outer(np.arange(size * factor) / factor, frequencies)
    values, slopes = np.cos(phases).mean(axis=1), -(frequencies * np.sin(phases)).mean(axis=1)
    values[factor::factor] = 0  # exactly, so that these entries are not stored
    offsets = np.arange(size * factor)[:, None] - factor * np.arange(size)
    return values[offsets], slopes[offsets]


def _slope_symbol(size: int, axis: int) -> Any:
    return (2j * np.pi * np.fft.rfftfreq(size)).reshape(-1, *(1,) * (-1 - axis))


def _refine(spectra: Any, size: int, factor: int, axis: int) -> Array:
    """Samples on the finer grid, from half spectra, which are overwritten."""
    if size % 2 == 0 and factor > 1:  # the Nyquist term is shared by two frequencies
        np.moveaxis(spectra, axis, 0)[-1] /= 2
    return scipy.fft.irfft(spectra, size * factor, axis, norm="forward", overwrite_x=True)


class SpectralGradient(Leaf):
    """u ↦ ∇U(i / n, j / n) / n², ordered [component, row, column], for n = `factor`.

    U is the real trigonometric polynomial of least degree and norm through the pixels, so it is
    periodic. Products go through FFTs; `factors()` is the definition.
    """

    def __init__(self, grid: Shape, factor: int, is_transposed: bool = False) -> None:
        self.grid, self.factor, self.is_transposed = grid, factor, is_transposed
        ends = (Field((grid,)),), (Field(((factor * grid[0], factor * grid[1]),) * 2),)
        self.domain, self.codomain = ends[::-1] if is_transposed else ends

    def factors(self) -> list[sparse.csr_array]:
        """One matrix acts along the columns of the image, the other along its rows."""
        (rows, columns), n = self.grid, self.factor
        entries = 2 * n * rows * columns * (n * rows + columns)
        require_memory(_BYTES_PER_ENTRY * entries, f"The explicit factors of {entries:,} entries")
        down = [
            sparse.kron(matrix / n, sparse.eye_array(n * columns), format="csr")
            for matrix in _resampling_matrices(rows, n)[::-1]
        ]
        across = [
            sparse.kron(sparse.eye_array(rows), matrix / n, format="csr")
            for matrix in _resampling_matrices(columns, n)
        ]
        factors = [sparse.block_diag(down), sparse.vstack(across)]
        if self.is_transposed:
            factors = [matrix.T for matrix in reversed(factors)]
        return [sparse.csr_array(matrix) for matrix in factors]

    def tocsr(self) -> sparse.csr_array:
        entries = self.shape[0] * self.shape[1]
        job = f"The explicit matrix of {entries:,} entries"
        require_memory(_BYTES_PER_ENTRY * entries, job, "Use its factors().")
        outer, inner = self.factors()
        return outer @ inner

    def multiply(self, source: Array, target: Array, gain: float, add: bool, threads: int) -> None:
        product = self._gather if self.is_transposed else self._spread
        with scipy.fft.set_workers(threads):
            for planes, out in zip(source, target, strict=True):
                result = product(planes, gain / self.factor**2)
                if add:
                    out += result
                else:
                    out[...] = result

    def _spread(self, image: Array, gain: float) -> Array:
        rows, columns = self.grid
        spectrum = scipy.fft.rfft(gain * image[0], axis=-2, norm="forward")
        spectra = np.stack([spectrum * _slope_symbol(rows, -2), spectrum])
        spectra = scipy.fft.rfft(_refine(spectra, rows, self.factor, -2), norm="forward")
        spectra[1] *= _slope_symbol(columns, -1)
        return _refine(spectra, columns, self.factor, -1)

    def _gather(self, field: Array, gain: float) -> Array:
        rows, columns = self.grid
        spectra = scipy.fft.rfft(field)[..., : columns // 2 + 1]
        spectra[1] *= -_slope_symbol(columns, -1)
        spectra = scipy.fft.rfft(scipy.fft.irfft(spectra, columns), axis=-2)[:, : rows // 2 + 1]
        spectrum = spectra[1] - spectra[0] * _slope_symbol(rows, -2)
        return gain * scipy.fft.irfft(spectrum, rows, axis=-2)

    def transposed(self) -> Operator:
        return SpectralGradient(self.grid, self.factor, not self.is_transposed)

    def bound_blocks(self) -> Array:
        highest = [2 * np.pi * (size // 2) / size for size in self.grid]
        return np.array([[np.linalg.norm(highest) / self.factor * (1 + 1e-14)]])

    @property
    def parameters(self) -> Parameters:
        return {}

    def with_parameters(self, values: Mapping[str, Array]) -> Operator:
        return self

    def pullback(self, left: Array, right: Array) -> Parameters:
        return {}
