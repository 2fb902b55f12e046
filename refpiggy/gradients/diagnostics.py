"""How far a gradient can be trusted: its relative error, and whether the loss has a kink."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from .._arguments import Array, Parameters
from ..operators.base import add_gradients
from ..solvers.exact import exact, is_affordable
from ..solvers.outcome import Options, Outcome, Status
from ..solvers.piggyback import piggyback
from ..solvers.residuals import relative
from ..solvers.statistics import norm
from ..solvers.steps import initial_scales
from ..threads import map_samples
from .samples import Sample

_ROUNDING = 1e-15
_TIGHTER = 10.0
_KINK_STEP, _KINK_JUMP = 3e-8, 1e-3


def gradient_norm(grads: Mapping[str, Array]) -> float:
    return float(np.sqrt(sum(np.sum(np.square(part)) for part in grads.values())))


def _distance(first: Parameters, second: Parameters) -> float:
    return gradient_norm({name: first[name] - second[name] for name in first})


def _sharper(sample: Sample, changes: Parameters, rough: Outcome, threads: int) -> Outcome:
    """A better gradient than `rough`, with a guess of its own deviations."""
    problem, wanted = sample.build(changes), list(rough.grads)
    residual = float(np.fmax(1000 * rough.residual, rough.adjoint_residual))
    if is_affordable(problem):
        # Other steps take another path to the solution, and so show what depends on the path.
        scales = initial_scales(problem)
        scales[len(problem.g.sizes) :] *= 3
        better = exact(problem, sample.loss, wanted, None, Options(1e-7), scales)
        doubt = 100 * max(better.residual, better.adjoint_residual)
    else:
        tol = min(1e-3, max(residual / _TIGHTER, 1e-11))
        better = piggyback(problem, sample.loss, wanted, rough.state, Options(tol, threads=threads))
        doubt = 3 * max(1000 * better.residual, better.adjoint_residual)
    deviations = {name: min(doubt, 1.0) * norm(part) for name, part in better.grads.items()}
    return dataclasses.replace(better, deviations=deviations)


def estimate_errors(
    samples: Sequence[Sample], outcomes: Sequence[Outcome]
) -> tuple[float, dict[str, float]]:
    """The relative error of the mean gradient, and the absolute error of each of its parts.

    Both are the distance to a sharper gradient, plus the doubt about that one.
    """
    grads = add_gradients(each.grads for each in outcomes)
    if any(each.status is Status.NON_FINITE for each in outcomes):
        return np.inf, dict.fromkeys(grads, np.inf)

    def sharpen(k: int, threads: int) -> Outcome:
        rough = outcomes[k]
        return rough if rough.deviations else _sharper(samples[k], {}, rough, threads)

    sharper = map_samples(sharpen, range(len(samples)), None)
    reference = add_gradients(better.grads for better in sharper)
    rounding = _ROUNDING * gradient_norm(reference)
    deviations = {
        name: norm(grads[name] - reference[name])
        + sum((better.deviations or {})[name] for better in sharper)
        + rounding
        for name in grads
    }
    deviations = {name: size if np.isfinite(size) else np.inf for name, size in deviations.items()}
    size = gradient_norm(reference) or gradient_norm(grads)
    error = relative(math.hypot(*deviations.values()), size) if np.isfinite(size) else np.inf
    return error, {name: each / len(samples) for name, each in deviations.items()}


def has_kink(sample: Sample, outcome: Outcome) -> bool:
    """Whether the gradients just to either side of the parameters, on a random line, differ."""
    parameters, rng = sample.build({}).parameters, np.random.default_rng(0)
    moves = {}
    for name in outcome.grads:
        value = parameters[name]
        # Signed arrays may have zero entries that can move; others must stay non-negative.
        size = (
            np.abs(value[np.isfinite(value)]).max(initial=0.0) if value.ndim > 1 else np.abs(value)
        )
        moves[name] = _KINK_STEP * size * rng.normal(size=value.shape)
    rough = dataclasses.replace(outcome, residual=1e-7, adjoint_residual=1e-4)

    def beside(sign: float) -> Outcome:
        changes = {name: parameters[name] + sign * move for name, move in moves.items()}
        try:
            sample.build(changes)
        except ValueError:  # an entry at the edge of its domain stays there
            changes = {name: np.where(parameters[name] == 0, 0.0, v) for name, v in changes.items()}
        return _sharper(sample, changes, rough, 1)

    left, right = beside(-1), beside(1)
    size = max(gradient_norm(left.grads), gradient_norm(right.grads))
    return not _distance(left.grads, right.grads) <= _KINK_JUMP * size
