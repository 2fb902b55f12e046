"""Convex functions with a value, a prox and a prox-Jacobian product."""

from .base import Function, Proximable
from .calculus import Conjugate, Separable
from .entrywise import L1, Box, Poisson, Quadratic, SmoothAbsConjugate
from .groups import GroupBall, GroupNorm

__all__ = [
    "L1",
    "Box",
    "Conjugate",
    "Function",
    "GroupBall",
    "GroupNorm",
    "Poisson",
    "Proximable",
    "Quadratic",
    "Separable",
    "SmoothAbsConjugate",
]
