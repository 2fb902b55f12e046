"""Searching for counter-examples to a family of laws, and reporting them."""

import random
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import hypothesis
import numpy as np
from hypothesis import strategies as st

from .._arguments import one_of, positive, whole_number
from .counter_examples import Case, shown, simplified

# How many units of rounding a right result may be off, relative to the size of its terms.
ROUNDINGS = 32


class Law(NamedTuple):
    """`check(**case)` calls `require`. `effort` limits the calls spent on simplifying arrays."""

    name: str
    cases: st.SearchStrategy[Case]
    check: Callable[..., None]
    effort: int = 300


class Search(TypedDict, total=False):
    """The options that every family takes."""

    only: str | Collection[str]
    skip: str | Collection[str]
    examples: int
    seed: int


class CounterExample(NamedTuple):
    inputs: Case
    finding: str

    def __str__(self) -> str:
        lines = [shown(name, value) for name, value in self.inputs.items() if value is not None]
        return "\n".join([self.finding, *(textwrap.indent(line, "    ") for line in lines)])


class BrokenLaws(AssertionError):
    """`counter_examples` holds one for each broken law, under the law's name."""

    def __init__(self, counter_examples: Mapping[str, CounterExample]) -> None:
        super().__init__(counter_examples)
        self.counter_examples = dict(counter_examples)

    def __str__(self) -> str:
        parts = [f"{name}: {example}" for name, example in self.counter_examples.items()]
        return "\n\n".join([", ".join(self.counter_examples), *parts])


class _Violation(Exception):
    pass


def least_eps(tol: float | None) -> float:
    """The rounding unit that stands for a user's relative accuracy `tol`."""
    return 0.0 if tol is None else positive("tol", tol) / ROUNDINGS


def require(excess: Any, allowed: Any, finding: str) -> None:
    """The law is broken unless `excess` is at most `allowed`. NaN and infinity break it."""
    if not (excess <= allowed and excess < np.inf):
        raise _Violation(f"{finding} (off by {excess:.3g}, where {allowed:.3g} is allowed)")


def require_equal(left: Any, right: Any, allowed: Any, sides: tuple[str, str]) -> None:
    """Compare two numbers or arrays, and name the worst entry."""
    left, right, allowed = np.broadcast_arrays(left, right, allowed)
    if left.size:
        distance = np.abs(left - right)
        worst = np.unravel_index(np.argmax(distance - allowed), left.shape)
        place = f" at {list(map(int, worst))}" if worst else ""
        finding = f"{sides[0]} is {left[worst]:.9g}{place}, but {sides[1]} is {right[worst]:.9g}"
        require(distance[worst], allowed[worst], finding)


def require_true(condition: Any, finding: str) -> None:
    if not condition:
        raise _Violation(finding)


def _finding(law: Law, case: Case) -> str | None:
    try:
        with np.errstate(all="ignore"):  # laws report what is not finite themselves
            law.check(**case)
    except _Violation as violation:
        return str(violation)
    return None


def _find(
    cases: st.SearchStrategy[Any], condition: Callable[[Any], bool], examples: int, seed: int
) -> Any:
    phases = hypothesis.Phase.generate, hypothesis.Phase.shrink
    settings = hypothesis.settings(
        max_examples=examples, deadline=None, database=None, derandomize=False, phases=phases
    )
    return hypothesis.find(cases, condition, settings=settings, random=random.Random(seed))


def _counter_example(law: Law, examples: int, seed: int) -> CounterExample | None:
    findings: list[str] = []

    def breaks(case: Case) -> bool:
        if (finding := _finding(law, case)) is not None:
            findings.append(finding)
        return finding is not None

    try:
        case = _find(law.cases, breaks, examples, seed)
    except hypothesis.errors.NoSuchExample:
        return None
    return CounterExample(simplified(case, breaks, law.effort), findings[-1])


def apply_laws(laws: Sequence[Law], search: Search, examples: int) -> tuple[str, ...]:
    """Try each chosen law on `examples` cases, unless `search` says otherwise."""
    __tracebackhide__ = True
    for option in search.keys() - Search.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {option!r}")
    names = [law.name for law in laws]
    only = _names("only", search.get("only", names), names)
    skip = _names("skip", search.get("skip", ()), names)
    applied = tuple(name for name in names if name in only and name not in skip)
    if not applied:
        raise ValueError("only and skip leave no law to apply")
    examples = whole_number("examples", search.get("examples", examples))
    seed = whole_number("seed", search.get("seed", 0), minimum=0)
    broken: dict[str, CounterExample] = {}
    for law in laws:
        if law.name in applied and (found := _counter_example(law, examples, seed)):
            broken[law.name] = found
    if broken:
        raise BrokenLaws(broken)
    return applied


def _names(option: str, given: str | Collection[str], applicable: list[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        one_of(f"with these arguments, each of {option}", name, applicable)
    return names


def simplest(strategy: st.SearchStrategy[Any]) -> Any:
    return _find(strategy, lambda _: True, examples=1, seed=0)
