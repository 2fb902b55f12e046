"""JPEG. Previews and depth maps that cameras append are left out."""

from typing import IO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .image import ImageFile, Size, one_page, upright
from .pillow_metadata import orientation_and_metadata

NAME = "JPEG"
SIGNATURES = (b"\xff\xd8\xff",)
# The input's own quality would put back the artefacts that restoring took out.
_QUALITY = {"quality": 98, "subsampling": "4:4:4"}


def size(file: IO[bytes]) -> Size:
    picture = JpegImageFile(file)
    return Size(1, picture.height, picture.width, len(picture.getbands()), 1)


def read(file: IO[bytes], name: str) -> ImageFile:
    picture = JpegImageFile(file)
    orientation, metadata = orientation_and_metadata(picture)
    samples = upright(one_page(np.asarray(picture)), orientation)
    extras = {"mode": picture.mode, "metadata": metadata}
    return ImageFile(name, NAME, samples, is_cmyk=picture.mode == "CMYK", extras=extras)


def write(file: IO[bytes], image: ImageFile) -> None:
    _, rows, columns, _ = image.samples.shape
    picture = Image.frombytes(image.extras["mode"], (columns, rows), image.samples.tobytes())
    picture.save(file, "JPEG", **_QUALITY, **image.extras["metadata"])
