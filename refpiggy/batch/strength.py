"""How much noise an image has, and how strong a model should be for it."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage

from .._arguments import Array, non_negative, positive
from ..catalog import named_model, named_notes
from ..images import as_image
from ..models import Model
from ..solving import require_model
from ..storage import PathLike

_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6744897501960817
_FLAT_MARGIN = 4
_LEAST_SHARE_NOT_FLAT = 0.1

# These are fits to the best PSNR on photographs; the study `restore_weights` checks them.
_REFERENCE_NOISE, _TYPICAL_SPREAD = 0.1, 0.8
_BEST_WEIGHTS = {"TV": 0.076, "TGV": 0.073, "ShannonTV": 0.06, "GraphTV": 0.068}
_KNEES, _USUAL_KNEE = {"Shearlet": 0.006, "FilterBank": 0.006}, 0.025
_BLUR_EXPONENT = 2 / 3


def estimate_noise(image: Any) -> float:
    """The standard deviation of white noise in a grey image; 0 if it is under 3 × 3 pixels.

    It is the median size of the second difference along both axes. Perfectly flat areas, such as
    padding and blown highlights, are left out unless the image is little else.
    """
    pixels = as_image("image", image)
    if min(pixels.shape) < 3:
        return 0.0
    response = np.abs(np.diff(np.diff(pixels, 2, axis=0), 2, axis=1)) / 6
    flat = ndimage.minimum_filter(response == 0, 3)
    rough = ~ndimage.maximum_filter(flat, 2 * _FLAT_MARGIN + 1)
    if rough.mean() >= _LEAST_SHARE_NOT_FLAT:
        response = response[rough]
    return float(np.median(response)) / _MEDIAN_OF_ABSOLUTE_NORMAL


def spread_of(image: Array) -> float:
    """The range of an image's values, but for outliers."""
    return float(np.ptp(np.percentile(image, (0.5, 99.5)))) or float(np.ptp(image))


def _weight_of(model: Model) -> float:
    if model.WEIGHTS:
        return float(model.parameters[model.WEIGHTS[0]].mean())
    taps = next(iter(model.parameters.values()))
    return float(np.linalg.norm(taps.reshape(len(taps), -1), axis=1).sum())


def _strength(noise: float, knee: float) -> float:
    """The weight is in proportion to noise above the knee; weaker noise hides in detail."""
    return noise * (noise / (noise + knee)) if noise else 0.0


@dataclass(frozen=True)
class Dial:
    """A model whose strength is set by one number, its weight.

    That is `weight`, `alpha1` of TGV, the mean of several weights, or the sum of filter norms.
    `trained_at` is the noise, on intensities in [0, 1], that `own_weight` denoises best.
    """

    model: Model
    own_weight: float
    trained_at: float | None = None

    @classmethod
    def of(cls, model: Model | PathLike) -> Self:
        """From a model, a name or a file. The notes "weight" and "noise" fill the fields."""
        notes: dict[str, Any] = {}
        if isinstance(model, str | os.PathLike):
            name = model
            model, notes = named_model(name), named_notes(name)
        weight = notes.get("weight") or _weight_of(require_model(model))
        data = notes.get("data")
        deblurs = isinstance(data, dict) and data.get("corruption") == "blur"
        noise = None if deblurs else notes.get("noise")
        noise = positive('the note "noise"', noise) if noise else None
        return cls(model, non_negative("the model's weight", weight), noise)

    def at(self, weight: float) -> Model:
        if non_negative("weight", weight) == self.own_weight:
            return self.model
        if not self.own_weight:
            raise ValueError("the model's weight is 0, so it cannot be scaled")
        return self.model.scaled(weight / self.own_weight)

    def weight_for(
        self, noise: float, spread: float = _TYPICAL_SPREAD, kernel: Any = None
    ) -> float:
        """The weight for Gaussian noise of standard deviation `noise`.

        `spread` is the range of the image's values, and `kernel` the blur, if there is one.
        """
        kind, weight, level = type(self.model).__name__, self.own_weight, self.trained_at
        knee = _KNEES.get(kind, _USUAL_KNEE)
        if level is None:
            weight, level = _BEST_WEIGHTS.get(kind, weight), _REFERENCE_NOISE
        wanted = _strength(non_negative("noise", noise), knee * non_negative("spread", spread))
        if kernel is not None:
            wanted *= float(np.linalg.norm(kernel)) ** _BLUR_EXPONENT
        return weight * (wanted / _strength(level, knee * _TYPICAL_SPREAD))
