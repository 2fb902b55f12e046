"""Inverse problems: what is observed, and the data term G(u) that ties the image to it."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arguments import (
    Array,
    Shape,
    assign,
    finite_array,
    grid_shape,
    one_of,
    require_finite,
    whole_number,
)
from .functions import L1, Box, Function, Poisson, Quadratic
from .images import as_image, as_intensities, channels_back, channels_first
from .layout import Field
from .operators import Matrix, Operator, as_operator, correlation
from .operators.builders import BORDERS


class DataTerm(NamedTuple):
    """G(u) = direct(u) + max_r ⟨operator u, r⟩ − conjugate(r), for one channel.

    `start` is a first guess of u, and `contrast` the size of its features.
    """

    direct: Function
    start: Array
    contrast: float
    operator: Operator | None = None
    conjugate: Function | None = None


def _contrast(values: Array) -> float:
    return float(np.std(values)) or float(np.abs(values).max()) or 1.0


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """An observation of an unknown image. The channels of a colour image are independent."""

    _: KW_ONLY
    channel_axis: int | None = None

    @property
    @abstractmethod
    def grid(self) -> Shape:
        """The rows and columns of the unknown image."""

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @abstractmethod
    def data_term(self, channel: int = 0) -> DataTerm: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the unknown image, channel axis included."""
        return self.to_image(np.broadcast_to(0.0, (self.channels, *self.grid))).shape

    def to_image(self, pixels: Array) -> Array:
        """The image whose channels are listed one after another in `pixels`."""
        return channels_back(pixels.reshape(self.channels, *self.grid), self.channel_axis)

    def to_pixels(self, image: Array) -> Array:
        return channels_first(image, self.channel_axis).ravel()


@dataclass(frozen=True, eq=False, repr=False)
class _ImageTask(Task):
    image: Any

    def __post_init__(self) -> None:
        assign(self, image=as_image("image", self.image, self.channel_axis))

    @property
    def _stack(self) -> Array:
        return channels_first(self.image, self.channel_axis)

    @property
    def grid(self) -> Shape:
        return self._stack.shape[1], self._stack.shape[2]

    @property
    def channels(self) -> int:
        return len(self._stack)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of an image of shape {self.image.shape}>"


class Denoising(_ImageTask):
    """G(u) = ½‖u − image‖², for Gaussian noise."""

    def data_term(self, channel: int = 0) -> DataTerm:
        observed = self._stack[channel]
        return DataTerm(Quadratic(observed), observed, _contrast(observed))


class L1Denoising(_ImageTask):
    """G(u) = ‖u − image‖₁, for impulse noise. Useful weights are near 1."""

    def data_term(self, channel: int = 0) -> DataTerm:
        observed = self._stack[channel]
        return DataTerm(L1(observed), observed, _contrast(observed))


