"""Update rules. Each is an immutable object; its memory is a plain dict of arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._arguments import Array, Parameters, non_negative, positive, whole_number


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


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """Quasi-Newton steps, for converged gradients of the whole training set.

    Each step is one trial of a backtracking line search. `rate` is the largest change of any
    parameter in one step, and `history` the number of curvature pairs kept.
    """

    rate: float = 0.05
    history: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("history", self.history)

    def changes(
        self, loss: float, grads: Parameters, memory: Parameters, step: int, steps: int
    ) -> Parameters:
        gradient = flattened(grads)
        # `offset` leads from the best point so far to the present one.
        offset = memory.get("offset", np.zeros_like(gradient))
        pairs = memory.get("pairs", np.zeros((0, 2, len(gradient))))
        if memory:
            rise = gradient - memory["gradient"]
            if np.sum(offset * rise) > 1e-8 * np.sqrt(np.sum(offset**2) * np.sum(rise**2)):
                pairs = np.concatenate([pairs, [[offset, rise]]])[-self.history :]
        if not memory or loss < memory["loss"]:
            reach = min(self.rate, 2 * float(memory.get("reach", self.rate / 10)))
            memory.update(loss=np.asarray(loss), gradient=gradient)
            offset = np.zeros_like(gradient)
        else:
            reach = float(np.abs(offset).max()) / 2
            if reach < 1e-5 * self.rate:  # stuck at a kink: go on from here with a fresh start
                reach, pairs, offset = self.rate / 50, pairs[:0], np.zeros_like(gradient)
                memory.update(loss=np.asarray(loss), gradient=gradient)
        move = _quasi_newton_direction(memory["gradient"], pairs)
        largest = np.abs(move).max()
        if largest and (largest > reach or not len(pairs)):
            move *= reach / largest
        memory.update(offset=move, pairs=pairs, reach=np.asarray(reach))
        # The last step is not tried, so it returns to the best point.
        return shaped_like(grads, move - offset if step < steps else -offset)


def flattened(parameters: Parameters) -> Array:
    return np.concatenate([each.ravel() for each in parameters.values()])


def shaped_like(parameters: Parameters, flat: Array) -> Parameters:
    parts = np.split(flat, np.cumsum([each.size for each in parameters.values()])[:-1])
    return {
        name: part.reshape(each.shape)
        for (name, each), part in zip(parameters.items(), parts, strict=True)
    }


def _quasi_newton_direction(gradient: Array, pairs: Array) -> Array:
    """Nocedal's two-loop recursion."""
    direction, shares = -gradient, []
    for move, rise in pairs[::-1]:
        shares.append(np.sum(move * direction) / np.sum(move * rise))
        direction = direction - shares[-1] * rise
    if len(pairs):
        move, rise = pairs[-1]
        direction = direction * (np.sum(move * rise) / np.sum(rise * rise))
    for (move, rise), share in zip(pairs, shares[::-1], strict=True):
        direction = direction + (share - np.sum(rise * direction) / np.sum(move * rise)) * move
    return direction
