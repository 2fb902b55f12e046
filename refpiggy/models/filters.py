"""Interpolation filters: the handcrafted ones, random ones, and the constraints on them."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._arguments import Array, Parameters, Shape, whole_number
from ..operators.builders import filter_box

SYMMETRIES = ("transpose", "quarter-turn")

_LOW = np.array([[0.0, 1, 0], [0, 0, 0]])
_HIGH = _LOW[::-1]
_MIDDLE = (_LOW + _HIGH) / 2
_FOUR = np.array([[0.0, 1, 1], [0, 1, 1]]) / 4


def _pairs(*pairs: tuple[Array, Array]) -> Parameters:
    return {"xi": np.array([xi for xi, _ in pairs]), "eta": np.array([eta.T for _, eta in pairs])}


FORWARD = _pairs((_HIGH, _HIGH))
RAVIART_THOMAS = _pairs((_LOW, _LOW), (_LOW, _HIGH), (_HIGH, _LOW), (_HIGH, _HIGH))
CONDAT = _pairs((_MIDDLE, _MIDDLE), (_HIGH, _FOUR), (_FOUR, _HIGH))


def random_filters(
    names: Sequence[str],
    components: Sequence[Shape],
    count: int,
    radius: int,
    rng: np.random.Generator,
) -> Parameters:
    """Filters that interpolate linearly at random points near the pixel, slightly disturbed."""
    points = rng.uniform(-0.5, 0.5, (whole_number("count", count), 2, 1))
    filters = {}
    for name, missing in zip(names, components, strict=True):
        rows, columns = (
            np.maximum(1 - np.abs(np.arange(size) - (size - 1) / 2 - points[:, axis]), 0)
            for axis, size in enumerate(filter_box(whole_number("radius", radius), missing))
        )
        taps = rows[:, :, None] * columns[:, None, :]
        filters[name] = with_unit_sums(taps + rng.normal(0, 0.03 / radius, taps.shape))
    return filters


def grown(
    filters: Mapping[str, Array], components: Sequence[Shape], count: int, rng: np.random.Generator
) -> Parameters:
    """The filters followed by `count` random ones."""
    radius = next(iter(filters.values())).shape[1] // 2
    added = random_filters(list(filters), components, count, radius, rng)
    return {name: np.concatenate([taps, added[name]]) for name, taps in filters.items()}


def widened(filters: Mapping[str, Array], rings: int) -> Parameters:
    rings = whole_number("rings", rings)
    return {name: np.pad(taps, [(0, 0), *[(rings, rings)] * 2]) for name, taps in filters.items()}


def with_unit_sums(taps: Array) -> Array:
    return taps + (1 - taps.sum(axis=(1, 2), keepdims=True)) / taps[0].size


def symmetrized(filters: Mapping[str, Array], symmetry: str | None) -> Parameters:
    """The nearest filters that a symmetry maps onto each other.

    The first two arrays are the components that swap under it. Consecutive filters form orbits:
    of two under "transpose", with an odd count's first filter its own image; of four under
    "quarter-turn".
    """
    if symmetry is None:
        return dict(filters)
    arrays = list(filters.values())
    count = len(arrays[0])
    if symmetry == "transpose":
        order, single = 2, count % 2
    elif count % 4:
        raise ValueError(f"quarter-turn symmetry needs a multiple of 4 filters, got {count}")
    else:
        order, single = 4, 0
    index = np.arange(count)
    index[single:] = np.roll(index[single:].reshape(-1, order), 1, axis=1).ravel()

    images = [arrays]
    for _ in range(order - 1):
        first, second, *rest = images[-1]
        moved = [taps[index].swapaxes(1, 2) for taps in (second, first, *rest)]
        images.append(moved if order == 2 else [taps[:, ::-1] for taps in moved])
    return {name: np.mean([image[k] for image in images], axis=0) for k, name in enumerate(filters)}


def consistent(filters: Mapping[str, Array], symmetry: str | None) -> Parameters:
    """The nearest symmetric filters whose taps sum to 1; the two projections commute."""
    return {name: with_unit_sums(taps) for name, taps in symmetrized(filters, symmetry).items()}
