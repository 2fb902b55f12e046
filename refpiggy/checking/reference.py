"""The gradient that candidates are judged against, and how far it can be trusted."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from .._arguments import Array, Parameters
from ..gradients import Gradient, gradient
from ..gradients.result import mean_gradient
from ..gradients.samples import Sample, make_samples
from ..memory import TooLarge
from ..models import Model
from ..solvers.outcome import NotConverged, Options
from ..solvers.problem import SaddlePoint, State

_ERROR_MARGIN = 10  # a gradient's true error stays within this many times its estimate
_PIGGYBACK_TOL = 1e-7


def norm(array: Any) -> float:
    """The Euclidean norm of all entries, without underflow."""
    return float(scipy.linalg.norm(np.ravel(array), check_finite=False))


def joined(parts: Mapping[str, Array], names: Sequence[str]) -> Array:
    return np.concatenate([np.ravel(parts[name]) for name in names])


@dataclass(frozen=True, eq=False)
class Subject:
    """The arguments of `gradient` that say which loss is differentiated."""

    model: Model | SaddlePoint
    task: Any = None
    target: Any = None
    loss: Any = None
    max_iterations: int = Options.max_iterations

    @functools.cached_property
    def samples(self) -> list[Sample]:
        return make_samples(self.model, self.task, self.target, self.loss)

    @functools.cached_property
    def problems(self) -> list[SaddlePoint]:
        return [sample.build({}) for sample in self.samples]

    def best_gradient(
        self, names: Sequence[str], changes: Mapping[str, Array] | None = None, start: Any = None
    ) -> Gradient:
        """By the exact method where it fits. A solve that falls short gives what it reached."""
        model = self.model
        if changes and isinstance(model, SaddlePoint):
            model = model.with_parameters(changes)
        elif changes and isinstance(model, Model):
            model = model.replace(**changes)
        run = functools.partial(
            gradient, model, self.task, self.target, loss=self.loss, wrt=names, start=start
        )
        try:
            try:
                return run(method="exact", max_iterations=self.max_iterations)
            except TooLarge:
                return run(tol=_PIGGYBACK_TOL, max_iterations=self.max_iterations)
        except NotConverged as failure:
            return failure.result


@dataclass(frozen=True, eq=False)
class Reference:
    """`uncertainty` holds, for each of `grads`, the distance within which the truth lies."""

    subject: Subject
    grads: Parameters
    uncertainty: Mapping[str, float]
    states: Sequence[State]
    unique: bool
    kink: bool
    source: str

    @functools.cached_property
    def terms(self) -> tuple[Parameters, Parameters]:
        """The parts of the gradient that come from Y xᵀ and from y Xᵀ."""
        first, second = [], []
        for problem, state in zip(self.subject.problems, self.states, strict=True):
            assert state.X is not None
            assert state.Y is not None
            first.append(problem.K.pullback(state.Y[None], state.x[None]))
            second.append(problem.K.pullback(state.y[None], state.X[None]))
        return mean_gradient(first), mean_gradient(second)

    @functools.cached_property
    def loss_scale(self) -> float:
        """How much the loss can change if the solution changes by its own size."""
        scales = []
        for sample, state in zip(self.subject.samples, self.states, strict=True):
            _, by_x, by_y = sample.loss(state.x, state.y)
            scales.append(norm(by_x) * norm(state.x[: len(by_x)]))
            scales[-1] += 0.0 if by_y is None else norm(by_y) * norm(state.y)
        return float(np.mean(scales))


def reference_from(subject: Subject, result: Gradient) -> Reference:
    grads = result.arrays
    uncertainty = {name: _ERROR_MARGIN * each for name, each in result.deviations.items()}
    if not (result.converged or _ERROR_MARGIN * result.error < 1):
        uncertainty = dict.fromkeys(grads, np.inf)  # the estimate holds only for errors below 1
    status = "" if result.converged else f" ({result.status.value})"
    source = f"method {result.method}{status}, estimated error {result.error:.0e}"
    states = [outcome.state for outcome in result.outcomes]
    unique = result.unique
    return Reference(subject, grads, uncertainty, states, unique, unique and result.kink, source)
