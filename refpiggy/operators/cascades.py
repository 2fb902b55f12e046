"""Filters that are given as convolutions of a few sparse factors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from .._arguments import Array, Indices, Parameters, Shape


class Taps(NamedTuple):
    """A sparse filter: `values[t]` sits at the offset (`rows[t]`, `columns[t]`)."""

    rows: Indices
    columns: Indices
    values: Array

    def places(self, grid: Shape) -> Indices:
        """Each tap's position on a periodic grid, in row-major order."""
        return self.rows % grid[0] * grid[1] + self.columns % grid[1]

    def folded(self, grid: Shape) -> Array:
        """The filter on a periodic grid: taps that meet there add up."""
        sums = np.bincount(self.places(grid), self.values, grid[0] * grid[1])
        return np.asarray(sums, dtype=np.float64).reshape(grid)

    def merged(self, grid: Shape) -> "Taps":
        """The same filter on this grid, with no repeated place and no zero."""
        folded = self.folded(grid)
        rows, columns = np.nonzero(folded)
        return Taps(rows, columns, folded[rows, columns])

    def convolved(self, other: "Taps") -> "Taps":
        return Taps(
            np.add.outer(self.rows, other.rows).ravel(),
            np.add.outer(self.columns, other.columns).ravel(),
            np.outer(self.values, other.values).ravel(),
        )

    def spectrum(self, grid: Shape) -> Array:
        """The `rfft2` of the folded filter, or what broadcasts to it."""
        needed = grid[0] if self.rows.any() else 1, grid[1] if self.columns.any() else 1
        return scipy.fft.rfft2(self.folded(needed))


class Cascades(ABC):
    """Band i is `weights[i]` times the convolution of the `factors` that `bands[i]` lists.

    All bands list equally many. Weights and factors are functions of the named `parameters`.
    """

    factors: Sequence[Taps]
    bands: Sequence[tuple[int, ...]]
    weights: Array
    parameters: Parameters

    @abstractmethod
    def with_parameters(self, values: Mapping[str, Array]) -> "Cascades": ...

    @abstractmethod
    def chain(self, by_weights: Array, by_factors: Sequence[Array]) -> Parameters:
        """From the gradients in the weights and in each factor's values to the parameters'."""

    def radii(self) -> Shape:
        """How far the filters reach, up or down and left or right."""
        each = np.array([[np.abs(f.rows).max(), np.abs(f.columns).max()] for f in self.factors])
        rows, columns = each[np.array(self.bands)].sum(axis=1).max(axis=0)
        return int(rows), int(columns)

    def _spectra(self, grid: Shape) -> Iterator[tuple[int, Array]]:
        """The number and the `rfft2` of each band that has a weight, without that weight."""
        spectra = [factor.spectrum(grid) for factor in self.factors]
        for i in np.flatnonzero(self.weights).tolist():
            first, *others = (spectra[k] for k in self.bands[i])
            product = _half_plane(grid) + first
            for other in others:
                product *= other
            yield i, product

    def folded(self, grid: Shape) -> tuple[Array, float]:
        """The weighted filters on a periodic grid, and the norm √max Σ |Ψ|² of that transform."""
        filters, power = np.zeros((len(self.bands), *grid)), _half_plane(grid).real.copy()
        unit = np.abs(self.weights).max()  # keeps the squares within the range of floats
        for i, spectrum in self._spectra(grid):
            power += (self.weights[i] / unit) ** 2 * (spectrum.real**2 + spectrum.imag**2)
            np.multiply(self.weights[i], scipy.fft.irfft2(spectrum, grid), out=filters[i])
        return filters, float(unit * np.sqrt(power.max()) * (1 + 1e-13))

    def pullback(self, left: Array, right: Array) -> Parameters:
        """The gradient of Σ_k ⟨left[k], bands of right[k]⟩.

        `right` is (k, rows, columns) and periodic. `left` is (k, bands, ...), the top left corner.
        """
        grid = right.shape[1], right.shape[2]
        spectra = [factor.spectrum(grid) for factor in self.factors]
        # The conjugates of the spectra of the gradients; that spares conjugating each factor.
        sums = [_half_plane(grid) for _ in self.factors]
        images, by_weights = scipy.fft.rfft2(right).conj(), np.zeros(len(self.bands))
        counts = 1 + (2 * np.arange(grid[1] // 2 + 1) % grid[1] != 0)  # with the half left out
        for i, band in enumerate(self.bands):
            if not left[:, i].any():
                continue
            crossed = scipy.fft.rfft2(left[:, i], grid)
            crossed *= images
            earlier = [crossed.sum(axis=0)]
            for k in band:
                earlier.append(earlier[-1] * spectra[k])
            by_weights[i] = earlier.pop().real.sum(axis=0) @ counts / (grid[0] * grid[1])
            later = self.weights[i]
            for position in reversed(range(len(band))):
                sums[band[position]] += earlier[position] * later
                later = later * spectra[band[position]] if position else later
        by_factors = [
            scipy.fft.irfft2(total.conj(), grid, overwrite_x=True).ravel()[factor.places(grid)]
            for factor, total in zip(self.factors, sums, strict=True)
        ]
        return self.chain(by_weights, by_factors)


def _half_plane(grid: Shape) -> Array:
    return np.zeros((grid[0], grid[1] // 2 + 1), dtype=complex)
