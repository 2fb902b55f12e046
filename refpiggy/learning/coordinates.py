"""Where learning moves: the chosen parameters, on their constraints, weights by logarithm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arguments import Parameters
from ..models import Model

_PROBE = 1e-6


@dataclass(frozen=True)
class Coordinates:
    names: Sequence[str]
    symmetry: str | None

    def project(self, model: Model) -> Model:
        """Parameters that are not learned stay as they are."""
        constrained = model.constrained(self.symmetry)
        return model.replace(**{name: constrained[name] for name in self.names})

    def move(self, model: Model, changes: Parameters) -> Model:
        old = model.parameters
        moved = {
            name: old[name] * np.exp(change)
            if name in model.WEIGHTS
            else old[name] + model.step_unit(name) * change
            for name, change in changes.items()
        }
        return self.project(model.replace(**moved))

    def between(self, model: Model, moved: Model) -> Parameters:
        """The changes that lead from one model to another. A weight of 0 cannot move."""
        old, new = model.parameters, moved.parameters
        return {
            name: np.log1p((new[name] - old[name]) / np.where(old[name] > 0, old[name], np.inf))
            if name in model.WEIGHTS
            else (new[name] - old[name]) / model.step_unit(name)
            for name in self.names
        }

    def tangent(self, model: Model, grads: Parameters) -> Parameters:
        """The part of a gradient that the constraints allow, so that Adam scales only that."""
        old = model.parameters
        grads = {
            n: grads[n] * (old[n] if n in model.WEIGHTS else model.step_unit(n)) for n in self.names
        }
        largest = max(np.abs(each).max() for each in grads.values())
        if not largest:
            return grads
        length = _PROBE / largest
        moved = self.move(model, {name: length * -each for name, each in grads.items()})
        return {
            name: grads[name] if name in model.WEIGHTS else -change / length
            for name, change in self.between(model, moved).items()
        }
