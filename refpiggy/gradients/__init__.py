"""Gradients of losses on models and saddle-point problems, by any method."""

from .methods import METHODS, gradient
from .result import Gradient

__all__ = ["METHODS", "Gradient", "gradient"]
