"""A second opinion from the loss's slopes to either side, before any gradient is called wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arguments import Parameters
from ..gradients.directional import directional_derivative
from ..solvers.outcome import NotConverged
from .reference import Reference, norm
from .report import OneSidedSlopes

_SIGNIFICANT = 3  # times the error of the differences
_FAINT_KINK = 1e-5  # kinks are measured by the jump, as a share of the steeper slope
_PRONOUNCED_KINK = 0.05
_SIDESTEP = 1e-5  # relative to the parameter
_MOST_ITERATIONS = 10_000  # a second opinion is not worth a long wait
_REACH = 10  # a faint kink excuses a slope that is off by this many jumps


class Finding(NamedTuple):
    """`excuses` is true if the slopes give no right to call the candidate wrong."""

    slopes: OneSidedSlopes
    is_kink: bool
    excuses: bool
    note: str


def cross_examine(
    reference: Reference, arrays: Parameters, wrong: Sequence[str]
) -> dict[str, Finding]:
    """Findings for the parameters in which the loss has a kink or contradicts the reference.

    A wrong parameter is followed along its difference from the reference: if both gradients are
    one-sided derivatives, that direction crosses the kink between them.
    """
    if not reference.unique:
        return {}
    rng, directions = np.random.default_rng(0), {}
    for name, given in arrays.items():
        if name in wrong and np.isfinite(given).all():
            direction = given - reference.grads[name]
        elif name not in wrong and reference.kink and np.isfinite(reference.uncertainty[name]):
            direction = rng.standard_normal(given.shape)
        else:
            continue
        # Pointing up, a single number gets the left and right slopes that its graph has.
        directions[name] = np.asarray(direction / np.copysign(norm(direction), direction.sum()))
    if len(directions) > 1 and not reference.kink:
        sizes = {name: norm(reference.subject.model.parameters[name]) or 1 for name in directions}
        together = {name: sizes[name] * direction for name, direction in directions.items()}
        if _examine(reference, arrays, together) is None:
            return {}
    findings = {name: _examine(reference, arrays, {name: directions[name]}) for name in directions}
    return {
        name: finding
        for name, finding in findings.items()
        if finding and (name in wrong or finding.is_kink)
    }


def _from_losses(reference: Reference, direction: Parameters) -> tuple[float, float, float]:
    """The left and right slopes and their error, by finite differences."""
    subject = reference.subject
    try:
        return directional_derivative(
            subject.model,
            subject.task,
            subject.target,
            direction,
            loss=subject.loss,
            start=reference.states,
            max_iterations=min(subject.max_iterations, _MOST_ITERATIONS),
        )[1:]
    except NotConverged:
        return np.nan, np.nan, np.inf


def _from_gradients(reference: Reference, direction: Parameters) -> tuple[float, float, float]:
    """The same from gradients on either side. At a kink, solves for differences hardly converge."""
    subject, ((name, along),) = reference.subject, direction.items()
    values = subject.model.parameters[name]
    step = _SIDESTEP * (norm(values[np.isfinite(values)]) or 1.0)

    def slope(offset: float) -> float:
        changes = {name: values + offset * along}
        try:
            subject.samples[0].build(changes)
        except ValueError:  # outside the parameter's domain
            return np.nan
        return float(np.vdot(subject.best_gradient([name], changes).arrays[name], along))

    near, far = (np.array([slope(-offset), slope(offset)]) for offset in (step, 2 * step))
    left, right = (2 * near - far).tolist()
    return left, right, float(np.fmax(*np.abs(near - far)))


def _examine(reference: Reference, arrays: Parameters, direction: Parameters) -> Finding | None:
    left, right, error = (_from_gradients if reference.kink else _from_losses)(reference, direction)
    predicted = (
        float(sum(np.vdot(grads[name], along) for name, along in direction.items()))
        for grads in (arrays, reference.grads)
    )
    slopes = OneSidedSlopes(left, right, error, *predicted)
    # At the edge of a parameter's domain, such as a weight of 0, one side is NaN.
    low, high = np.fmin(left, right), np.fmax(left, right)
    noise, jump, middle = _SIGNIFICANT * error, high - low, (low + high) / 2
    steeper, miss = max(-low, high), abs(slopes.candidate - middle)
    if jump > noise + _FAINT_KINK * steeper:
        excuses = jump > _PRONOUNCED_KINK * steeper or miss <= _REACH * jump
        meaning = "so it has no gradient" if excuses else "too faint to explain the difference"
        note = (
            f"the loss has a kink here, {meaning}. Along one direction, the left slope is "
            f"{slopes.left:.6g} and the right slope {slopes.right:.6g}; the candidate gives "
            f"{slopes.candidate:.6g}. Add smoothing, or move the parameters a little."
        )
        return Finding(slopes, True, excuses, note)
    if reference.kink and not (miss > noise + jump or noise <= _FAINT_KINK * steeper):
        note = "the loss may have a kink here; its one-sided slopes are too uncertain to tell."
        return Finding(slopes, False, True, note)
    if not reference.kink and miss + noise < abs(slopes.reference - middle):
        note = (
            f"finite differences give the slope {middle:.6g}, nearer to the candidate's "
            f"{slopes.candidate:.6g} than to the reference's {slopes.reference:.6g}. Does the loss "
            "return the gradient of its own value, and each prox_jacobian that of its prox?"
        )
        return Finding(slopes, False, True, note)
    return None
