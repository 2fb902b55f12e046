"""What a study reports."""

from pathlib import Path
from typing import NamedTuple

OUTPUT = Path(__file__).parent / "output"


class Finding(NamedTuple):
    claim: str
    measured: str
    holds: bool

    def __str__(self) -> str:
        return f"{'ok  ' if self.holds else 'FAIL'} {self.claim}: {self.measured}"


def at_most(claim: str, value: float, limit: float) -> Finding:
    return Finding(claim, f"{value:.3g} ≤ {limit:.3g}", bool(value <= limit))


def at_least(claim: str, value: float, limit: float) -> Finding:
    return Finding(claim, f"{value:.3g} ≥ {limit:.3g}", bool(value >= limit))


def output_path(name: str) -> Path:
    """Where a study saves a figure or table."""
    OUTPUT.mkdir(exist_ok=True)
    return OUTPUT / name
