"""Restoring one file, from bytes to bytes, so that a worker needs no access to the folders."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Array, positive, require_finite, whole_number
from ..imagefiles import ImageFile, Size, encoded, read_image
from ..models import Model
from ..solvers.outcome import NotConverged
from ..solving import solve
from ..tasks import Deblurring, Denoising, Inpainting, Task
from .strength import Dial, estimate_noise, spread_of

# Rounding to 8 bits leaves this much noise, and deblurring with less is unstable.
_LEAST_NOISE_FOR_DEBLURRING = 1 / (255 * 12**0.5)
_PROBE_SIDE = 128
# Fits to measured peaks. Stencils work strip by strip, but a Fourier transform needs whole planes.
_COPIES_OF_UNKNOWNS, _SCRATCH_OF_TRANSFORM, _SCRATCH_OF_STENCIL, _MOST_STENCIL_SCRATCH = 3, 6, 3, 24
_OTHER_PLANES, _PLANES_OF_BLUR, _COPIES_OF_FILE = 4, 14, 4


def bytes_per_pixel(model: Model, deblurs: bool) -> float:
    """About the most memory that solving one channel takes."""
    operator = model.regularizer((_PROBE_SIDE, _PROBE_SIDE)).K
    dual, primal = (side / _PROBE_SIDE**2 for side in operator.shape)
    scratch = min(_SCRATCH_OF_STENCIL * dual, _MOST_STENCIL_SCRATCH)
    if any(each.runs is None for each in operator.programs()[0].passes):
        scratch = _SCRATCH_OF_TRANSFORM * dual
    planes = _COPIES_OF_UNKNOWNS * (primal + dual) + scratch + _OTHER_PLANES
    return 8 * (planes + _PLANES_OF_BLUR * deblurs)


@dataclass(frozen=True)
class Accuracy:
    """As in `refpiggy.solve`, and checked before any work starts."""

    tol: float | None
    max_iterations: int

    def __post_init__(self) -> None:
        whole_number("max_iterations", self.max_iterations)
        if self.tol is not None:
            positive("tol", self.tol)

    def image(self, model: Model, task: Task, threads: int) -> Array:
        try:
            return solve(model, task, **vars(self), threads=threads).image
        except NotConverged as error:  # without the state, which is large to send from a worker
            raise NotConverged(str(error)) from None


class Choice(NamedTuple):
    """What was used on one page. `noise` is None if the weight did not come from it."""

    weight: float
    noise: float | None


@dataclass(frozen=True, eq=False)
class Recipe:
    """Without a `weight`, it follows `noise`, or else each page's estimated noise."""

    dial: Dial
    weight: float | None
    noise: float | None
    kernel: Array | None
    accuracy: Accuracy

    @functools.cached_property
    def _bytes_per_pixel(self) -> float:
        return bytes_per_pixel(self.dial.model, deblurs=self.kernel is not None)

    def bytes_needed(self, size: Size) -> float:
        """Channels and pages are solved one at a time, so only the file itself grows with them."""
        return self._bytes_per_pixel * size.rows * size.columns + _COPIES_OF_FILE * size.bytes

    def _choose(self, image: ImageFile, page: int) -> Choice:
        if self.weight is not None:
            return Choice(self.weight, None)
        levels, spreads = [], []
        for channel in range(image.channels):
            require_finite("the image", plane := image.plane(page, channel))
            levels.append(estimate_noise(plane) if self.noise is None else self.noise)
            spreads.append(spread_of(plane))
        noise, spread = float(np.mean(levels)), max(spreads)
        if self.kernel is not None and self.noise is None:
            noise = max(noise, _LEAST_NOISE_FOR_DEBLURRING * spread)
        return Choice(self.dial.weight_for(noise, spread, self.kernel), noise)

    def _task(self, plane: Array, known: Any) -> Task:
        if known is not None:
            return Inpainting(plane, known)
        return Denoising(plane) if self.kernel is None else Deblurring(plane, self.kernel)

    def apply(
        self, name: str, content: bytes, known: Any, threads: int
    ) -> tuple[bytes, list[Choice]]:
        """The restored file. `known` is None, or the mask of an image to inpaint."""
        image, choices = read_image(name, content), []
        if known is not None and known.shape != image.samples.shape[1:3]:
            sizes = ("{1} × {0}".format(*each) for each in (image.samples.shape[1:3], known.shape))
            raise ValueError("{} has {} pixels, but its mask has {}".format(name, *sizes))
        for page in range(image.pages):
            choices.append(choice := self._choose(image, page))
            for channel in range(image.channels):
                task = self._task(image.plane(page, channel), known)
                if choice.weight:
                    model = self.dial.at(choice.weight)
                    image.set_plane(page, channel, self.accuracy.image(model, task, threads))
        return encoded(image), choices
