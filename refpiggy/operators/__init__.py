"""Linear operators: explicit sparse matrices, and sums, products and blocks of them."""

from .base import Operator, as_operator
from .builders import correlation, differences, interpolation, padding, symmetrized_differences
from .composite import Block, embed
from .matrix import Matrix

__all__ = [
    "Block",
    "Matrix",
    "Operator",
    "as_operator",
    "correlation",
    "differences",
    "embed",
    "interpolation",
    "padding",
    "symmetrized_differences",
]
