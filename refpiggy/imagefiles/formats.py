"""Choosing a file's format by its content, and the limits that hold for all formats."""

import contextlib
import io
import os
from collections.abc import Iterator
from types import ModuleType
from typing import IO

from ..memory import TooLarge, require_memory
from ..storage import PathLike
from . import jpeg, npy, png, tiff
from .image import ImageFile, Size

MAX_PIXELS = 250_000_000
# Each has NAME, SIGNATURES, size(file), read(file, name) and write(file, image).
_FORMATS = {module.NAME: module for module in (png, jpeg, tiff, npy)}


def _open(path: PathLike) -> IO[bytes]:
    if not os.path.isfile(path):
        reason = "is not a file" if os.path.exists(path) else "does not exist"
        raise FileNotFoundError(f"{path} {reason}")
    return open(path, "rb")


@contextlib.contextmanager
def _checked(file: IO[bytes], name: PathLike) -> Iterator[tuple[ModuleType, Size]]:
    start = file.read(8)
    module = next((m for m in _FORMATS.values() if start.startswith(m.SIGNATURES)), None)
    if module is None:
        reason = "is not a PNG, JPEG, TIFF or .npy file" if start else "is empty"
        raise ValueError(f"{name} {reason}")
    try:
        file.seek(0)
        size = module.size(file)
        _require_sane(name, size)
        file.seek(0)
        yield module, size
    except MemoryError:
        raise
    except Exception as error:  # decoders raise every kind of error on damaged files
        raise ValueError(f"{name} cannot be read as {module.NAME}: {error}") from None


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
    with _open(path) as file, _checked(file, path) as (_, size):
        return size


def read_image(path: PathLike, content: bytes | None = None) -> ImageFile:
    """The image in a file, upright. One that is too large is refused before it is decoded.

    Given the file's `content`, `path` only names it.
    """
    with (
        _open(path) if content is None else io.BytesIO(content) as file,
        _checked(file, path) as (module, _),
    ):
        return module.read(file, os.fspath(path))


def encoded(image: ImageFile) -> bytes:
    """The content of a file in the format that the image was read from."""
    _FORMATS[image.format].write(file := io.BytesIO(), image)
    return file.getvalue()
