"""Seeded images, and the tasks that restore them."""

from .base import Dataset
from .corruptions import blurred, gaussian_kernel, impulse, masked, noisy, poisson
from .exact import disk, disk_solution, disks, edges, half_plane
from .photos import patches, photographs
from .synthetic import cartoons, piecewise_affine

__all__ = [
    "Dataset",
    "blurred",
    "cartoons",
    "disk",
    "disk_solution",
    "disks",
    "edges",
    "gaussian_kernel",
    "half_plane",
    "impulse",
    "masked",
    "noisy",
    "patches",
    "photographs",
    "piecewise_affine",
    "poisson",
]
