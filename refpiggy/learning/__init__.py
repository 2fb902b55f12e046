"""Learning a model's parameters from tasks and targets."""

from .optimizers import Adam, BlockAdam, InertialDescent, Optimizer
from .training import Learned, learn

__all__ = ["Adam", "BlockAdam", "InertialDescent", "Learned", "Optimizer", "learn"]
