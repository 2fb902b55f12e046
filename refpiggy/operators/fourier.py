"""Periodic correlation of an image with many filters, and its transpose, by FFT."""

import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

from .._arguments import Array, Shape
from .._simd import WIDTH
from .fourier_kernels import ENTRY, Axis, Planes, from_spectrum, to_spectrum

# The kernels' cost grows with the prime factors of a length; SciPy's does not.
_LARGEST_RADIX = 257
# The bands are summed in this many groups whatever the threads, so that rounding is the same.
_GROUPS = 4
_SMALLEST_SHARED_SIZE = 200_000
_NO_FILTERS = np.zeros((0, 0, 0, ENTRY))
_ALONE, _BOTH = np.array([[0, -1]]), np.array([[0, 1]])


def _radices(length: int) -> list[int]:
    """Factors of `length`; the last one is what remains above the largest radix."""
    radices = []
    for radix in (8, 4, 2, *range(3, _LARGEST_RADIX + 1, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices[::-1] + [length] * (length > 1)


@functools.lru_cache(maxsize=64)
def _axis(length: int) -> Axis:
    angles = -2 * np.pi * np.fft.fftfreq(length)
    roots = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.array(_radices(length), dtype=np.int64), roots


def _aligned(*shape: int) -> Array:
    """Uninitialised memory that starts on a cache line."""
    buffer = np.empty(math.prod(shape) + WIDTH)
    skip = -buffer.ctypes.data // 8 % WIDTH
    return buffer[skip : skip - WIDTH].reshape(shape)


def _located(planes: Array) -> Planes:
    """A stack whose rows are contiguous, in the kernels' terms."""
    count, rows, columns = planes.shape
    if planes.flags.c_contiguous:
        return planes.reshape(-1), rows * columns, columns, rows, columns
    between, pitch = planes.strides[0] // 8, planes.strides[1] // 8
    flat = as_strided(planes, ((count - 1) * between + (rows - 1) * pitch + columns,), (8,))
    return flat, between, pitch, rows, columns


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Starting a thread would take as long as a product. A forked process needs its own."""
    return ThreadPoolExecutor(thread_name_prefix="refpiggy-fourier")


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
        self._spectra, self._local = self._new_spectra(len(self._pairs)), threading.local()
        count = min(_GROUPS, len(self._pairs)) if self._spectra.size >= _SMALLEST_SHARED_SIZE else 1
        cuts = itertools.pairwise(len(self._pairs) * k // count for k in range(count + 1))
        self._groups = [(self._pairs[a:b], self._spectra[a:b]) for a, b in cuts]
        signs, scratch = np.array([1, -1])[:, None, None] / math.prod(self.grid), self._scratch()
        for pair, spectrum in zip(self._pairs, self._spectra, strict=True):
            both, named = _located(filters[pair] * signs), _BOTH if pair[1] >= 0 else _ALONE
            to_spectrum(both, named, _NO_FILTERS, spectrum, self._axes, scratch)

    def _new_spectra(self, count: int) -> Array:
        return _aligned(count, self._strips[0], self.grid[1], ENTRY)

    def _scratch(self) -> tuple[Array, Array, Array]:
        # One entry more keeps the strips of a plane from sharing cache sets.
        plane = _aligned(self._strips[1], WIDTH * self._strips[0] + 1, ENTRY)
        strip = _aligned(WIDTH * self._strips[1], ENTRY)
        plane[:, self.grid[0] :] = strip[self.grid[1] :] = 0
        return plane, strip, _aligned(_LARGEST_RADIX + 1, ENTRY)

    def _workspace(self, threads: int) -> tuple[Array, list[Any]]:
        """A spectrum for each group and scratch for each thread, kept for the calling thread."""
        kept, shares = (
            vars(self._local).setdefault("by_threads", {}),
            min(threads, len(self._groups)),
        )
        if shares not in kept:
            scratch = [self._scratch() for _ in range(shares)]
            kept[shares] = self._new_spectra(len(self._groups)), scratch
        return kept[shares]

    def _each_group(self, work: Callable[[int, Any], None], scratch: list[Any]) -> None:
        """Call `work(group, scratch)` for all groups, on one thread for each scratch."""
        waiting = queue.SimpleQueue[int | None]()
        for group in (*range(len(self._groups)), *[None] * len(scratch)):
            waiting.put(group)

        def run(own: Any) -> None:
            while (group := waiting.get()) is not None:
                work(group, own)

        helping = [_helpers(os.getpid()).submit(run, own) for own in scratch[1:]]
        try:
            run(scratch[0])
        finally:
            for helper in helping:
                if not helper.cancel():  # one that has not started is no longer needed
                    helper.result()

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
        (spectra, scratch), stack = self._workspace(threads), _located(bands)
        to_spectrum(_located(image[None]), _ALONE, _NO_FILTERS, spectra[0], self._axes, scratch[0])

        def work(group: int, own: Any) -> None:
            from_spectrum(stack, *self._groups[group], spectra[0], self._axes, own, gain, add)

        self._each_group(work, scratch)

    def _transpose(self, bands: Array, gain: float, threads: int) -> Array:
        (sums, scratch), stack = self._workspace(threads), _located(bands)

        def work(group: int, own: Any) -> None:
            to_spectrum(stack, *self._groups[group], sums[group], self._axes, own)

        self._each_group(work, scratch)
        for group in range(1, len(sums)):
            np.add(sums[0], sums[group], out=sums[0])
        image = np.empty((1, *self.grid))
        chosen = _ALONE, _NO_FILTERS, sums[0]
        from_spectrum(_located(image), *chosen, self._axes, scratch[0], gain, False)
        return image[0]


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
