"""Pairs of files: a corrupted image beside its clean one, matched by name."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._arguments import Array
from ..data import gaussian_kernel
from ..data.base import checked_size, generator
from ..imagefiles import find_images, read_image, read_size
from ..tasks import Deblurring, Denoising, Inpainting, L1Denoising, PoissonDenoising, Task

_PLAIN_TASKS: dict[str, Callable[[Array], Task]] = {
    "noise": Denoising,
    "impulse": L1Denoising,
    "poisson": PoissonDenoising,
}


def _name(file: Path, folder: Path) -> str:
    """Without the extension, and with accents in one spelling: macOS and others differ."""
    relative = Path(file.name) if file == folder else file.relative_to(folder)
    return unicodedata.normalize("NFC", relative.with_suffix("").as_posix())


def _partners(clean_folder: Path, folder: Path) -> Callable[[Path], Path]:
    by_name = defaultdict(list)
    for file in find_images(folder):
        by_name[_name(file, folder)].append(file)

    def partner(clean: Path) -> Path:
        found = by_name[_name(clean, clean_folder)]
        if len(found) != 1:
            problem = f"several: {', '.join(map(str, found))}" if found else "none"
            raise ValueError(f"{clean} needs one image of its name in {folder}, but has {problem}")
        return found[0]

    return partner


def task_of(kind: str, options: Mapping[str, Any], image: Array, *known: Array) -> Task:
    """The task that undoes a `kind` of corruption which has already happened to `image`."""
    if kind == "mask":
        return Inpainting(image, *known)
    if kind != "blur":
        return _PLAIN_TASKS[kind](image)
    if "kernel" not in options:
        raise ValueError("blurred pairs need their kernel")
    kernel = options["kernel"]
    kernel = gaussian_kernel(kernel) if np.ndim(kernel) == 0 else kernel
    return Deblurring(image, kernel, border=options.get("border", "reflect"))


def read_alike(paths: Sequence[Path]) -> list[Array]:
    images = [read_image(path).grey() for path in paths]
    for path, image in zip(paths, images, strict=True):
        if image.shape != images[0].shape:
            raise ValueError(f"{path} has shape {image.shape}, but {paths[0]} {images[0].shape}")
    return images


def matched(files: Sequence[Path], folder: Path, others: Sequence[Path]) -> list[list[Path]]:
    """Each clean file with its partner in each of the `others`. A single file serves them all."""
    columns = [
        [other] * len(files) if other.is_file() else map(_partners(folder, other), files)
        for other in others
    ]
    return [list(group) for group in zip(files, *columns, strict=True)]


def patches_alike(
    groups: Sequence[Sequence[Path]], count: int, size: Any, seed: int
) -> Iterator[tuple[Sequence[Path], list[Array]]]:
    """Patches cut at one place from all files of a group, evenly over the large enough ones."""
    rows, columns = shape = checked_size(size, count)
    groups = [group for group in groups if min(read_size(group[0])[1:3]) >= max(shape)]
    if not groups:
        raise ValueError(f"no picture has room for a patch of size {size}")
    rng = generator(seed, "pairs")
    shares = rng.permutation((count + np.arange(len(groups))) // len(groups))
    for group, share in zip(groups, shares, strict=True):
        if share:
            images = read_alike(group)
            for top, left in rng.integers(0, np.subtract(images[0].shape, shape) + 1, (share, 2)):
                yield (
                    group,
                    [each[top : top + rows, left : left + columns].copy() for each in images],
                )
