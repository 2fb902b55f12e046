"""Differences, interpolation filters and correlations on image grids."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters, Shape, finite_array, grid_shape, one_of
from ..layout import Field
from .base import Operator
from .matrix import Matrix
from .stencil import Pattern, Stencil

# Borders under scipy.ndimage's names, with numpy.pad's for the same rule.
_PAD_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
BORDERS = ("zero", "valid", *_PAD_MODES)

# How many rows and columns each component has fewer than the image.
GRADIENT_COMPONENTS = ((1, 0), (0, 1))
HESSIAN_COMPONENTS = ((2, 0), (0, 2), (1, 1))


def _field(shape: Shape, components: Sequence[Shape] = ((0, 0),)) -> Field:
    return Field(tuple((max(shape[0] - a, 0), max(shape[1] - b, 0)) for a, b in components))


def _differences(
    domain: Field, codomain: Field, terms: Sequence[tuple[int, int, int, float]]
) -> Stencil:
    """Each term (target, source, axis, weight) adds a forward difference."""
    taps, weights = [], []
    for target, source, axis, weight in terms:
        taps += [(target, source, 0, 0), (target, source, 1 - axis, axis)]
        weights += [-weight, weight]
    return Stencil(Pattern(domain, codomain, np.array(taps, dtype=np.int64)), np.array(weights))


def differences(shape: Shape) -> Operator:
    """D: an M×N image to its (M−1)×N vertical, then M×(N−1) horizontal differences."""
    return _image_differences(grid_shape("shape", shape))


@functools.lru_cache(maxsize=64)
def _image_differences(shape: Shape) -> Operator:
    codomain = _field(shape, GRADIENT_COMPONENTS)
    return _differences(_field(shape), codomain, [(0, 0, 0, 1.0), (1, 0, 1, 1.0)])


def symmetrized_differences(shape: Shape) -> Operator:
    """E: a field shaped like Du to (Ew)¹¹, (Ew)²² and (Ew)¹², the last one scaled by √2."""
    return _field_differences(grid_shape("shape", shape))


@functools.lru_cache(maxsize=64)
def _field_differences(shape: Shape) -> Operator:
    root = 0.5**0.5
    terms = [(0, 0, 0, 1.0), (1, 1, 1, 1.0), (2, 0, 1, root), (2, 1, 0, root)]
    return _differences(
        _field(shape, GRADIENT_COMPONENTS), _field(shape, HESSIAN_COMPONENTS), terms
    )


def filter_box(radius: int, missing: Shape) -> Shape:
    return 2 * radius + 1 - missing[0] % 2, 2 * radius + 1 - missing[1] % 2


def checked_filters(filters: Mapping[str, Any], components: Sequence[Shape]) -> Parameters:
    """Arrays (n, R, C) that share a count n ≥ 1 and a radius ν ≥ 1, one for each component."""
    arrays = {name: finite_array(name, taps, ndim=3) for name, taps in filters.items()}
    if len(arrays) != len(components):
        raise ValueError(f"got {len(arrays)} filter arrays for {len(components)} components")
    first = next(iter(arrays))
    count, radius = max(len(arrays[first]), 1), max(arrays[first].shape[1] // 2, 1)
    for (name, taps), missing in zip(arrays.items(), components, strict=True):
        if taps.shape != (shape := (count, *filter_box(radius, missing))):
            form = ", ".join("2ν" if side % 2 else "2ν+1" for side in missing)
            raise ValueError(
                f"{name} must be (n, {form}), here {shape}, but has shape {taps.shape}"
            )
        if not taps.any():
            raise ValueError(f"{name} has no tap that is not zero")
    return arrays


def interpolation(
    filters: Mapping[str, Array], components: Sequence[Shape], shape: Shape
) -> Operator:
    """Correlate each staggered component with its own filters, onto the pixels and ν beyond.

    `filters` maps a parameter name to an array (n, R, C), one for each of `components`. The
    result is ordered [component, filter, row, column], with (M + 2ν) × (N + 2ν) pixels.
    """
    filters = checked_filters(filters, components)
    names = tuple((name, taps.shape) for name, taps in filters.items())
    boxes = tuple(box for _, box in names)
    pattern = _interpolation_pattern(boxes, tuple(components), grid_shape("shape", shape))
    return Stencil(pattern, np.concatenate([taps.ravel() for taps in filters.values()]), names)


@functools.lru_cache(maxsize=64)
def _interpolation_pattern(
    boxes: tuple[tuple[int, ...], ...], components: tuple[Shape, ...], shape: Shape
) -> Pattern:
    count, radius = boxes[0][0], boxes[0][1] // 2
    taps = []
    for component, (box, missing) in enumerate(zip(boxes, components, strict=True)):
        which, a, b = np.indices(box).reshape(3, -1)
        di, dj = a - 2 * radius - missing[0] // 2, b - 2 * radius - missing[1] // 2
        taps.append(
            np.column_stack([component * count + which, np.full_like(a, component), di, dj])
        )
    outputs = ((shape[0] + 2 * radius, shape[1] + 2 * radius),) * (count * len(components))
    return Pattern(_field(shape, components), Field(outputs), np.concatenate(taps))


def padding(shape: Shape, widths: tuple[Shape, Shape], border: str) -> Operator:
    """Extend an image by ((top, bottom), (left, right)) pixels, by a scipy.ndimage mode."""
    shape = grid_shape("shape", shape)
    one_of("border", border, _PAD_MODES)
    pixels = np.arange(shape[0] * shape[1]).reshape(shape)
    sources = np.pad(pixels, widths, mode=_PAD_MODES[border])  # type: ignore[call-overload]
    entries = np.ones(sources.size), sources.ravel(), np.arange(sources.size + 1)
    selection = Matrix(sparse.csr_array(entries, shape=(sources.size, pixels.size)))
    selection.domain, selection.codomain = (_field(shape),), (_field(sources.shape),)
    return selection


def correlation(
    filters: Any,
    shape: Shape,
    *,
    border: str = "zero",
    anchor: Shape | None = None,
    name: str | None = None,
) -> Operator:
    """out[l, i, j] = Σ filters[l, a, b] · u[i + a − anchor[0], j + b − anchor[1]].

    `filters` is (n, R, C) or one (R, C) kernel, and the anchor defaults to (R // 2, C // 2), as in
    scipy.ndimage.correlate. Outside the image u is "zero", or follows that function's modes
    "reflect", "mirror" (PyTorch's reflect), "nearest" or "wrap". "valid" keeps only the outputs
    that need no border. With a `name`, gradients in the taps come back under it.
    """
    taps, shape = finite_array(name or "filters", filters), grid_shape("shape", shape)
    one_of("border", border, BORDERS)
    if taps.ndim not in (2, 3) or taps.size == 0:
        raise ValueError(f"filters must have shape (R, C) or (n, R, C), got {taps.shape}")
    count, rows, columns = taps.reshape(-1, *taps.shape[-2:]).shape
    top, left = (rows // 2, columns // 2) if anchor is None else anchor
    if not (0 <= top < rows and 0 <= left < columns):
        raise ValueError(f"anchor {anchor} lies outside the {rows}x{columns} filter")
    if border in _PAD_MODES:
        extend = padding(shape, ((top, rows - 1 - top), (left, columns - 1 - left)), border)
        return correlation(taps, extend.codomain[0].planes[0], border="valid", name=name) @ extend
    output = shape
    if border == "valid":
        top, left, output = 0, 0, (shape[0] - rows + 1, shape[1] - columns + 1)
        if min(output) < 1:
            raise ValueError(f"a {rows}x{columns} filter has no valid output on shape {shape}")
    pattern = _correlation_pattern((count, rows, columns), (top, left), shape, output)
    return Stencil(pattern, taps.ravel(), () if name is None else ((name, taps.shape),))


@functools.lru_cache(maxsize=64)
def _correlation_pattern(
    box: tuple[int, int, int], anchor: Shape, shape: Shape, output: Shape
) -> Pattern:
    which, a, b = np.indices(box).reshape(3, -1)
    taps = np.column_stack([which, np.zeros_like(a), a - anchor[0], b - anchor[1]])
    return Pattern(_field(shape), Field((output,) * box[0]), taps)
