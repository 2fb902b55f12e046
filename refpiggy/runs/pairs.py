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
from .tables import inside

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


def _task(kind: str, options: Mapping[str, Any], image: Array, *known: Array) -> Task:
    if kind == "mask":
        return Inpainting(image, *known)
    if kind != "blur":
        return _PLAIN_TASKS[kind](image)
    if "kernel" not in options:
        raise ValueError("blurred pairs need their kernel")
    kernel = options["kernel"]
    kernel = gaussian_kernel(kernel) if np.ndim(kernel) == 0 else kernel
    return Deblurring(image, kernel, border=options.get("border", "reflect"))


def _read_alike(paths: Sequence[Path]) -> list[Array]:
    images = [read_image(path).grey() for path in paths]
    for path, image in zip(paths, images, strict=True):
        if image.shape != images[0].shape:
            raise ValueError(f"{path} has shape {image.shape}, but {paths[0]} {images[0].shape}")
    return images


def read_pairs(
    files: Sequence[Path],
    folder: Path,
    corrupted: Path,
    masks: Path | None,
    kind: str,
    options: Mapping[str, Any],
    count: int,
    size: Any,
    seed: int,
) -> Iterator[tuple[Task, Array]]:
    """Tasks and targets of the whole `files`, or of `count` patches if there is a `size`."""
    if corrupted.resolve() == folder.resolve():
        raise ValueError("corrupted and folder are the same")
    finders = [
        (lambda _, only=other: only) if other.is_file() else _partners(folder, other)
        for other in filter(None, (corrupted, masks))
    ]
    groups = [[file, *(find(file) for find in finders)] for file in files]
    rng, shares = generator(seed, "pairs"), [1] * len(groups)
    if size is not None:
        rows, columns = shape = checked_size(size, count)
        groups = [group for group in groups if min(read_size(group[0])[1:3]) >= max(shape)]
        if not groups:
            raise ValueError(f"no picture in {folder} has room for a patch of size {size}")
        shares = rng.permutation((count + np.arange(len(groups))) // len(groups)).tolist()
    for group, share in zip(groups, shares, strict=True):
        images = _read_alike(group) if share else []
        for _ in range(share):
            cut = images
            if size is not None:
                top, left = rng.integers(0, np.subtract(images[0].shape, shape) + 1)
                cut = [image[top : top + rows, left : left + columns].copy() for image in images]
            with inside(str(group[1])):
                task = _task(kind, options, *cut[1:])
            yield task, cut[0]