class PoissonDenoising(_ImageTask):
    """G(u) = Σ u − image · log u, for photon counts or counts divided by a constant."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image.min() < 0:
            position = tuple(map(int, np.unravel_index(self.image.argmin(), self.image.shape)))
            raise ValueError(f"image is negative at {position}, so it holds no counts")

    def data_term(self, channel: int = 0) -> DataTerm:
        observed = self._stack[channel]
        return DataTerm(Poisson(observed), observed, _contrast(observed))


@dataclass(frozen=True, eq=False, repr=False)
class Inpainting(_ImageTask):
    """u = image where `known` is true. Other pixels of `image` are ignored, and may be NaN."""

    known: Any

    def __post_init__(self) -> None:
        image = as_image("image", self.image, self.channel_axis, finite=False)
        assign(self, image=image)
        mask = as_intensities("known", self.known)
        if mask.shape not in (self.grid, image.shape):
            raise ValueError(f"known has shape {mask.shape}, but image has {image.shape}")
        if not np.isin(mask, (0, mask.max())).all() or mask.min() < 0:
            raise ValueError("known must be a mask of two values, true where the pixel is known")
        known = mask != 0
        known.flags.writeable = False
        assign(self, known=known)
        if not self.masks.any(axis=(1, 2)).all():
            raise ValueError("known is an empty mask: it marks no pixel as known")
        cleaned = channels_back(np.where(self.masks, self._stack, 0.0), self.channel_axis)
        assign(self, image=as_image("image", cleaned, self.channel_axis))

    @property
    def masks(self) -> Any:
        axis = self.channel_axis if self.known.ndim == 3 else None
        return np.broadcast_to(channels_first(self.known, axis), self._stack.shape)

    def data_term(self, channel: int = 0) -> DataTerm:
        observed, known = self._stack[channel], self.masks[channel]
        fixed = Box(np.where(known, observed, -np.inf), np.where(known, observed, np.inf))
        values = observed[known]
        grey = np.clip(values.mean(), values.min(), values.max())
        return DataTerm(fixed, np.where(known, observed, grey), _contrast(values))


def _least_squares(operator: Operator, data: Array, start: Array, contrast: float) -> DataTerm:
    conjugate = Box(linear=data, smoothing=1.0)
    return DataTerm(Quadratic(weight=0.0), start, contrast, operator, conjugate)


@dataclass(frozen=True, eq=False, repr=False)
class Deblurring(_ImageTask):
    """G(u) = ½‖kernel ∗ u − image‖², with ∗ as in scipy.ndimage.convolve(u, kernel, mode=border).

    `border` is "reflect", "mirror", "nearest", "wrap" or "zero". The kernel is used as given.
    """

    kernel: Any
    border: str = dataclasses.field(default="reflect", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, kernel=finite_array("kernel", self.kernel, ndim=2))
        one_of("border", self.border, [name for name in BORDERS if name != "valid"])
        if not self.kernel.any():
            raise ValueError("kernel has no tap that is not zero")

    @functools.cached_property
    def operator(self) -> Operator:
        """The blur."""
        rows, columns = self.kernel.shape
        anchor = (rows - 1) // 2, (columns - 1) // 2
        return correlation(self.kernel[::-1, ::-1], self.grid, border=self.border, anchor=anchor)

    def data_term(self, channel: int = 0) -> DataTerm:
        observed = self._stack[channel]
        start = observed / np.abs(self.kernel).sum()
        return _least_squares(self.operator, observed, start, _contrast(start))


@dataclass(frozen=True, eq=False, repr=False)
class LinearInverse(Task):
    """G(u) = ½‖operator u − data‖² for any sparse matrix, on images of `image_shape` (M, N).

    The operator takes pixels in row-major order. With a `channel_axis`, the first or the last,
    that axis of `data` and of the image holds the channels, and the operator acts on each.
    """

    operator: Any
    data: Any
    image_shape: Shape

    def __post_init__(self) -> None:
        operator = as_operator(self.operator, name="operator")
        grid = grid_shape("image_shape", self.image_shape)
        geometry = Field((grid,)), Field.flat(operator.shape[1])
        if operator.parameters or len(operator.codomain) > 1 or operator.domain[0] not in geometry:
            operator = Matrix(operator.tocsr())
        data = as_intensities("data", self.data)
        require_finite("data", data)
        if data.size == 0 or data.ndim < 1 + (self.channel_axis is not None):
            raise ValueError(f"data has shape {data.shape}, so it holds no vector for each channel")
        if self.channel_axis is not None:
            axis = whole_number("channel_axis", self.channel_axis, minimum=-data.ndim)
            one_of("channel_axis", axis, (0, -1, -data.ndim, data.ndim - 1))
            assign(self, channel_axis=-1 if axis % data.ndim else 0)
        data.flags.writeable = False
        assign(self, operator=operator, data=data, image_shape=grid)
        if operator.shape != (expected := (self._stack[0].size, grid[0] * grid[1])):
            raise ValueError(
                f"operator has shape {operator.shape}, but data and image_shape need {expected}"
            )
        if not operator.norm_bound():
            raise ValueError("operator is zero, so data says nothing about the image")

    @property
    def _stack(self) -> Array:
        return channels_first(self.data, self.channel_axis)

    @property
    def grid(self) -> Shape:
        return self.image_shape

    @property
    def channels(self) -> int:
        return len(self._stack)

    def data_term(self, channel: int = 0) -> DataTerm:
        data = self._stack[channel].ravel()
        # The multiple of Aᵀ data that fits best.
        direction = self.operator.T @ data
        fit = np.sum((self.operator @ direction) ** 2)
        start = direction * (np.sum(direction**2) / fit if fit else 0.0)
        return _least_squares(self.operator, data, start, _contrast(start))

    def __repr__(self) -> str:
        return f"<LinearInverse of an image of shape {self.shape}>"
