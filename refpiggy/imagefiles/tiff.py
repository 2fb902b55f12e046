"""TIFF, with one page or a stack of like pages. Thumbnails and pyramid levels are left out."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffWriter

from .image import ImageFile, Size, turns_sideways, upright, without_unit_channel

NAME = "TIFF"
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ZSTD)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_LARGEST_CLASSIC_FILE = 2**31


def _photometric(page: Any) -> PHOTOMETRIC:
    """What the samples mean once tifffile has decoded them."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        return PHOTOMETRIC.RGB
    return PHOTOMETRIC(page.photometric)


def _pages(tiff: TiffFile) -> list[Any]:
    pages = [each for each in (page.aspage() for page in tiff.pages) if not each.is_reduced]
    if not pages:
        raise ValueError("it has no page at full size")
    first: Any = pages[0]
    kinds = {(p.shaped, p.dtype, p.photometric, p.tags.valueof("Orientation")) for p in pages}
    if len(kinds) > 1:
        raise ValueError(f"it is a stack of {len(pages)} pages that differ in size or type")
    if first.imagedepth > 1 or tiff.series[0].size > len(pages) * first.size:
        raise ValueError(f"it is a stack of shape {tiff.series[0].shape} with pages missing")
    photometric = _photometric(first)
    if photometric == PHOTOMETRIC.PALETTE and first.samplesperpixel == 1:
        return pages
    if photometric not in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED):
        raise ValueError(f"its colours are {photometric.name}; convert it to grey or RGB")
    if first.dtype is None or first.dtype.kind not in "biuf":
        raise ValueError(f"it must hold real numbers, not {first.dtype}")
    if first.bitspersample not in (1, 8 * first.dtype.itemsize):
        raise ValueError(f"it has {first.bitspersample} bits a sample; convert it to 8 or 16")
    return pages


def size(file: IO[bytes]) -> Size:
    with TiffFile(file) as tiff:
        pages = _pages(tiff)
        first = pages[0]
        channels = 3 if first.photometric == PHOTOMETRIC.PALETTE else first.samplesperpixel
        return Size(len(pages), first.imagelength, first.imagewidth, channels, first.dtype.itemsize)


def _decoded(page: Any) -> NDArray[Any]:
    """Samples indexed [row, column, channel]."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric != PHOTOMETRIC.PALETTE:
        return samples
    # The standard asks for 16-bit palettes, but some programs write 8-bit ones.
    palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
    return palette.T.astype(np.uint8)[samples[:, :, 0].astype(np.uint16)]


def _flip_white(samples: NDArray[Any], photometric: PHOTOMETRIC) -> NDArray[Any]:
    """Between files where 0 is white, such as scans, and arrays where 0 is black."""
    if photometric != PHOTOMETRIC.MINISWHITE or samples.dtype.kind not in "bu":
        return samples
    return np.concatenate([~samples[..., :1], samples[..., 1:]], axis=-1)


def read(file: IO[bytes], name: str) -> ImageFile:
    with TiffFile(file) as tiff:
        pages = _pages(tiff)
        first, photometric = pages[0], _photometric(pages[0])
        orientation = first.tags.valueof("Orientation", 1)
        samples = _flip_white(np.stack([_decoded(page) for page in pages]), photometric)
        is_palette, sideways = photometric == PHOTOMETRIC.PALETTE, turns_sideways(orientation)
        kept = first.compression in _KEPT_COMPRESSIONS
        # A description can hold the axes of a stack, so it stays only while the shape does.
        described = not (is_palette or sideways or (tiff.is_shaped and len(tiff.series) > 1))
        extras = {
            "photometric": PHOTOMETRIC.RGB if is_palette else photometric,
            "planarconfig": first.planarconfig if first.samplesperpixel > 1 else None,
            "extrasamples": first.extrasamples or None,
            "compression": first.compression if kept else COMPRESSION.ADOBE_DEFLATE,
            "iccprofile": first.iccprofile,
            "description": (first.description.encode() or None) if described else None,
        }
        if "XResolution" in first.tags and "YResolution" in first.tags:
            resolution = [first.tags.valueof(f"{axis}Resolution") for axis in "XY"]
            if all(denominator for _, denominator in resolution):
                extras["resolution"] = resolution[::-1] if sideways else resolution
                extras["resolutionunit"] = first.resolutionunit
        has_alpha = bool(first.extrasamples) and first.extrasamples[-1] in _ALPHA
    is_cmyk = photometric == PHOTOMETRIC.SEPARATED and samples.shape[3] - has_alpha == 4
    return ImageFile(name, NAME, upright(samples, orientation), has_alpha, is_cmyk, extras)


def write(file: IO[bytes], image: ImageFile) -> None:
    # Readers of ImageJ stacks expect uncompressed pages to follow each other without gaps.
    options = {**image.extras, "contiguous": image.extras["compression"] == COMPRESSION.NONE}
    with TiffWriter(file, bigtiff=image.samples.nbytes > _LARGEST_CLASSIC_FILE) as tiff:
        for page in _flip_white(image.samples, options["photometric"]):
            data = np.moveaxis(page, 2, 0) if options["planarconfig"] == 2 else page
            data = without_unit_channel(page) if page.shape[2] == 1 else data
            tiff.write(data, metadata=None, software="refpiggy", maxworkers=1, **options)
            options["description"] = None
