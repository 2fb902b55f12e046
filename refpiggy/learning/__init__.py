"""Learning a model's parameters from tasks and targets."""

from .optimizers import Adam, BlockAdam, InertialDescent, Optimizer
from .stages import Stage
from .training import learn
from .trials import Learned, Trial

__all__ = [
    "Adam",
    "BlockAdam",
    "InertialDescent",
    "Learned",
    "Optimizer",
    "Stage",
    "Trial",
    "learn",
]
