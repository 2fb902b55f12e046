"""Masks and blur kernels, from arrays and files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Array, finite_array, require_finite
from ..data import gaussian_kernel
from ..imagefiles import find_images, read_image
from ..images import as_image

# From an image's path below its input folder to its known pixels.
Masks = Callable[[Path], NDArray[np.bool_] | None]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _drawing(path: Any) -> Array:
    """The grey values of a file, with what is transparent as black."""
    image = read_image(path)
    values = image.grey() * (image.plane(0, -1) if image.has_alpha else 1.0)
    require_finite(str(path), values)
    return values


def blur_kernel(kernel: Any) -> Array:
    """A kernel with sum 1, from a file, an array or the standard deviation of a Gaussian."""
    if is_path(kernel):
        taps = _drawing(kernel)
    else:
        taps = finite_array("kernel", kernel, 2) if np.ndim(kernel) else gaussian_kernel(kernel)
    if taps.sum() <= 1e-9 * np.abs(taps).sum():
        raise ValueError("the kernel is no blur: its taps must have a positive sum")
    return taps / taps.sum()


def _known_pixels(mask: Any, marks_known: bool) -> NDArray[np.bool_]:
    name = f"the mask {mask}" if is_path(mask) else "the mask"
    values = _drawing(mask) if is_path(mask) else as_image(name, mask)
    marked = values > values.max() / 2
    if marked.all() or not marked.any():
        raise ValueError(f"{name} must be white in some places and black in others")
    return marked if marks_known else ~marked


def masks_from(mask: Any, marks_known: bool) -> Masks:
    """One mask for all images, or a folder of masks named like them but for the extension."""
    if not (is_path(mask) and os.path.isdir(mask)):
        known = None if mask is None else _known_pixels(mask, marks_known)
        return lambda _: known
    files: dict[Path, list[Path]] = {}
    for path in find_images(mask):
        files.setdefault(path.relative_to(mask).with_suffix(""), []).append(path)

    def look_up(name: Path) -> NDArray[np.bool_]:
        found = files.get(name.with_suffix(""), [])
        found = [path for path in found if path.name == name.name] or found
        if len(found) != 1:
            raise ValueError(f"{mask} must hold one mask named like it, but has {len(found)}")
        return _known_pixels(found[0], marks_known)

    return look_up
