"""Losses ℓ(x, y) of a saddle point."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arguments import Array, as_numpy, finite_array

# The value, the gradient in the leading entries of x, and the gradient in y or None.
Evaluation = tuple[float, Array, Array | None]


class Loss:
    """Wraps `function(x, y) -> (value, gradient in x, gradient in y)`; None is a zero gradient.

    With `leading=n` the function is `function(x[:n]) -> (value, gradient)`, which is faster.
    """

    def __init__(self, function: Callable[..., Any], leading: int | None = None) -> None:
        self.function, self.leading = function, leading

    def __call__(self, x: Array, y: Array | None) -> Evaluation:
        points = [x, y] if self.leading is None else [x[: self.leading]]
        returned = self.function(*(np.array(point) for point in points))
        if not isinstance(returned, tuple | list) or len(returned) != len(points) + 1:
            form = "gradient" if len(points) == 1 else "gradient in x, gradient in y"
            raise TypeError(f"loss must return (value, {form})")
        gradients = [_fitted(*pair) for pair in zip(returned[1:], points, strict=True)]
        by_x = np.zeros(0) if gradients[0] is None else gradients[0]
        by_y = gradients[1] if len(gradients) > 1 else None
        return float(as_numpy("the value of loss", returned[0])), by_x, by_y

    def dense_gradients(self, x: Array, y: Array) -> tuple[float, Array, Array]:
        """The value, and both gradients at full length."""
        value, by_x, by_y = self(x, y)
        return value, np.pad(by_x, (0, len(x) - len(by_x))), 0 * y if by_y is None else by_y


def _fitted(gradient: Any, point: Any) -> Array | None:
    if gradient is None:
        return None
    if np.size(array := as_numpy("the gradient of loss", gradient)) != point.size:
        raise ValueError(f"loss returned a gradient of {array.size} entries for {point.size}")
    if not np.isfinite(array).all() and np.isfinite(point).all():
        raise ValueError("loss returned a gradient that is not finite")
    return np.asarray(array, dtype=np.float64).ravel()


class SquaredError(Loss):
    """The mean of ½ (x − target)² over the first `target.size` entries of x."""

    def __init__(self, target: Any) -> None:
        self.target = finite_array("target", target).ravel()
        if not self.target.size:
            raise ValueError("target is empty")
        self.leading = self.target.size

    def __call__(self, x: Array, y: Array | None) -> Evaluation:
        error = x[: self.leading] - self.target
        return float(np.mean(error * error)) / 2, error / len(error), None


def as_loss(loss: Any, primal_size: int) -> Loss:
    """A `Loss` from a loss, a function of (x, y), or a target for the squared error."""
    if not isinstance(loss, Loss):
        loss = Loss(loss) if callable(loss) else SquaredError(loss)
    if (loss.leading or 0) > primal_size:
        raise ValueError(f"target has {loss.leading} entries, but x has only {primal_size}")
    return loss
