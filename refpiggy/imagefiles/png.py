"""PNG. Pillow cuts 16-bit colour to 8 bits, so libpng handles the pixels."""

import io
import logging
from typing import IO

import imagecodecs
from PIL import Image
from PIL.PngImagePlugin import ChunkStream, PngImageFile, PngInfo

from .image import ImageFile, Size, one_page, upright, without_unit_channel
from .pillow_metadata import orientation_and_metadata

NAME = "PNG"
SIGNATURES = (b"\x89PNG\r\n\x1a\n",)
_BIT_DEPTH_AT, _HEADER_END = 24, 33
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")

# libpng says this of every interlaced file, and decodes it correctly.
logging.getLogger("imagecodecs").addFilter(lambda note: "Interlace" not in note.getMessage())


def size(file: IO[bytes]) -> Size:
    picture = PngImageFile(file)
    if picture.n_frames > 1:
        raise ValueError(f"it is an animation of {picture.n_frames} frames; save them one by one")
    channels = 3 if picture.mode == "P" else len(picture.getbands())
    channels += "transparency" in picture.info
    file.seek(_BIT_DEPTH_AT)
    return Size(1, picture.height, picture.width, channels, 2 if file.read(1)[0] == 16 else 1)


def _chunks_before_pixels(encoded: bytes) -> list[tuple[bytes, int, int]]:
    """The name, start and length of each chunk's data."""
    file = io.BytesIO(encoded)
    file.seek(_HEADER_END)
    stream, chunks = ChunkStream(file), []
    while (chunk := stream.read())[0] != b"IDAT":
        chunks.append(chunk)
        file.seek(chunk[2] + 4, io.SEEK_CUR)
    return chunks


def read(file: IO[bytes], name: str) -> ImageFile:
    encoded = file.read()
    picture = PngImageFile(io.BytesIO(encoded))
    picture.load()  # metadata can follow the pixels
    orientation, metadata = orientation_and_metadata(picture)
    samples = one_page(imagecodecs.png_decode(encoded))
    if picture.mode == "1" and samples.shape[3] == 1:
        samples = samples != 0
    metadata["pnginfo"] = others = PngInfo()
    for kind, start, length in _chunks_before_pixels(encoded):
        if kind in _COLOUR_CHUNKS:
            others.add(kind, encoded[start : start + length])
    for key, text in picture.text.items():
        if key not in ("XML:com.adobe.xmp", "Raw profile type exif"):  # they hold orientations
            others.add_text(key, text)
    has_alpha = samples.shape[3] in (2, 4)
    return ImageFile(name, NAME, upright(samples, orientation), has_alpha, extras=metadata)


def write(file: IO[bytes], image: ImageFile) -> None:
    pixels = without_unit_channel(image.samples[0])
    if pixels.dtype.itemsize == 1:
        Image.fromarray(pixels).save(file, "PNG", **image.extras)
        return
    # libpng's wrapper writes no metadata, so take those chunks from a one-pixel file.
    Image.new("L", (1, 1)).save(stand_in := io.BytesIO(), "PNG", **image.extras)
    encoded = imagecodecs.png_encode(pixels)
    file.write(encoded[:_HEADER_END])
    for _, start, length in _chunks_before_pixels(stand_in.getvalue()):
        file.write(stand_in.getvalue()[start - 8 : start + length + 4])
    file.write(encoded[_HEADER_END:])
