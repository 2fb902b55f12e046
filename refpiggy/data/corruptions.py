"""From clean images to the tasks that restore them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arguments import Array, non_negative, positive
from ..images import as_image, channels_back, channels_first
from ..memory import require_memory
from ..tasks import Deblurring, Denoising, Inpainting, L1Denoising, PoissonDenoising
from .base import Dataset, generator


def _targets(images: Iterable[Any], channel_axis: int | None) -> list[Array]:
    if getattr(images, "ndim", None) == (2 if channel_axis is None else 3):
        raise ValueError("images must be a list of images; put a single one in brackets")
    return [as_image(f"images[{k}]", image, channel_axis) for k, image in enumerate(images)]


def _share(name: str, value: float) -> float:
    if non_negative(name, value) > 1:
        raise ValueError(f"{name} is a share of the pixels, at most 1; got {value:g}")
    return float(value)


def noisy(
    images: Iterable[Any], noise: float = 0.1, *, seed: int = 0, channel_axis: int | None = None
) -> Dataset:
    """Denoising tasks: Gaussian noise of standard deviation `noise`, not clipped."""
    targets, rng = _targets(images, channel_axis), generator(seed, "noisy")
    noise = non_negative("noise", noise)
    observed = (rng.normal(target, noise) for target in targets)
    return Dataset([Denoising(image, channel_axis=channel_axis) for image in observed], targets)


def gaussian_kernel(sigma: float) -> Array:
    """A Gaussian blur with sum 1, cut off at three standard deviations."""
    radius = np.ceil(3 * positive("sigma", sigma))
    require_memory(8.0 * (2 * radius + 1) ** 2, f"A Gaussian kernel with sigma {sigma:g}")
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(line, line) / line.sum() ** 2


def blurred(
    images: Iterable[Any],
    kernel: Any = 1.0,
    noise: float = 0.01,
    *,
    border: str = "reflect",
    seed: int = 0,
    channel_axis: int | None = None,
) -> Dataset:
    """Deblurring tasks. `kernel` is an array, or the standard deviation of a Gaussian blur."""
    targets, rng = _targets(images, channel_axis), generator(seed, "blurred")
    noise = non_negative("noise", noise)
    kernel = gaussian_kernel(kernel) if np.ndim(kernel) == 0 else kernel
    dataset = Dataset([], targets)
    for target in targets:
        sharp = Deblurring(target, kernel, border=border, channel_axis=channel_axis)
        planes = channels_first(target, channel_axis)
        blur = sharp.operator.apply(planes.reshape(len(planes), -1)).reshape(planes.shape)
        observed = rng.normal(channels_back(blur, channel_axis), noise)
        dataset.tasks.append(Deblurring(observed, kernel, border=border, channel_axis=channel_axis))
    return dataset


def masked(
    images: Iterable[Any], missing: float = 0.5, *, seed: int = 0, channel_axis: int | None = None
) -> Dataset:
    """Inpainting tasks: the share `missing` of the pixels is lost, in all channels alike."""
    targets, rng = _targets(images, channel_axis), generator(seed, "masked")
    missing = _share("missing", missing)
    dataset = Dataset([], targets)
    for target in targets:
        plane = channels_first(target, channel_axis)[0]
        known = rng.permutation(plane.size).reshape(plane.shape) >= int(missing * plane.size)
        dataset.tasks.append(Inpainting(target, known, channel_axis=channel_axis))
    return dataset


def impulse(
    images: Iterable[Any], share: float = 0.2, *, seed: int = 0, channel_axis: int | None = None
) -> Dataset:
    """L1 denoising tasks: each value becomes 0 or 1 with probability `share` (salt and pepper)."""
    targets, rng = _targets(images, channel_axis), generator(seed, "impulse")
    share = _share("share", share)
    observed = (
        np.where(rng.random(target.shape) < share, rng.integers(0, 2, target.shape), target)
        for target in targets
    )
    return Dataset([L1Denoising(image, channel_axis=channel_axis) for image in observed], targets)


def poisson(
    images: Iterable[Any], peak: float = 30.0, *, seed: int = 0, channel_axis: int | None = None
) -> Dataset:
    """Poisson denoising tasks: photon counts with mean `peak` at intensity 1, divided by `peak`."""
    targets, rng = _targets(images, channel_axis), generator(seed, "poisson")
    peak = positive("peak", peak)
    dataset = Dataset([], targets)
    for k, target in enumerate(targets):
        if target.min() < 0:
            raise ValueError(f"images[{k}] has negative values, which no count has as its mean")
        counts = rng.poisson(peak * target)
        dataset.tasks.append(PoissonDenoising(counts / peak, channel_axis=channel_axis))
    return dataset
