"""Choosing a file's format by its content, and the limits that hold for all formats."""

import contextlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import IO

from ..memory import TooLarge, require_memory
from ..storage import PathLike, atomic_write
from . import jpeg, npy, png, tiff
from .image import ImageFile, Size

MAX_PIXELS = 250_000_000
# Each has NAME, SIGNATURES, size(file), read(file, name) and write(file, image).
_FORMATS = {module.NAME: module for module in (png, jpeg, tiff, npy)}


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[tuple[ModuleType, IO[bytes], Size]]:
    if not os.path.isfile(path):
        reason = "is not a file" if os.path.exists(path) else "does not exist"
        raise FileNotFoundError(f"{path} {reason}")
    with open(path, "rb") as file:
        start = file.read(8)
        module = next((m for m in _FORMATS.values() if start.startswith(m.SIGNATURES)), None)
        if module is None:
            reason = "is not a PNG, JPEG, TIFF or .npy file" if start else "is empty"
            raise ValueError(f"{path} {reason}")
        try:
            file.seek(0)
            size = module.size(file)
            _require_sane(path, size)
            file.seek(0)
            yield module, file, size
        except MemoryError:
            raise
        except Exception as error:  # decoders raise every kind of error on damaged files
            raise ValueError(f"{path} cannot be read as {module.NAME}: {error}") from None


def _require_sane(path: PathLike, size: Size) -> None:
    if not size.bytes:
        raise ValueError("it has no pixels")
    if size.rows * size.columns > MAX_PIXELS:
        raise TooLarge(
            f"{path} has {size.columns:,} × {size.rows:,} pixels, which need "
            f"{8e-9 * size.rows * size.columns:,.1f} GB of memory a channel; "
            f"the limit is {MAX_PIXELS:,} pixels"
        )
    require_memory(3 * size.bytes, f"Reading {path}")


def read_size(path: PathLike) -> Size:
    """The size of an image, from its header alone."""
    with _opened(path) as (_, _, size):
        return size


def read_image(path: PathLike) -> ImageFile:
    """The image in a file, upright. One that is too large is refused before it is decoded."""
    with _opened(path) as (module, file, _):
        return module.read(file, os.fspath(path))


def write_image(path: PathLike, image: ImageFile) -> None:
    """Write an image atomically, in the format that it was read from."""
    with atomic_write(path) as file:
        _FORMATS[image.format].write(file, image)
