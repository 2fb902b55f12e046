"""Periodic correlation of an image with many filters, and its transpose, by FFT."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

from .._arguments import Array, Indices, Shape
from .._simd import WIDTH
from ..threads import map_in_threads
from .fourier_kernels import ENTRY, Axis, from_spectrum, to_spectrum

# The kernels' cost grows with the prime factors of a length; SciPy's does not.
_LARGEST_RADIX = 257
# The bands are summed in this many groups whatever the threads, so that rounding is the same.
_GROUPS = 4
_SMALLEST_SHARED_SIZE = 500_000
_NO_FILTERS = np.zeros((0, 0, 0, ENTRY))
_ALONE = np.array([[0, -1]])


def _radices(length: int) -> list[int]:
    """Factors of `length`; the last one is what remains above the largest radix."""
    radices = []
    for radix in (4, 2, *range(3, _LARGEST_RADIX + 1, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices[::-1] + [length] * (length > 1)


@functools.lru_cache(maxsize=64)
def _axis(length: int) -> Axis:
    angles = -2 * np.pi * np.fft.fftfreq(length)
    roots = np.column_stack([np.cos(angles), np.sin(angles)])
    return Axis(np.array(_radices(length), dtype=np.int64), roots)


def _aligned(*shape: int) -> Array:
    """Uninitialised memory that starts on a cache line."""
    buffer = np.empty(math.prod(shape) + WIDTH)
    skip = -buffer.ctypes.data // 8 % WIDTH
    return buffer[skip : skip - WIDTH].reshape(shape)


def _located(planes: Array, pairs: Indices) -> tuple[Array, int, Shape, Indices]:
    """A stack whose rows are contiguous, in the kernels' terms."""
    between, pitch, _ = (stride // 8 for stride in planes.strides)
    count, rows, columns = planes.shape
    flat = as_strided(planes, ((count - 1) * between + (rows - 1) * pitch + columns,), (8,))
    return flat, pitch, (rows, columns), np.where(pairs < 0, -1, pairs * between)


class FourierBank:
    """Filters (bands, rows, columns) that are folded onto a periodic grid.

    Images fill the grid. Bands may be smaller; they are then its top left corner. The rows of all
    arrays must be contiguous. Filters that are zero cost nothing.
    """

    def __init__(self, filters: Array) -> None:
        self.grid: Shape = filters.shape[1], filters.shape[2]
        used = filters.any(axis=(1, 2))
        self._used, self._idle = np.flatnonzero(used), np.flatnonzero(~used)
        self._prepare(filters)

    def _prepare(self, filters: Array) -> None:
        self._axes = _axis(self.grid[0]), _axis(self.grid[1])
        self._strips = tuple(-(-length // WIDTH) for length in self.grid)
        self._pairs = np.append(self._used, [-1] * (len(self._used) % 2)).astype(int).reshape(-1, 2)
        cuts = np.linspace(0, len(self._pairs), min(_GROUPS, len(self._pairs)) + 1).astype(int)
        self._groups = [slice(*cuts[k : k + 2]) for k in range(len(cuts) - 1)]
        self._spectra, scratch = self._new_spectra(len(self._pairs)), self._scratch()
        signs = np.array([1, -1])[:, None, None] / math.prod(self.grid)
        for pair, spectrum in zip(self._pairs, self._spectra, strict=True):
            where = _located(filters[pair] * signs, np.array([[0, 1 if pair[1] >= 0 else -1]]))
            to_spectrum(*where, _NO_FILTERS, spectrum, self._axes, scratch)

    def _new_spectra(self, count: int) -> Array:
        return _aligned(count, self._strips[0], self.grid[1], ENTRY)

    def _scratch(self) -> tuple[Array, Array, Array]:
        # One entry more keeps the strips of a plane from sharing cache sets.
        plane = _aligned(self._strips[1], WIDTH * self._strips[0] + 1, ENTRY)
        strip = _aligned(WIDTH * self._strips[1], ENTRY)
        plane[:, self.grid[0] :] = strip[self.grid[1] :] = 0
        return plane, strip, _aligned(_LARGEST_RADIX + 1, ENTRY)

    def _each_group(self, work: Callable[[int, Any], None], scratch: Any, threads: int) -> None:
        """Call `work(group, scratch)`; each thread has its own scratch."""
        count = len(self._groups)
        shares = min(threads, count) if self._spectra.size >= _SMALLEST_SHARED_SIZE else 1

        def run(share: int) -> None:
            own = self._scratch() if share else scratch
            for group in range(share, count, shares):
                work(group, own)

        map_in_threads(run, range(shares), shares)

    def correlate(self, image: Array, bands: Array, gain: float, add: bool, threads: int) -> None:
        """bands[i][n] (+)= gain · Σ_m filters[i][m] image[n + m]"""
        if not add:
            bands[self._idle] = 0
        if len(self._used):
            self._correlate(image, bands, float(gain), add, threads)

    def transpose(self, bands: Array, gain: float, threads: int) -> Array:
        """The image gain · Σ_i filters[i] ∗ bands[i]."""
        if not len(self._used):
            return np.zeros(self.grid)
        return self._transpose(bands, float(gain), threads)

    def _correlate(self, image: Array, bands: Array, gain: float, add: bool, threads: int) -> None:
        spectrum, scratch = self._new_spectra(1)[0], self._scratch()
        to_spectrum(*_located(image[None], _ALONE), _NO_FILTERS, spectrum, self._axes, scratch)
        flat, pitch, shape, pairs = _located(bands, self._pairs)

        def work(group: int, own: Any) -> None:
            part = self._groups[group]
            chosen = pairs[part], self._spectra[part]
            from_spectrum(flat, pitch, shape, *chosen, spectrum, self._axes, own, gain, add)

        self._each_group(work, scratch, threads)

    def _transpose(self, bands: Array, gain: float, threads: int) -> Array:
        sums, scratch = self._new_spectra(len(self._groups)), self._scratch()
        flat, pitch, shape, pairs = _located(bands, self._pairs)

        def work(group: int, own: Any) -> None:
            part = self._groups[group]
            chosen = pairs[part], self._spectra[part]
            to_spectrum(flat, pitch, shape, *chosen, sums[group], self._axes, own)

        self._each_group(work, scratch, threads)
        for other in sums[1:]:
            sums[0] += other
        image = np.empty(self.grid)
        where = image.reshape(-1), self.grid[1], self.grid, _ALONE
        from_spectrum(*where, _NO_FILTERS, sums[0], self._axes, scratch, gain, False)
        return image


class _SciPyBank(FourierBank):
    """For grids with a large prime factor."""

    def _prepare(self, filters: Array) -> None:
        self._spectra = scipy.fft.rfft2(filters[self._used])

    def _correlate(self, image: Array, bands: Array, gain: float, add: bool, threads: int) -> None:
        spectrum = gain * scipy.fft.rfft2(image, workers=threads)
        for band, response in zip(self._used, self._spectra, strict=True):
            values = scipy.fft.irfft2(response.conj() * spectrum, self.grid, workers=threads)
            values = values[: bands.shape[1], : bands.shape[2]]
            bands[band] = bands[band] + values if add else values

    def _transpose(self, bands: Array, gain: float, threads: int) -> Array:
        total = sum(
            response * scipy.fft.rfft2(bands[band], self.grid, workers=threads)
            for band, response in zip(self._used, self._spectra, strict=True)
        )
        return scipy.fft.irfft2(gain * total, self.grid, workers=threads)


def fourier_bank(filters: Array) -> FourierBank:
    radices = _radices(filters.shape[1]) + _radices(filters.shape[2])
    return (FourierBank if max(radices, default=1) <= _LARGEST_RADIX else _SciPyBank)(filters)
