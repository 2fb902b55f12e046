"""Training and validation samples, with the warm starts that stay beside them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .._arguments import Array, Parameters
from ..gradients import gradient
from ..gradients.samples import ImageLoss, image_loss
from ..models import Model
from ..solvers import piggyback
from ..solvers.outcome import NotConverged, Options, Status
from ..solvers.problem import State
from ..solving import solve
from ..tasks import Task
from ..threads import map_samples
from .gauss_newton import least_squares_terms

_FIRST_TOL, _FIRST_ITERATIONS = 1e-3, 3000

# By the number of the sample; one that is missing starts cold.
WarmStarts = dict[int, State]


class Samples(Protocol):
    """Each sample's results depend on nothing but itself and the models that it has met."""

    def gradients(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[tuple[float, Parameters]]:
        """Each sample's loss and gradient, going on from where its last solve stopped."""

    def converged_losses(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[float]:
        """Each sample's loss from a cold start, as a user of the model would get it."""

    def warm_starts(self) -> WarmStarts: ...

    def restart(self, states: WarmStarts) -> None: ...


class LocalSamples:
    """`Samples` in this process. A diverging model shows in the status, not in NumPy's warnings."""

    def __init__(
        self, pairs: Mapping[int, tuple[Task, Array]], loss: ImageLoss | None, threads: int | None
    ) -> None:
        self.pairs, self.loss, self.threads = pairs, loss, threads
        self.states: WarmStarts = {}

    def _first_state(self, model: Model, k: int, threads: int) -> State:
        """A rough solution. A few steps from cold would give gradients that undo a good start."""
        problem = model.problem(self.pairs[k][0])
        options = Options(_FIRST_TOL, max_iterations=_FIRST_ITERATIONS, threads=threads)
        state = piggyback.solve(problem, None, options).state
        return State(state.x, state.y) if np.isfinite(state.x).all() else problem.cold_start()

    @np.errstate(all="ignore")
    def gradients(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[tuple[float, Parameters]]:
        tasks, targets = zip(*(self.pairs[k] for k in batch), strict=True)
        if "nudged" in options:
            return least_squares_terms(model, tasks, targets, self.threads, **options)
        if options.get("iterations"):
            cold = [k for k in batch if k not in self.states]
            first = map_samples(functools.partial(self._first_state, model), cold, self.threads)
            self.states.update(zip(cold, first, strict=True))
        starts = [self.states.get(k) for k in batch]
        try:
            outcomes = gradient(
                model, tasks, targets, loss=self.loss, start=starts, threads=self.threads, **options
            ).outcomes
        except NotConverged as error:
            raise NotConverged(str(error)) from None  # without its result, which is large
        for k, outcome in zip(batch, outcomes, strict=True):
            if outcome.status is Status.NON_FINITE:
                raise NotConverged(f"{outcome.status.value}; lower the rate")
            self.states[k] = outcome.state
        return [(outcome.loss, outcome.grads) for outcome in outcomes]

    @np.errstate(all="ignore")
    def converged_losses(
        self, batch: Sequence[int], model: Model, options: Mapping[str, Any]
    ) -> list[float]:
        def measure(k: int, threads: int) -> float:
            task, target = self.pairs[k]
            try:
                image = solve(model, task, threads=threads, **options).image
            except NotConverged as error:
                raise NotConverged(str(error)) from None
            return image_loss(task, target, self.loss)(task.to_pixels(image), None)[0]

        return map_samples(measure, batch, self.threads)

    def warm_starts(self) -> WarmStarts:
        return dict(self.states)

    def restart(self, states: WarmStarts) -> None:
        self.states = dict(states)
