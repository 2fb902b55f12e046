"""How close an image is to its target."""

import math
from typing import Any, NamedTuple

import numpy as np
from skimage.metrics import structural_similarity

from ._arguments import Array
from .images import as_image, channels_first

_SSIM_WINDOW = 11


class Scores(NamedTuple):
    """For intensities in [0, 1]. `psnr` is in dB; `ssim` is NaN for images under 11 × 11."""

    mse: float
    psnr: float
    ssim: float


def psnr_of(mse: float) -> float:
    return -10 * math.log10(mse) if mse else math.inf


def _ssim(plane: Array, target: Array) -> float:
    """With the Gaussian window of Wang, Bovik, Sheikh and Simoncelli."""
    if min(plane.shape) < _SSIM_WINDOW:
        return math.nan
    return structural_similarity(
        plane, target, data_range=1.0, gaussian_weights=True, use_sample_covariance=False
    )


def scores(image: Any, target: Any, channel_axis: int | None = None) -> Scores:
    image, target = as_image("image", image, channel_axis), as_image("target", target, channel_axis)
    if image.shape != target.shape:
        raise ValueError(f"image has shape {image.shape}, but target has {target.shape}")
    mse = float(np.mean((image - target) ** 2))
    planes = channels_first(image, channel_axis), channels_first(target, channel_axis)
    return Scores(mse, psnr_of(mse), float(np.mean(list(map(_ssim, *planes)))))
