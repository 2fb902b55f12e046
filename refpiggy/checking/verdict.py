"""`check`: pass, fail or inconclusive for each parameter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arguments import positive
from ..models import Model
from ..solvers.outcome import Options
from ..solvers.problem import SaddlePoint
from .candidate import Values, call_with_leading, read_gradients
from .diagnosis import diagnose
from .reference import Reference, Subject, norm, reference_from
from .report import Comparison, Report, Verdict
from .slopes import cross_examine

_ROUNDING = 1e-14
_TYPICAL_SENSITIVITY = 1e-3  # of a loss to a parameter, as a share of `Reference.loss_scale`


def check(
    model: Model | SaddlePoint,
    task: Any = None,
    target: Any = None,
    candidate: Any = None,
    *,
    loss: Any = None,
    tol: float | None = None,
    max_iterations: int = Options.max_iterations,
) -> Report:
    """Judge a gradient: `check(model, task, target, candidate)`, `check(problem, loss, candidate)`.

    The arguments before `candidate`, and `loss`, are those of `gradient`. `candidate` maps any of
    the parameters' names to NumPy, PyTorch or JAX arrays, or is a function of those arguments that
    returns such a mapping. Each parameter must be right relative to its own norm, within `tol`,
    which by default fits the array's precision. `max_iterations` limits the reference's solves.
    """
    if isinstance(model, SaddlePoint) and candidate is None:
        task, target, candidate = (task, None, target) if loss is None else (None, None, task)
    if candidate is None:
        raise TypeError("candidate is missing")
    if tol is not None:
        tol = relative_tolerance(tol)
    subject = Subject(model, task, target, loss, max_iterations)
    subject.samples  # noqa: B018 (bad arguments are named before users' code runs)
    if callable(candidate):
        given = (model, task, target, loss)
        candidate = call_with_leading(candidate, [each for each in given if each is not None])
    gradients = read_gradients(model, candidate)
    return judge(reference_from(subject, subject.best_gradient(list(gradients))), gradients, tol)


def relative_tolerance(tol: Any) -> float:
    if positive("tol", tol) >= 1:
        raise ValueError(f"tol is relative and must be below 1, or zero would pass; got {tol}")
    return float(tol)


def _size(reference: Reference, name: str) -> tuple[float, bool]:
    """What errors are relative to, and whether the gradient vanishes.

    Nothing is relative to zero. There, the yardstick is a gradient that would move the loss by a
    typical amount, so it still scales with the loss and with the parameter.
    """
    size = norm(reference.grads[name])
    potential = reference.loss_scale / (norm(reference.subject.model.parameters[name]) or 1.0)
    if size > max(reference.uncertainty[name], _ROUNDING * potential):
        return size, False
    return max(_TYPICAL_SENSITIVITY * potential, size), True


def _compare(
    reference: Reference, name: str, given: Values, tol: float | None
) -> tuple[Comparison, str | None]:
    """The comparison, with a note if it needs one."""
    tolerance = given.precision.gradient_tol if tol is None else tol
    size, vanishes = _size(reference, name)

    def relative(distance: float) -> float:
        return distance / size if size else np.inf if distance else 0.0

    error = relative(norm(given.array - reference.grads[name]))
    uncertainty = relative(reference.uncertainty[name])
    underflow = relative(given.precision.smallest / 2 * given.array.size**0.5 * (not vanishes))
    verdict: Verdict = "inconclusive"
    note = None
    if not np.isfinite(given.array).all():
        verdict, error = "fail", np.inf
    elif not reference.unique:
        note = "the solution is not unique, so the loss has no one value or gradient."
    elif error + uncertainty <= tolerance:
        verdict = "pass"
        note = "the gradient is zero, as far as the reference resolves." if vanishes else None
    elif error - uncertainty - underflow > tolerance:
        verdict = "fail"
    elif underflow > uncertainty:
        note = f"the gradient is too small for {given.precision.name}; scale the loss up."
    else:
        note = (
            f"the reference is not accurate enough to decide: it may be off by {uncertainty:.0e}. "
            "Add smoothing, use a smaller problem, or raise tol or max_iterations."
        )
    return Comparison(verdict, error, tolerance, uncertainty, given.precision.name), note


def judge(
    reference: Reference,
    gradients: Mapping[str, Values],
    tol: float | None = None,
    one_based: bool = False,
) -> Report:
    """The report on some gradients. `one_based` writes positions as MATLAB and Julia count."""
    comparisons, notes = {}, {}
    for name, given in gradients.items():
        comparisons[name], notes[name] = _compare(reference, name, given, tol)
    arrays = {name: given.array for name, given in gradients.items()}
    wrong = {name: each.tolerance for name, each in comparisons.items() if each.verdict == "fail"}
    slopes = {}
    for name, finding in cross_examine(reference, arrays, list(wrong)).items():
        slopes[name], notes[name] = finding.slopes, finding.note
        if finding.excuses and name in wrong:
            comparisons[name] = comparisons[name]._replace(verdict="inconclusive")
    excused = [name for name in wrong if comparisons[name].verdict != "fail"]
    causes = diagnose(reference, arrays, wrong, excused, one_based)
    texts = [
        f"{', '.join(name for name in notes if notes[name] == note)}: {note}"
        for note in dict.fromkeys(notes.values())
        if note
    ]
    return Report(comparisons, reference.source, causes, texts, slopes)
