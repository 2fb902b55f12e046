"""The digital shearlets of Kutyniok, Lim and Reisenhofer (ShearLab 3D, ACM TOMS 2016).

Filters have odd sides and offset 0 in the middle. With q = 2^level, H_m and G_m the low-pass and
high-pass cascades of h1, and R = H_level ∗ reversed H_level, the band of scale j and shear k in the
first cone is the convolution of

    the fan        F[2qp, c − 2kp] = P[p, c] / Σ|P|,
    the shear      S[a, b] = q · H_(level+1)[a] · R[qb + ka],
    the band-pass  C[0, b] = G_(scales−j+1)[−b].

The second cone holds the transposes for −k. The low-pass is H_scales along both axes.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._arguments import Array, Indices, Parameters, one_of
from ..operators.cascades import Cascades, Taps

_HALF_LOW_PASS = (
    0.582566738241592,
    0.276348304703363,
    -0.051776695296637,
    -0.0263483047033631,
    0.010493326175841,
)
# The maximally flat diamond kernels of da Cunha, Zhou and Do by order, up to symmetry and scale.
_DIAMONDS = {
    1: {(0, 1): 1},
    2: {(0, 1): 10, (1, 2): -1},
    4: {(0, 1): 1454, (1, 2): -276, (0, 3): 34, (2, 3): 52, (1, 4): -3, (3, 4): -5},
}


def default_low_pass() -> Array:
    return np.array(_HALF_LOW_PASS[:0:-1] + _HALF_LOW_PASS)


def fan_filter(order: int = 4) -> Array:
    """The fan of side 4 · order + 1, by a McClellan transform. ShearLab uses order 4."""
    one_of("order", order, _DIAMONDS)
    side = 4 * order + 1
    distances = np.abs(np.indices((side, side)) - 2 * order)
    kernel = np.zeros((side, side))
    for (near, far), tap in _DIAMONDS[order].items():
        kernel[(distances.min(axis=0) == near) & (distances.max(axis=0) == far)] = tap
    kernel /= kernel.sum()
    # Nothing reaches past the end of a row, so one long convolution does the 2-D one.
    squared = np.convolve(kernel.ravel(), kernel.ravel(), "same").reshape(side, side)
    diamond = (distances.max(axis=0) == 0) + 0.5**0.5 * kernel + (0.5**0.5 - 1) * squared
    return diamond * _alternating(side) / np.abs(diamond).sum() + 0.0


class Band(NamedTuple):
    """Scale 1 is the coarsest. The low-pass is (0, 0, 0)."""

    cone: int
    scale: int
    shear: int


def _level(scale: int) -> int:
    return (scale + 1) // 2


@functools.cache
def band_labels(scales: int) -> tuple[Band, ...]:
    directional = (
        Band(cone, scale, shear)
        for cone in (1, 2)
        for scale in range(1, scales + 1)
        for shear in range(cone - 1 - 2 ** _level(scale), 2 - cone + 2 ** _level(scale))
    )
    return *directional, Band(0, 0, 0)


def _alternating(length: int) -> Array:
    return np.resize([1.0, -1.0], length)


def _offsets(length: int) -> Indices:
    return np.arange(length) - length // 2


def _spread(taps: Array) -> Array:
    spread = np.zeros(2 * len(taps) - 1)
    spread[::2] = taps
    return spread


def _cascade(first: Array, low_pass: Array, count: int) -> list[Array]:
    """A_1 = first and A_m = low_pass ∗ spread A_(m−1), stored at m − 1."""
    cascade = [first]
    while len(cascade) < count:
        cascade.append(np.convolve(low_pass, _spread(cascade[-1])))
    return cascade


def _undo_cascade(
    cascade: list[Array], slopes: list[Array], low_pass: Array
) -> tuple[Array, Array]:
    """From the gradients in each A_m, to those in `first` and in `low_pass`."""
    slope, by_low_pass = slopes[-1], np.zeros(len(low_pass))
    for earlier, own in zip(cascade[-2::-1], slopes[-2::-1], strict=True):
        by_low_pass += np.correlate(slope, _spread(earlier))
        slope = own + np.correlate(slope, low_pass)[::2]
    return slope, by_low_pass


@functools.lru_cache(maxsize=256)
def _shear_pattern(height: int, length: int, q: int, k: int) -> tuple[Indices, ...]:
    """The offsets (a, b) of S, and the places in H and in R of each tap's two factors."""
    shifted = _offsets(length) - k * _offsets(height)[:, None]
    in_H, in_R = np.nonzero(shifted % q == 0)
    return in_H - height // 2, shifted[in_H, in_R] // q, in_H, in_R


