"""Judging a file of gradients and iterates against a case."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checking.candidate import read_gradients, read_values, without_ones
from ..checking.report import Cause, Comparison, Report, Verdict
from ..checking.verdict import judge, relative_tolerance
from ..storage import PathLike
from .case import Case, load_case
from .files import is_mat, read_entries
from .traces import TRACES, compare_traces, image_planes, read_trace


def check_result(
    case: Case | PathLike,
    result: Mapping[str, Any] | PathLike,
    *,
    tol: float | None = None,
    column_major: bool = False,
) -> Report:
    """Judge the entries `grad_<parameter>`, `trace_<variable>` and `solution` of a result.

    `tol` is that of `refpiggy.check`, and also holds for the solution. `column_major` says that the
    flat vectors of traces list each plane column by column, as MATLAB's `u(:)` does.
    """
    tol = None if tol is None else relative_tolerance(tol)
    case = case if isinstance(case, Case) else load_case(case)
    if isinstance(result, Mapping):
        entries, source, one_based = result, "the result", False
    else:
        entries, source, one_based = read_entries(result), str(result), is_mat(result)
    _require_known_names(case, entries, source)
    given = {n: entries[f"grad_{n}"] for n in case.model.parameters if f"grad_{n}" in entries}
    try:
        gradients = read_gradients(case.model, given, "grad_{}") if given else {}
        traces = {n: read_trace(case, n, entries[n], column_major) for n in TRACES if n in entries}
        parts = [compare_traces(traces, one_based)] if traces else []
        if "solution" in entries:
            parts.append(_compare_solution(case, entries["solution"], tol, one_based))
    except (TypeError, ValueError) as error:
        raise ValueError(f"in {source}, {error}") from None
    report = judge(case.reference, gradients, tol, one_based)
    parts.append((dict(report.comparisons), list(report.causes), list(report.notes)))
    notes = [note for _, _, own in parts for note in own]
    if copies := [
        f"grad_{name}"
        for name, values in gradients.items()
        if values.array.any() and np.array_equal(values.array, case.reference.grads[name])
    ]:
        notes.append(f"{', '.join(copies)}: bit for bit the case's own. Did you save yours?")
    return dataclasses.replace(
        report,
        comparisons={name: each for own, _, _ in parts for name, each in own.items()},
        causes=[cause for _, own, _ in parts for cause in own],
        notes=notes,
    )


def _require_known_names(case: Case, entries: Mapping[str, Any], source: str) -> None:
    """A misspelt entry must not go unchecked while the others pass."""
    known = [*(f"grad_{name}" for name in case.model.parameters), *TRACES, "solution"]
    meant = [name for name in entries if name.lower().startswith(("grad_", "trace_"))]
    if unknown := [name for name in meant if name not in known]:
        raise ValueError(f"{source} holds {', '.join(unknown)}; this case has {', '.join(known)}")
    if not entries.keys() & known:
        found = ", ".join(list(entries)[:10]) or "nothing"
        raise ValueError(f"{source} holds {found}, but none of {', '.join(known)}")


def _compare_solution(
    case: Case, value: Any, tol: float | None, one_based: bool
) -> tuple[dict[str, Comparison], list[Cause], list[str]]:
    array, precision = read_values("solution", value)
    if without_ones(array.shape) != without_ones(case.task.shape):
        raise ValueError(f"solution has shape {array.shape}, but the image has {case.task.shape}")
    given = case.task.to_pixels(array.reshape(case.task.shape))
    expected = case.task.to_pixels(case.solution)
    errors = np.abs(given - expected) / (np.abs(expected).max() or np.abs(case.target).max() or 1)
    error, tolerance = np.nan_to_num(errors.max(), nan=np.inf), tol or precision.gradient_tol
    verdict: Verdict = "pass"
    causes, notes = [], []
    if error > tolerance and not case.reference.unique and np.isfinite(given).all():
        verdict = "inconclusive"
        notes.append("solution: it differs from the case's, but the solution is not unique.")
    elif error > tolerance:
        verdict, worst = "fail", int(errors.argmax())
        text = (
            "the image itself differs, so the fault is in the forward solve, or it stopped early. "
            f"The worst pixel, in {image_planes(case).place(worst, one_based)}, is "
            f"{given[worst]:.6g} and should be {expected[worst]:.6g}."
        )
        causes.append(Cause("solution", ("solution",), text))
    comparison = Comparison(verdict, float(error), tolerance, 0.0, precision.name)
    return {"solution": comparison}, causes, notes
