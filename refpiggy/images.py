"""Images as the solvers need them: float64, finite, with channels first."""

from typing import Any

import numpy as np

from ._arguments import Array, as_numpy, require_finite, whole_number


def as_intensities(name: str, image: Any) -> Array:
    """A float64 copy; unsigned integers are scaled to [0, 1] by their type's range."""
    array = as_numpy(name, image)
    scaled = np.array(array, dtype=np.float64, order="C")
    if array.dtype.kind == "u":
        scaled /= np.iinfo(array.dtype).max
    return scaled


def as_image(name: str, image: Any, channel_axis: int | None = None, finite: bool = True) -> Array:
    """A checked, read-only image in its own axis order."""
    array = as_intensities(name, image)
    if channel_axis is None and array.ndim != 2:
        advice = "; name its channel_axis if it is a colour image" if array.ndim == 3 else ""
        raise ValueError(f"{name} must have 2 dimensions, but has shape {array.shape}{advice}")
    if channel_axis is not None:
        if array.ndim != 3:
            raise ValueError(f"with a channel_axis, {name} needs 3 dimensions, not {array.shape}")
        if whole_number("channel_axis", channel_axis, minimum=-3) > 2:
            raise ValueError(f"channel_axis must lie between -3 and 2, got {channel_axis}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if finite:
        require_finite(name, array)
    array.flags.writeable = False
    return array


def channels_first(image: Array, channel_axis: int | None) -> Array:
    return image[None] if channel_axis is None else np.moveaxis(image, channel_axis, 0)


def channels_back(stack: Array, channel_axis: int | None) -> Array:
    return stack[0] if channel_axis is None else np.moveaxis(stack, 0, channel_axis)
