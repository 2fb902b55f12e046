"""Slopes of a noisy function of one variable that may have kinks, by differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SHRINK = 4
_LEVELS = 4

# From an offset to the function's rise since 0, and the uncertainty of that rise.
Rise = Callable[[float], tuple[float, float]]


class Slopes(NamedTuple):
    """`left` and `right` differ at a kink, and `central` is then their mean. At the edge of a
    parameter's domain the missing side is NaN, and `central` is the other one.

    `error` estimates the absolute error of each of the three.
    """

    central: float
    left: float
    right: float
    error: float


def _extrapolated(wide: float, narrow: float, order: int) -> float:
    """Richardson's limit of two quotients whose error goes like step ** order."""
    return narrow + (narrow - wide) / (_SHRINK**order - 1)


def _distance(a: Slopes, b: Slopes) -> float:
    return float(np.fmax.reduce(np.abs(np.subtract(a[:3], b[:3]))))


def find_slopes(rise: Rise, step: float, sides: tuple[bool, bool] = (True, True)) -> Slopes:
    """Shrink `step` until the slopes agree within the noise; `sides` says which ones exist.

    Smooth functions need four values. Slopes that keep apart but stop changing are a kink.
    """

    def quotients(size: float) -> tuple[list[float], float]:
        pairs = [
            np.divide(rise(offset), (offset, size)) if exists else (np.nan, 0.0)
            for offset, exists in zip((-size, size), sides, strict=True)
        ]
        return [float(quotient) for quotient, _ in pairs], float(max(noise for _, noise in pairs))

    wide, _ = quotients(step)
    found: list[Slopes] = []
    for level in range(1, _LEVELS + 1):
        narrow, noise = quotients(step / _SHRINK**level)
        left, right = (_extrapolated(*pair, order=1) for pair in zip(wide, narrow, strict=True))
        central, doubt = left if sides[0] else right, np.inf
        if all(sides):
            central = _extrapolated(sum(wide) / 2, sum(narrow) / 2, order=2)
            doubt = max(abs(left - central), abs(right - central))
        slopes = Slopes(central, left, right, doubt)
        if doubt > noise and found:
            doubt = min(doubt, _distance(slopes, found[-1]))
        found.append(slopes._replace(error=doubt + noise))
        if not slopes.error > noise or (doubt <= noise and not all(sides)):
            break
        wide = narrow
    best = found[0]
    for finer in found[1:]:
        # A kink close by looks like one at 0 to long steps, so short ones may overrule them.
        if finer.error < best.error or _distance(finer, best) > finer.error + best.error:
            best = finer
    return best
