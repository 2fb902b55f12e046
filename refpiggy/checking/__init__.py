"""Judging users' own gradients against a reference, and naming what is wrong with them."""

from .report import Cause, Comparison, OneSidedSlopes, Report
from .verdict import check

__all__ = ["Cause", "Comparison", "OneSidedSlopes", "Report", "check"]
