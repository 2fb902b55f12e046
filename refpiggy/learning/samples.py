"""Training and validation samples, with the warm starts that stay beside them."""

from collections.abc import Sequence
from typing import Any

from .._arguments import Array, Parameters
from ..gradients import gradient
from ..gradients.samples import ImageLoss, image_loss
from ..models import Model
from ..solvers.outcome import NotConverged, Status
from ..solvers.problem import State
from ..solving import solve
from ..tasks import Task
from ..threads import map_samples


class LocalSamples:
    """Samples in this process. Each one's results depend on nothing but itself and the model."""

    def __init__(
        self, tasks: list[Task], targets: list[Array], loss: ImageLoss | None, threads: int | None
    ) -> None:
        self.tasks, self.targets, self.loss, self.threads = tasks, targets, loss, threads
        self.states: list[State | None] = [None] * len(tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    def gradients(
        self, model: Model, batch: Sequence[int], **options: Any
    ) -> list[tuple[float, Parameters]]:
        """Each sample's loss and gradient, going on from where its last solve stopped."""
        tasks, targets, starts = (
            [items[k] for k in batch] for items in (self.tasks, self.targets, self.states)
        )
        result = gradient(
            model, tasks, targets, loss=self.loss, start=starts, threads=self.threads, **options
        )
        for k, outcome in zip(batch, result.outcomes, strict=True):
            if outcome.status is Status.NON_FINITE:
                raise NotConverged(f"on sample {k}, {outcome.status.value}; lower the rate", result)
            self.states[k] = outcome.state
        return [(outcome.loss, outcome.grads) for outcome in result.outcomes]

    def converged_losses(self, model: Model, **options: Any) -> list[float]:
        """Each sample's loss from a cold start, as a user of the model would get it."""

        def measure(k: int, threads: int) -> float:
            task = self.tasks[k]
            image = solve(model, task, threads=threads, **options).image
            return image_loss(task, self.targets[k], self.loss)(task.to_pixels(image), None)[0]

        return map_samples(measure, range(len(self)), self.threads)
