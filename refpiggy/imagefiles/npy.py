"""NumPy's .npy files. They do not name their axes, so only plain shapes are taken."""

from typing import IO

import numpy as np

from .image import ImageFile, Size, one_page

NAME = ".npy"
SIGNATURES = (np.lib.format.MAGIC_PREFIX,)


def size(file: IO[bytes]) -> Size:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, kind = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, kind = np.lib.format.read_array_header_2_0(file)
    if kind.kind not in "biuf":
        raise ValueError(f"it must hold real numbers, not {kind}")
    if len(shape) == 2:
        return Size(1, shape[0], shape[1], 1, kind.itemsize)
    if len(shape) == 3 and shape[2] in (1, 3, 4) and shape[0] > 4:
        return Size(1, shape[0], shape[1], shape[2], kind.itemsize)
    raise ValueError(
        f"its shape {shape} is not clearly one image, (rows, columns) or (rows, columns, 1, 3 "
        "or 4 channels); save a stack as a multi-page TIFF, or as one file a page"
    )


def read(file: IO[bytes], name: str) -> ImageFile:
    array = np.load(file, allow_pickle=False)
    samples = one_page(array)
    return ImageFile(name, NAME, samples, samples.shape[3] == 4, extras={"shape": array.shape})


def write(file: IO[bytes], image: ImageFile) -> None:
    np.save(file, image.samples.reshape(image.extras["shape"]), allow_pickle=False)
