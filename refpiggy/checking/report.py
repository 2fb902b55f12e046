"""What a check found, as data and as text."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Verdict = Literal["pass", "fail", "inconclusive"]

_WIDTH = 92
_PYTEST_REPR_LIMIT = 230  # pytest cuts the middle out of a longer repr


class Comparison(NamedTuple):
    """One array against its reference. `uncertainty` is the reference's; figures are relative."""

    verdict: Verdict
    error: float
    tolerance: float
    uncertainty: float
    precision: str


class Cause(NamedTuple):
    """A likely reason why the arrays in `names` differ. docs/checking.md lists the kinds."""

    kind: str
    names: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return f"{', '.join(self.names)}: {self.text}"


class OneSidedSlopes(NamedTuple):
    """The loss's one-sided slopes along a unit direction, and what each gradient predicts."""

    left: float
    right: float
    error: float
    candidate: float
    reference: float


@dataclass(frozen=True, repr=False)
class Report:
    """True if the check passed. Print it for the details."""

    comparisons: Mapping[str, Comparison]
    reference: str
    causes: Sequence[Cause] = ()
    notes: Sequence[str] = ()
    slopes: Mapping[str, OneSidedSlopes] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.comparisons.values()}
        return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def require_pass(self) -> None:
        """Raise an AssertionError that holds the whole report, unless the check passed."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def _headline(self) -> str:
        names = [name for name, each in self.comparisons.items() if each.verdict == self.verdict]
        worst = max(self.comparisons[name].error for name in names)
        return f"{self.verdict.upper()}: {', '.join(names)} (relative error {worst:.1e})"

    def __repr__(self) -> str:
        reasons = [*self.causes, *self.notes] if self.verdict == "fail" else self.notes
        text = self._headline() + (f". {reasons[0]}" if reasons and not self else "")
        return f"<{textwrap.shorten(text, _PYTEST_REPR_LIMIT, placeholder=' ...')}>"

    def __str__(self) -> str:
        width = max(map(len, self.comparisons))
        table = [f"  {'':{width}}  verdict       error    tolerance  precision"]
        table += [
            f"  {name:{width}}  {each.verdict:12}  {each.error:<7.1e}  {each.tolerance:<9.1e}  "
            f"{each.precision}"
            for name, each in self.comparisons.items()
        ]
        parts = [self._headline(), "\n".join(table)]
        for title, items in (("Likely cause", self.causes), ("Note", self.notes)):
            if items:
                heading = f"{title}{'s' * (len(items) > 1)}:"
                parts.append("\n".join([heading, *(_paragraph(str(item)) for item in items)]))
        return "\n\n".join([*parts, f"Reference: {self.reference}."])


def _paragraph(text: str) -> str:
    first, *details = text.splitlines()
    wrapped = textwrap.fill(first, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
    return "\n      ".join([wrapped, *details])


def position(name: str, index: Sequence[int], one_based: bool) -> str:
    """An entry as Python writes it, or as MATLAB does."""
    if not len(index):
        return name
    numbers = ", ".join(str(each + one_based) for each in index)
    return f"{name}({numbers})" if one_based else f"{name}[{numbers}]"