class _Factor(NamedTuple):
    kind: str
    depth: int  # the level of a fan or shear, else the length of the cascade
    shear: int = 0
    transposed: bool = False


@functools.cache
def _structure(scales: int) -> tuple[list[_Factor], list[tuple[int, ...]]]:
    """The distinct factors, and each band's three among them."""
    bands = []
    for cone, scale, shear in band_labels(scales)[:-1]:
        level, k, turned = _level(scale), shear if cone == 1 else -shear, cone == 2
        wedge = [_Factor(kind, level, k, turned) for kind in ("fan", "shear")]
        bands.append([*wedge, _Factor("band-pass", scales - scale + 1, 0, turned)])
    both_axes = [_Factor("low-pass", scales, 0, turned) for turned in (False, True)]
    bands.append([_Factor("impulse", 0), *both_axes])
    factors = sorted({factor for band in bands for factor in band})
    return factors, [tuple(map(factors.index, band)) for band in bands]


class ShearletFilters(Cascades):
    def __init__(self, weights: Array, h1: Array, P: Array, scales: int) -> None:
        self.weights, self.h1, self.P, self.scales = weights, h1, P, scales
        self.parameters = {"weights": weights, "h1": h1, "P": P}
        self._fan = P / np.abs(P).sum()
        self._H = _cascade(h1, h1, max(scales, _level(scales) + 1))
        self._G = _cascade(_alternating(len(h1)) * h1, h1, scales)
        self._R = [np.correlate(H, H, "full") for H in self._H[: _level(scales)]]
        self._labels, self.bands = _structure(scales)
        self.factors = [self._taps(label) for label in self._labels]

    def with_parameters(self, values: Mapping[str, Array]) -> Cascades:
        chosen = {name: np.asarray(values.get(name, old)) for name, old in self.parameters.items()}
        return ShearletFilters(**chosen, scales=self.scales)

    def _taps(self, factor: _Factor) -> Taps:
        kind, depth, k, transposed = factor
        if kind == "fan":
            p, c = (
                each.ravel() for each in np.meshgrid(*map(_offsets, self.P.shape), indexing="ij")
            )
            rows, columns, values = 2 ** (depth + 1) * p, c - 2 * k * p, self._fan.ravel()
        elif kind == "shear":
            H, R = self._H[depth], self._R[depth - 1]
            rows, columns, in_H, in_R = _shear_pattern(len(H), len(R), 2**depth, k)
            values = 2**depth * H[in_H] * R[in_R]
        else:
            lines = {"band-pass": self._G[depth - 1][::-1], "low-pass": self._H[depth - 1]}
            values = lines.get(kind, np.ones(1))
            rows, columns = np.zeros(len(values), np.int64), _offsets(len(values))
        return Taps(columns, rows, values) if transposed else Taps(rows, columns, values)

    def chain(self, by_weights: Array, by_factors: Sequence[Array]) -> Parameters:
        by_H, by_G, by_R = (
            [np.zeros(len(A)) for A in each] for each in (self._H, self._G, self._R)
        )
        by_fan = np.zeros(self.P.shape)
        for (kind, depth, k, _), slope in zip(self._labels, by_factors, strict=True):
            if kind == "fan":
                by_fan += slope.reshape(by_fan.shape)
            elif kind == "shear":
                H, R = self._H[depth], self._R[depth - 1]
                in_H, in_R = _shear_pattern(len(H), len(R), 2**depth, k)[2:]
                by_H[depth] += 2**depth * np.bincount(in_H, slope * R[in_R], len(H))
                by_R[depth - 1] += 2**depth * np.bincount(in_R, slope * H[in_H], len(R))
            elif kind == "band-pass":
                by_G[depth - 1] += slope[::-1]
            elif kind == "low-pass":
                by_H[depth - 1] += slope
        for m, slope in enumerate(by_R):
            by_H[m] += np.convolve(slope + slope[::-1], self._H[m], "valid")
        by_mirror, through_G = _undo_cascade(self._G, by_G, self.h1)
        by_h1 = sum(_undo_cascade(self._H, by_H, self.h1), through_G)
        by_h1 += _alternating(len(self.h1)) * by_mirror
        # Σ|P| has a kink at each zero tap. sign 0 = 0 gives the mean of the two slopes there.
        by_P = (by_fan - np.sum(by_fan * self._fan) * np.sign(self.P)) / np.abs(self.P).sum()
        return {"weights": by_weights, "h1": by_h1, "P": by_P}
