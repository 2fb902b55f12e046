"""Update rules. Each is an immutable object; its memory is a plain dict of arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._arguments import Array, Parameters, non_negative, positive


@dataclass(frozen=True)
class Optimizer(ABC):
    """`rate` is the size of the first steps in units of the taps, whatever the loss's scale.

    It falls to 0 along a cosine over the run.
    """

    rate: float = 0.01
    momentum: float = 0.9

    def __post_init__(self) -> None:
        positive("rate", self.rate)
        if non_negative("momentum", self.momentum) >= 1:
            raise ValueError(f"momentum must be below 1, got {self.momentum}")

    @abstractmethod
    def changes(
        self, loss: float, grads: Parameters, memory: Parameters, step: int, steps: int
    ) -> Parameters:
        """What to add to each parameter in step 1 to `steps`; updates `memory`, at first empty."""

    def _rate_at(self, step: int, steps: int) -> float:
        return self.rate * (1 + math.cos(math.pi * (step - 1) / steps)) / 2


def _average(memory: Parameters, key: str, value: Array, keep: float) -> Array:
    memory[key] = np.asarray(keep * memory.get(key, 0.0) + (1 - keep) * value)
    return memory[key]


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.inf)


@dataclass(frozen=True)
class InertialDescent(Optimizer):
    """Gradient descent with inertia. Gradients are divided by the largest entry met so far."""

    rate: float = 0.05

    def changes(
        self, loss: float, grads: Parameters, memory: Parameters, step: int, steps: int
    ) -> Parameters:
        sizes = [memory.get("scale", 0.0), *(np.abs(each).max() for each in grads.values())]
        memory["scale"] = np.asarray(max(sizes))
        return {
            name: -self._rate_at(step, steps)
            * _average(memory, f"mean/{name}", _ratio(each, memory["scale"]), self.momentum)
            for name, each in grads.items()
        }


@dataclass(frozen=True)
class Adam(Optimizer):
    """Kingma and Ba's Adam, with a relative guard against division by zero."""

    second_momentum: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        if non_negative("second_momentum", self.second_momentum) >= 1:
            raise ValueError(f"second_momentum must be below 1, got {self.second_momentum}")

    def _squares(self, gradient: Array) -> Array:
        return gradient**2

    def changes(
        self, loss: float, grads: Parameters, memory: Parameters, step: int, steps: int
    ) -> Parameters:
        sizes = {
            name: np.sqrt(
                _average(memory, f"square/{name}", self._squares(each), self.second_momentum)
                / (1 - self.second_momentum**step)
            )
            for name, each in grads.items()
        }
        guard = 1e-6 * max(size.max() for size in sizes.values())
        rate = self._rate_at(step, steps) / (1 - self.momentum**step)
        return {
            name: -rate
            * _ratio(_average(memory, f"mean/{name}", each, self.momentum), sizes[name] + guard)
            for name, each in grads.items()
        }


@dataclass(frozen=True)
class BlockAdam(Adam):
    """Adam with one second moment for each filter, which keeps the direction within a filter."""

    def _squares(self, gradient: Array) -> Array:
        within_filter = tuple(range(gradient.ndim))[-2:] if gradient.ndim > 1 else ()
        return np.mean(gradient**2, axis=within_filter, keepdims=True)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "inertial": InertialDescent,
    "adam": Adam,
    "block-adam": BlockAdam,
}
