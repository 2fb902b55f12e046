"""Hypothesis strategies, and laws to run on your own operators, prox maps, filters and gradients.

Each `check_*` call applies a whole family, and raises `BrokenLaws` with small counter-examples.
"""

from .discretization_laws import check_discretization
from .gradient_laws import check_gradient
from .laws import BrokenLaws, CounterExample
from .operator_laws import check_operator
from .prox_laws import check_prox
from .strategies import (
    Problem,
    filters,
    grids,
    images,
    masks,
    problems,
    saddle_points,
    tgv_models,
    tv_models,
    vectors,
)

__all__ = [
    "BrokenLaws",
    "CounterExample",
    "Problem",
    "check_discretization",
    "check_gradient",
    "check_operator",
    "check_prox",
    "filters",
    "grids",
    "images",
    "masks",
    "problems",
    "saddle_points",
    "tgv_models",
    "tv_models",
    "vectors",
]
