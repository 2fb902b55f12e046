"""Finding the images among files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..storage import PathLike

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".npy")
# Where `restore` keeps its records. It also marks a folder as one of results.
RECORDS = ".refpiggy-restore"


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def files_under(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every visible file, sorted. Subfolders count, unless they hold results of `restore`."""
    if (real := folder.resolve()) in _above:  # a link that leads back up
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif not (path / RECORDS).exists():
            yield from files_under(path, _above | {real})


def find_images(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named and the images in the folders named, sorted, each once."""
    found: dict[Path, Path] = {}
    for path in as_paths(paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        for file in filter(has_image_suffix, files_under(path)) if path.is_dir() else [path]:
            found.setdefault(file.parent.resolve() / file.name, file)
    return sorted(found.values())
