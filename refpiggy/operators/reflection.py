"""A tight bound on the norm of a filter bank whose input is reflected at the border.

Reflection in both axes repeats an image four times, so the plain bound is twice the periodic one,
and would halve the steps. But a bank that is closed under flips sees the same energy in all four
copies. With G = Σ ψψᵀ, let Ḡ be its mean over the four flips. Then G ≤ Ḡ + (G − Ḡ)₊, and only the
last part needs the factor 4.
"""

import numpy as np
import scipy.fft
import scipy.linalg

from .._arguments import Array, Shape

_NEGLIGIBLE = 1e-13


def reflected_norm_bound(filters: Array, shape: Shape) -> float:
    """For `filters` (n, R, C) with odd sides, centred, on images of `shape`."""
    largest = np.abs(filters).max()
    if largest == 0:
        return 0.0
    filters = filters[filters.any(axis=(1, 2))] / largest
    plain = _mean_power(filters, shape)
    refined = plain + 4 * _mean_power(_excess(filters), shape)
    squared = min(refined.max(), 4 * plain.max())
    # The margins cover rounding, and the parts of the excess that were dropped as such.
    return float(largest * np.sqrt(squared + _NEGLIGIBLE * filters.size) * (1 + 1e-4))


def _excess(filters: Array) -> Array:
    """Filters whose Σ ψψᵀ is the positive part of G − Ḡ."""
    flips = np.concatenate([filters[:, ::a, ::b] for a in (1, -1) for b in (1, -1)])
    flips = flips.reshape(len(flips), -1)
    shares = np.repeat([0.75, -0.25, -0.25, -0.25], len(filters))
    # Flips f and g overlap as flip 0 does with flip f xor g.
    overlaps = np.split(flips @ flips[: len(filters)].T, 4)
    gram = np.block([[overlaps[f ^ g] for g in range(4)] for f in range(4)])
    squares, basis = scipy.linalg.eigh(gram)
    kept = squares > _NEGLIGIBLE * squares[-1]
    lengths, basis = np.sqrt(squares[kept]), basis[:, kept]
    values, vectors = scipy.linalg.eigh((basis * lengths).T * shares @ (basis * lengths))
    kept = values > _NEGLIGIBLE * squares[-1]
    mixing = (vectors[:, kept] * np.sqrt(values[kept])).T @ (basis / lengths).T
    return (mixing @ flips).reshape(-1, *filters.shape[1:])


def _mean_power(filters: Array, shape: Shape) -> Array:
    """Σ |Ψ|², averaged over flips, at the frequencies of the reflected image's cosines."""
    periods, sides = [2 * length for length in shape], filters.shape[1:]
    # Where the filters are short, their summed autocorrelation needs only a small grid.
    grid = [
        min(period, scipy.fft.next_fast_len(2 * side - 1, real=True))
        for period, side in zip(periods, sides, strict=True)
    ]
    power = np.zeros((grid[0], grid[1] // 2 + 1))
    for taps in filters:
        spectrum = scipy.fft.rfft2(_wrapped(taps, grid), grid)
        power += spectrum.real**2 + spectrum.imag**2
    correlation = scipy.fft.irfft2(power, grid)
    down, across = (
        np.cos(np.pi * np.outer(np.arange(length), np.fft.fftfreq(size, 1 / size)) / length)
        for length, size in zip(shape, grid, strict=True)
    )
    return down @ correlation @ across.T


def _wrapped(taps: Array, grid: list[int]) -> Array:
    """Taps folded until they fit on the grid."""
    for axis, size in enumerate(grid):
        if taps.shape[axis] > size:
            lines = np.moveaxis(taps, axis, 0)
            folded = np.zeros((size, lines.shape[1]))
            for start in range(0, len(lines), size):
                folded[: len(lines) - start] += lines[start : start + size]
            taps = np.moveaxis(folded, 0, axis)
    return taps
