"""An image as its file stores it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Array
from ..images import as_intensities

_LUMA = (0.299, 0.587, 0.114)


class Size(NamedTuple):
    """What a header says, before any EXIF rotation. `channels` includes alpha."""

    pages: int
    rows: int
    columns: int
    channels: int
    bytes_per_sample: int

    @property
    def bytes(self) -> int:
        return self.pages * self.rows * self.columns * self.channels * self.bytes_per_sample


@dataclass(frozen=True, eq=False)
class ImageFile:
    """`samples` is upright, has the file's own type, and is indexed [page, row, column, channel].

    Alpha is the last channel. `extras` is what the format needs to write the image back in kind.
    """

    name: str
    format: str
    samples: NDArray[Any]
    has_alpha: bool = False
    is_cmyk: bool = False
    extras: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def pages(self) -> int:
        return len(self.samples)

    @property
    def channels(self) -> int:
        """The number of channels besides alpha."""
        return self.samples.shape[3] - self.has_alpha

    def plane(self, page: int, channel: int) -> Array:
        """One channel as float64. Unsigned integers are scaled to [0, 1]; others stay as is."""
        return as_intensities(self.name, self.samples[page, :, :, channel])

    def set_plane(self, page: int, channel: int, values: Array) -> None:
        """The inverse of `plane`. It rounds and clips to the file's type, and never wraps."""
        kind = self.samples.dtype
        if kind.kind == "b":
            stored = values >= 0.5
        elif kind.kind == "f":
            stored = np.clip(values, np.finfo(kind).min, np.finfo(kind).max)
        else:
            limits = np.iinfo(kind)
            scale = float(limits.max) if kind.kind == "u" else 1.0
            # As a float, the largest 64-bit integer rounds up, out of its type.
            top = min(float(limits.max), np.nextafter(float(limits.max + 1), 0))
            stored = np.clip(np.rint(values * scale), limits.min, top)
        self.samples[page, :, :, channel] = stored

    def grey(self) -> Array:
        """The luma of a single image, scaled as by `plane`. Alpha is ignored."""
        if self.pages > 1:
            raise ValueError(f"{self.name} is a stack of {self.pages} pages; one image is needed")
        planes = [self.plane(0, channel) for channel in range(self.channels)]
        if self.is_cmyk:
            planes = [(1 - ink) * (1 - planes[3]) for ink in planes[:3]]
        if len(planes) == 1:
            return planes[0]
        if len(planes) != 3:
            raise ValueError(f"{self.name} has {len(planes)} channels, so it has no grey version")
        # Written around green, so that grey saved as RGB comes back exactly.
        red, green, blue = planes
        return green + _LUMA[0] * (red - green) + _LUMA[2] * (blue - green)


def turns_sideways(orientation: Any) -> bool:
    return orientation in (5, 6, 7, 8)


def upright(samples: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """A writable array of the samples as a viewer shows them, by EXIF or TIFF orientation."""
    if turns_sideways(orientation):
        samples = samples.swapaxes(1, 2)
    if orientation in (3, 4, 7, 8):
        samples = samples[:, ::-1]
    if orientation in (2, 3, 6, 7):
        samples = samples[:, :, ::-1]
    return np.require(samples, requirements=["C", "W"])


def one_page(pixels: NDArray[Any]) -> NDArray[Any]:
    return np.atleast_3d(pixels)[None]


def without_unit_channel(page: NDArray[Any]) -> NDArray[Any]:
    return page[:, :, 0] if page.shape[2] == 1 else page
