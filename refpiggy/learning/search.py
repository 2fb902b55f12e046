"""Taking many starts through the stages, in moves small enough to save the state between them."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..models import Model
from ..solvers.outcome import NotConverged
from .descent import descend
from .samples import Samples, WarmStarts
from .stages import Pairs, Plan
from .trials import Trial, best_of

# Projecting a second time changes the last digits, which is no reason to validate again.
_ROUNDING = 1e-14
_log = logging.getLogger("refpiggy")


def _nearly_equal(first: Model, second: Model) -> bool:
    return all(
        np.allclose(value, second.parameters[name], rtol=0, atol=_ROUNDING)
        for name, value in first.parameters.items()
    )


@dataclass
class Search:
    """`trials` and `warm_starts()` are all of its state: the next move follows from them."""

    starts: Sequence[Model]
    plans: Sequence[Plan]
    place: Callable[[Pairs], Samples]
    seed: int
    trials: list[Trial] = field(default_factory=list)
    resumed_states: WarmStarts = field(default_factory=dict)

    def __post_init__(self) -> None:
        sets = {id(plan.validation): plan.validation for plan in self.plans}
        self._held_out = {key: self.place(pairs) for key, pairs in sets.items()}
        self._training: Samples | None = None
        self._last_miss = "the loss is not finite"

    def warm_starts(self) -> WarmStarts:
        return self._training.warm_starts() if self._training else {}

    def moves(self) -> Iterator[tuple[Trial, bool]]:
        """Run the search. After each move, yield its trial and whether a step is complete."""
        for stage, plan in enumerate(self.plans):
            if not self._trials_of(stage):
                self.trials += self._entrants(stage)
            samples = self._held_out.get(id(plan.data)) or self.place(plan.data)
            for trial in self._trials_of(stage):
                if not trial.finished:
                    samples.restart(self.resumed_states)
                    self._training, self.resumed_states = samples, {}
                    yield from self._train(trial, plan, samples)
        self._rescore()

    def _trials_of(self, stage: int) -> list[Trial]:
        return [trial for trial in self.trials if trial.stage == stage]

    def survivors(self, stage: int) -> list[Trial]:
        standing = [trial for trial in self._trials_of(stage) if trial.failure is None]
        return sorted(standing, key=lambda trial: trial.loss)[: self.plans[stage].keep]

    def _entrants(self, stage: int) -> list[Trial]:
        plan = self.plans[stage]
        origins: list[tuple[int, Model, Trial | None]]
        if stage:
            origins = [(each.start, each.model, each) for each in self.survivors(stage - 1)]
        else:
            origins = [(start, model, None) for start, model in enumerate(self.starts)]
        entrants: list[Trial] = []
        for start, model, parent in origins:
            for _ in range(plan.tries):
                seed = np.random.SeedSequence([self.seed, stage, len(entrants)]).generate_state(1)
                entering = plan.entering(model, int(seed[0]))
                trial = Trial(model=entering, latest=entering, stage=stage, start=start)
                if parent:
                    trial.parent = self.trials.index(parent)
                    scored_alike = self._scored_as(parent, plan)
                    if (
                        scored_alike
                        and not (plan.grow or plan.widen)
                        and _nearly_equal(model, entering)
                    ):
                        trial.latest = model
                        trial.record(0, parent.loss)
                entrants.append(trial)
        return entrants

    def _scored_as(self, trial: Trial, plan: Plan) -> bool:
        own = self.plans[trial.stage]
        return (
            own.validation is plan.validation and own.validation_options == plan.validation_options
        )

    def _converged_loss(self, model: Model, plan: Plan) -> float:
        held_out, everything = self._held_out[id(plan.validation)], range(len(plan.validation[0]))
        try:
            losses = held_out.converged_losses(everything, model, plan.validation_options)
        except NotConverged as error:
            self._last_miss = str(error)
            return math.nan
        return float(np.mean(losses))

    def _train(self, trial: Trial, plan: Plan, samples: Samples) -> Iterator[tuple[Trial, bool]]:
        while not trial.finished:
            step = len(trial.training_losses)
            try:
                complete = self._move(trial, plan, samples)
            except (NotConverged, ValueError, ArithmeticError) as error:
                # Solvers refuse parameters that have run away. Before any step, it is bad input.
                if isinstance(error, MemoryError) or not (step or isinstance(error, NotConverged)):
                    raise
                trial.failure, complete = f"in step {step + 1}, {error}", False
            if trial.failure or plan.steps in trial.validation_losses:
                trial.finished, self._training = True, None
                if not trial.failure and trial.loss == math.inf:
                    trial.failure = f"no validation solve converged: {self._last_miss}"
                if trial.failure:
                    self._tell(trial, f"dropped out: {trial.failure}")
            yield trial, complete

    def _move(self, trial: Trial, plan: Plan, samples: Samples) -> bool:
        """Validate if that is due, or else take a step. Returns whether a step is now complete."""
        step = len(trial.training_losses)
        if plan.validates_at(step) and step not in trial.validation_losses:
            trial.record(step, self._converged_loss(trial.latest, plan))
            self._tell(trial, f"step {step}, validation loss {trial.validation_losses[step]:.6g}")
            return step > 0
        descend(trial, plan, samples, self.seed)
        return not plan.validates_at(step + 1)

    def _tell(self, trial: Trial, news: str) -> None:
        numbers = self.trials.index(trial) + 1, trial.stage + 1, trial.start + 1
        _log.info("trial %d (stage %d, start %d): %s", *numbers, news)

    def _rescore(self) -> None:
        """The last stage's way of scoring picks the winner, and not a loose early tolerance."""
        last = self.plans[-1]
        if not self.survivors(len(self.plans) - 1):
            return
        while not ((best := best_of(self.trials)).rescored or self._scored_as(best, last)):
            loss = best.validation_losses[best.step] = self._converged_loss(best.model, last)
            best.loss, best.rescored = math.inf if math.isnan(loss) else loss, True

    def steps_in_all(self) -> int:
        """The steps taken, and those still to come if no further start drops out."""
        total, count = 0, len(self.starts)
        for stage, plan in enumerate(self.plans):
            trials = self._trials_of(stage)
            failed = [trial for trial in trials if trial.failure]
            count = len(trials) - len(failed) if trials else count * plan.tries
            total += count * plan.steps + sum(len(trial.training_losses) for trial in failed)
            count = min(count, plan.keep or count)
        return total
