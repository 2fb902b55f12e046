"""Photographs that come with scikit-image, and patches of them or of the user's own."""

import importlib.resources
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .._arguments import Array, Shape, one_of
from ..imagefiles import find_images, read_image
from .base import checked_size, generator

# Only files inside the scikit-image package: its other pictures would be downloaded.
SPLITS = {
    "train": (
        "astronaut.png",
        "coffee.png",
        "motorcycle_left.png",
        "motorcycle_right.png",
        "brick.png",
        "gravel.png",
    ),
    "validation": ("chelsea.png", "coins.png"),
    "test": ("camera.png", "rocket.jpg", "ihc.png"),
}
Source = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _bundled(split: str) -> list[Path]:
    folder = Path(str(importlib.resources.files("skimage"))) / "data"
    return [folder / name for name in SPLITS[split]]


def photographs(split: str = "train") -> list[Array]:
    """The whole grey photographs of "train", "validation" or "test"; no scene is in two sets."""
    one_of("split", split, SPLITS)
    return [read_image(path).grey() for path in _bundled(split)]


def patches(
    count: int = 16, size: int | Shape = 64, *, source: Source = "train", seed: int = 0
) -> list[Array]:
    """Grey patches at random places, spread evenly over the pictures that are large enough.

    `source` is "train", "validation" or "test" for the bundled photographs, or else a folder, a
    file or a list of them (write "./train" for a folder of that name). One picture is in memory at
    a time, and only those needed are read.
    """
    shape, rng = checked_size(size, count), generator(seed, "patches")
    paths = _paths(source)
    unread = [paths[k] for k in rng.permutation(len(paths))]
    usable: list[Path] = []
    cut: list[Array] = []

    def cut_from(path: Path, wanted: int) -> bool:
        picture = read_image(path).grey()
        room = np.subtract(picture.shape, shape) + 1
        if room.min() < 1:
            return False
        for top, left in rng.integers(0, room, (wanted, 2)):
            cut.append(picture[top : top + shape[0], left : left + shape[1]].copy())
        return True

    share = max(1, count // len(paths))
    while unread and len(cut) < count:
        if cut_from(path := unread.pop(), share):
            usable.append(path)
    if not usable:
        raise ValueError(f"no picture in source has room for a patch of {shape[0]}x{shape[1]}")
    # What the division and the pictures that were too small left over.
    for path, rest in zip(
        usable, np.array_split(range(count - len(cut)), len(usable)), strict=True
    ):
        if len(rest):
            cut_from(path, len(rest))
    return [cut[k] for k in rng.permutation(count)]


def _paths(source: Source) -> list[Path]:
    if isinstance(source, str) and source in SPLITS:
        return _bundled(source)
    paths = find_images(source)
    if not paths:
        raise ValueError(f"source {source!r} holds no images")
    return paths
