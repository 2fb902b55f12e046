"""Test cases for implementations in other languages, as .npz or .mat files."""

from .case import Case, load_case, make_case
from .results import check_result

__all__ = ["Case", "check_result", "load_case", "make_case"]
