"""Finding the first iterate that differs from a case's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Array
from ..checking.candidate import Precision, read_values, without_ones
from ..checking.report import Cause, Comparison
from .case import Case
from .planes import Planes

TRACES = ("trace_image", "trace_x", "trace_X", "trace_y", "trace_Y")  # in a step's order


class Trace(NamedTuple):
    """A user's iterates, one a row, with the case's and the vector that precedes them."""

    given: Array
    expected: Array
    start: Array
    planes: Planes
    precision: Precision

    def errors(self) -> Array:
        """By iterate and entry, relative to the largest value that the entry's block takes."""
        count, blocks = min(len(self.given), len(self.expected)), self.planes.blocks()
        largest = np.zeros(blocks.max() + 1)
        np.maximum.at(largest, blocks, np.abs(self.expected).max(axis=0))
        scales = np.where(largest > 0, largest, largest.max() or np.finfo(float).tiny)[blocks]
        with np.errstate(over="ignore"):
            errors = np.abs(self.given[:count] - self.expected[:count]) / scales
        return np.where(np.isnan(errors), np.inf, errors)

    def agreeing(self) -> float:
        """How many iterates agree before one differs; infinite if none does."""
        differs = self.errors().max(axis=1) > self.precision.iterate_tol
        return int(differs.argmax()) if differs.any() else np.inf


def image_planes(case: Case) -> Planes:
    return Planes(case.planes["x"][: case.task.channels], case.task.grid)


def _iterates(name: str, array: Array, shape: tuple[int, ...]) -> list[Array]:
    """The ways to read an array as iterates of this shape, along its first or its last axis."""
    own, given = without_ones(shape), without_ones(array.shape)
    readings = []
    if array.size and own in (given, given[1:]):
        readings.append(array.reshape(-1, *shape))
    if array.size and own == given[:-1]:
        readings.append(np.moveaxis(array.reshape(*shape, -1), -1, 0))
    if not readings:
        each = ", ".join(map(str, shape))
        raise ValueError(f"{name} has shape {array.shape}, but needs (k, {each}) or ({each}, k)")
    return readings


def read_trace(case: Case, name: str, value: Any, column_major: bool) -> Trace:
    array, precision = read_values(name, value)
    variable = "x" if name == "trace_image" else name.removeprefix("trace_")
    if name == "trace_image":
        planes, images = image_planes(case), _iterates(name, array, case.task.shape)
        readings = [np.array([case.task.to_pixels(image) for image in each]) for each in images]
    else:
        planes = Planes(case.planes[variable.lower()], case.task.grid)
        order = planes.column_major() if column_major else slice(None)
        readings = [each[:, order] for each in _iterates(name, array, (planes.size,))]
    start = getattr(case.start, variable)
    start = np.zeros(planes.size) if start is None else start[: planes.size]
    expected = case.traces[variable][:, : planes.size]
    traces = [Trace(given, expected, start, planes, precision) for given in readings]
    return max(traces, key=Trace.agreeing)


def _agreeing(traces: Mapping[str, Trace]) -> float:
    return min(trace.agreeing() for trace in traces.values())


def _without_start(traces: Mapping[str, Trace]) -> dict[str, Trace] | None:
    """The traces less their first row, if that is the starting point and not the first iterate."""
    with_start = {
        name: trace._replace(expected=np.vstack([trace.start, trace.expected]))
        for name, trace in traces.items()
    }
    has_more = all(len(trace.given) > 1 for trace in traces.values())
    if not has_more or _agreeing(with_start) <= _agreeing(traces):
        return None
    return {name: trace._replace(given=trace.given[1:]) for name, trace in traces.items()}


def compare_traces(
    traces: Mapping[str, Trace], one_based: bool
) -> tuple[dict[str, Comparison], list[Cause], list[str]]:
    """The comparisons, the cause of the earliest difference if there is one, and notes."""
    comparisons, notes = {}, []
    if shifted := _without_start(traces):
        traces = shifted
        notes.append("Your traces begin with the starting point, which was skipped.")
    for name, trace in traces.items():
        error, precision = float(trace.errors().max()), trace.precision
        verdict: Any = "pass" if error <= precision.iterate_tol else "fail"
        comparisons[name] = Comparison(verdict, error, precision.iterate_tol, 0.0, precision.name)
    if longer := [name for name, trace in traces.items() if len(trace.given) > len(trace.expected)]:
        count = len(traces[longer[0]].expected)
        notes.append(f"{', '.join(longer)}: only the case's {count} iterates were compared.")
    name = min(traces, key=lambda each: traces[each].agreeing())
    if traces[name].agreeing() == np.inf:
        return comparisons, [], notes
    return comparisons, [_first_difference(name, traces[name], one_based)], notes


def _first_difference(name: str, trace: Trace, one_based: bool) -> Cause:
    row = int(trace.agreeing())
    intro = f"iterate {row + 1} is the first that differs"
    order = trace.planes.column_major()
    for moved, advice in ((order, "add"), (np.argsort(order), "drop")):
        if name != "trace_image" and trace._replace(given=trace.given[:, moved]).agreeing() > row:
            text = (
                f"{intro}, but it agrees once column-major and row-major order are exchanged. "
                f"If that is how you store planes, {advice} the option --column-major."
            )
            return Cause("column-major", (name,), text)
    errors = trace.errors()[row]
    entries, worst = np.flatnonzero(errors > trace.precision.iterate_tol), int(errors.argmax())
    kind, region = trace.planes.region(entries)
    text = (
        f"{intro}, in {len(entries)} of {len(errors)} entries, {region}. The worst, in "
        f"{trace.planes.place(worst, one_based)}, is {trace.given[row, worst]:.9g} and should be "
        f"{trace.expected[row, worst]:.9g}."
    )
    return Cause(kind, (name,), text)
