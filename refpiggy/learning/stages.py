"""Stages of a search, and the checked settings that each one runs with."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from .. import solving
from .._arguments import Array, assign, non_negative, one_of, positive, whole_number
from ..gradients.methods import METHODS, chosen_parameters
from ..gradients.samples import checked_pairs
from ..memory import require_memory
from ..models import Model
from ..solvers.outcome import Options
from ..tasks import Inpainting, Task
from .coordinates import Coordinates
from .gauss_newton import MOST_ENTRIES, GaussNewton
from .optimizers import LBFGS, Adam, BlockAdam, InertialDescent, Optimizer

Pairs = tuple[list[Task], list[Array]]

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "inertial": InertialDescent,
    "adam": Adam,
    "block-adam": BlockAdam,
    "lbfgs": LBFGS,
    "gauss-newton": GaussNewton,
}
_VALIDATIONS = 4
_INNER_ITERATIONS = 100
_ITERATIVE_METHODS = ("piggyback", "unrolled")
_MOST_TRIALS = 10_000
# A state and its adjoint in float64, twice: a step makes the new ones before the old ones go.
_BYTES_PER_UNKNOWN = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """One round of `learn` for every start that is still in the search.

    Fields left at `...` take the value given to `learn`. `data` and `validation` are the stage's
    own pairs (tasks, targets). `smoothing` applies to training only. Before the stage, each model's
    filters gain `widen` rings of zeros, and it gains `grow` random filters, in `tries` different
    ways. After it, the best `keep` go on.
    """

    steps: int | EllipsisType = ...
    optimizer: Optimizer | str | EllipsisType = ...
    parameters: Collection[str] | EllipsisType | None = ...
    symmetry: str | EllipsisType | None = ...
    batch_size: int | EllipsisType | None = ...
    inner_iterations: int | str | EllipsisType | None = ...
    method: str | EllipsisType = ...
    gradient_tol: float | EllipsisType | None = ...
    validate_every: int | EllipsisType | None = ...
    validation_method: str | EllipsisType = ...
    tol: float | EllipsisType | None = ...
    max_iterations: int | EllipsisType | None = ...
    data: tuple[Any, Any] | None = None
    validation: tuple[Any, Any] | None = None
    smoothing: float | None = None
    widen: int = 0
    grow: int = 0
    tries: int = 1
    keep: int | None = None


def checked_data(name: str, data: Any) -> Pairs:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError(f"{name} must be a pair (tasks, targets)")
    return checked_pairs(*data)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """A `Stage` with every field filled in and checked."""

    steps: int
    optimizer: Optimizer
    parameters: Collection[str] | None
    symmetry: str | None
    batch_size: int | None
    inner_iterations: int | str | None
    method: str
    gradient_tol: float | None
    validate_every: int | None
    validation_method: str
    tol: float | None
    max_iterations: int | None
    data: Pairs
    validation: Pairs
    smoothing: float | None
    widen: int
    grow: int
    tries: int
    keep: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer):
            one_of("optimizer", self.optimizer, OPTIMIZERS)
            assign(self, optimizer=OPTIMIZERS[self.optimizer]())
        compares_losses = isinstance(self.optimizer, LBFGS | GaussNewton)
        if self.inner_iterations == "auto":
            converge = compares_losses and self.method in _ITERATIVE_METHODS
            assign(self, inner_iterations=None if converge else _INNER_ITERATIONS)
        whole_number("steps", self.steps)
        whole_number("widen", self.widen, minimum=0)
        whole_number("grow", self.grow, minimum=0)
        if whole_number("tries", self.tries) > 1 and not self.grow:
            raise ValueError("tries counts random growths, so it needs grow")
        for name in ("batch_size", "inner_iterations", "validate_every", "max_iterations", "keep"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        for name, check in (
            ("gradient_tol", positive),
            ("tol", positive),
            ("smoothing", non_negative),
        ):
            if getattr(self, name) is not None:
                assign(self, **{name: check(name, getattr(self, name))})
        one_of("method", self.method, METHODS)
        one_of("validation_method", self.validation_method, solving.SOLVERS)
        if compares_losses and self.batch_size and self.batch_size < len(self.data[0]):
            name = type(self.optimizer).__name__
            raise ValueError(f"{name} compares losses of all samples, so it takes no batch_size")

    @property
    def gradient_options(self) -> dict[str, Any]:
        return _given(
            method=self.method,
            iterations=self.inner_iterations if self.method in _ITERATIVE_METHODS else None,
            tol=self.gradient_tol,
            max_iterations=self.max_iterations,
        )

    @property
    def validation_options(self) -> dict[str, Any]:
        return _given(
            method=self.validation_method, tol=self.tol, max_iterations=self.max_iterations
        )

    def validates_at(self, step: int) -> bool:
        interval = self.validate_every or math.ceil(self.steps / _VALIDATIONS)
        return step % interval == 0 or step == self.steps

    def coordinates(self, model: Model) -> Coordinates:
        return Coordinates(chosen_parameters(model, "parameters", self.parameters), self.symmetry)

    def entering(self, model: Model, seed: int) -> Model:
        """The model as the stage takes it up: widened, grown, and on its constraints."""
        model = model.widened(self.widen) if self.widen else model
        return self.coordinates(model).project(model.grown(self.grow, seed) if self.grow else model)

    def in_training(self, model: Model) -> Model:
        if self.smoothing is None:
            return model
        if "smoothing" not in model.settings:
            raise ValueError(f"{type(model).__name__} has no smoothing to set")
        return model.replace(smoothing=self.smoothing)


def _require_exact_fits(model: Model, tasks: Sequence[Task]) -> None:
    from ..solvers.exact import Newton

    largest = max(tasks, key=lambda task: math.prod(task.grid))
    Newton(model.problem(largest), Options(solving.DEFAULT_TOL))  # refuses what is too large


def _require_room(plan: Plan, model: Model, trials: int, scored: Sequence[Task]) -> None:
    if trials > _MOST_TRIALS:
        raise ValueError(f"{trials:,} models would be trained, but the limit is {_MOST_TRIALS:,}")
    counts = Counter(task.grid for task in plan.data[0] for _ in range(task.channels))
    unknowns = sum(count * sum(model.regularizer(grid).K.shape) for grid, count in counts.items())
    require_memory(_BYTES_PER_UNKNOWN * unknowns, "learning", "Use fewer or smaller samples.")
    training_method = plan.method
    if isinstance(plan.optimizer, GaussNewton):
        training_method = "exact"
        entries = sum(model.parameters[name].size for name in plan.coordinates(model).names)
        if entries > MOST_ENTRIES:
            raise ValueError(f"GaussNewton learns up to {MOST_ENTRIES:,} entries, not {entries:,}")
        if plan.optimizer.margin and not all(isinstance(each, Inpainting) for each in plan.data[0]):
            raise ValueError("GaussNewton takes a margin only if all tasks are Inpainting")
    for method, tasks in ((training_method, plan.data[0]), (plan.validation_method, scored)):
        if method == "exact":
            _require_exact_fits(model, tasks)


def make_plans(
    stages: Sequence[Stage] | None,
    defaults: Mapping[str, Any],
    starts: Sequence[Model],
    tested: Sequence[Task] = (),
) -> list[Plan]:
    """Every stage is tried on the starts now, so that a mistake in the last one costs no time.

    `tested` are further tasks that the last stage's validation method will solve.
    """
    if stages is not None and (not isinstance(stages, Sequence) or not stages):
        raise ValueError("stages must be a list of at least one Stage")
    plans, count = [], len(starts)
    for number, stage in enumerate(stages or [Stage()], 1):
        if not isinstance(stage, Stage):
            raise TypeError(f"each of stages must be a refpiggy.Stage, got {stage!r}")
        own = {field.name: getattr(stage, field.name) for field in dataclasses.fields(stage)}
        try:
            for name in ("data", "validation"):
                own[name] = ... if own[name] is None else checked_data(name, own[name])
            plan = Plan(**{**defaults, **{k: v for k, v in own.items() if v is not ...}})
            starts = [plan.in_training(plan.entering(model, 0)) for model in starts]
            scored = [*plan.validation[0], *(tested if number == len(stages or [0]) else ())]
            _require_room(plan, starts[0], count * plan.tries, scored)
        except (TypeError, ValueError) as error:
            if stages and len(stages) > 1:
                error.args = (f"in stage {number}, {error}",)
            raise
        count = min(count * plan.tries, plan.keep or _MOST_TRIALS)
        plans.append(plan)
    return plans
