"""What a search leaves: one trial for each start and stage, and the best of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._arguments import Parameters
from ..models import Model


@dataclass(eq=False, repr=False, kw_only=True)
class _History:
    model: Model
    latest: Model
    loss: float = math.inf
    step: int = 0
    training_losses: list[float] = field(default_factory=list)
    validation_losses: dict[int, float] = field(default_factory=dict)
    memory: Parameters = field(default_factory=dict)


@dataclass(eq=False, repr=False, kw_only=True)
class Trial(_History):
    """One model's way through one stage; the other fields are those of `Learned`.

    It descends from the starting model number `start`, by way of the trial number `parent`. All
    three count from 0. `failure` says why it dropped out, if it did.
    """

    stage: int
    start: int
    parent: int | None = None
    failure: str | None = None
    finished: bool = False
    rescored: bool = False

    def record(self, step: int, loss: float) -> None:
        self.validation_losses[step] = loss
        if loss < self.loss:
            self.model, self.loss, self.step = self.latest, loss, step

    def __repr__(self) -> str:
        outcome = self.failure or f"validation loss {self.loss:.4g} at step {self.step}"
        return f"<Trial of start {self.start} in stage {self.stage}: {outcome}>"


@dataclass(eq=False, repr=False, kw_only=True)
class Learned(_History):
    """`model` is the one with the lowest converged validation `loss`, reached at `step`.

    `training_losses` come from warm-started, unconverged solves and tend to flatter.
    `validation_losses` maps steps to converged losses; NaN marks a solve that did not converge.
    Both follow that model's line through the stages, and `trials` holds every line.
    `latest` and the optimizer's `memory` are where the line stands.
    """

    trials: list[Trial] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Learned {self.model!r}: validation loss {self.loss:.4g} at step {self.step}>"


def best_of(trials: Sequence[Trial]) -> Trial:
    """Among equals, the earliest."""
    return min(trials, key=lambda trial: trial.loss)


def _line_to(trial: Trial, trials: Sequence[Trial]) -> list[Trial]:
    earlier = [] if trial.parent is None else _line_to(trials[trial.parent], trials)
    return [*earlier, trial]


def _last_heir(trial: Trial, trials: Sequence[Trial]) -> Trial:
    number = trials.index(trial)
    children = [each for each in trials if each.parent == number]
    return _last_heir(best_of(children), trials) if children else trial


def summary(trials: Sequence[Trial], current: Trial | None = None) -> Learned:
    """The best model, with the history of its own line, or else of the `current` trial's."""
    best = best_of(trials)
    last = current or _last_heir(best, trials)
    step = best.step + sum(len(each.training_losses) for each in _line_to(best, trials)[:-1])
    training: list[float] = []
    validation: dict[int, float] = {}
    for trial in _line_to(last, trials):
        for own_step, loss in trial.validation_losses.items():
            validation.setdefault(len(training) + own_step, loss)
        training += trial.training_losses
    if current is None and best.loss < math.inf:
        validation[step] = best.loss  # a stage's step 0 shares its place with the step before
    return Learned(
        model=best.model,
        latest=last.latest,
        loss=best.loss,
        step=step,
        training_losses=training,
        validation_losses=validation,
        memory=last.memory,
        trials=list(trials),
    )
