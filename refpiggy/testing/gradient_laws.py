"""Laws of gradients of the mean squared error in a model's parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import hypothesis
import numpy as np
from hypothesis import strategies as st

from .._arguments import Array, Parameters, Shape, as_numpy, one_of, positive
from ..gradients import METHODS, gradient
from ..models import Model
from ..solving import require_model
from ..tasks import Denoising, Task
from .counter_examples import Case
from .frameworks import precision_of
from .laws import Law, Search, apply_laws, require_equal
from .strategies import Problem, Strategy, generators, problems

# A right gradient from an iterative solver keeps about half of its type's digits.
_FLOAT64_TOL, _FLOAT32_TOL = 1e-6, 1e-3
_METHOD_TOL = 1e-9


def check_gradient(
    model: Model | Strategy[Model],
    method: str | Callable[[Model, Task, Array], Any] = "piggyback",
    *,
    tasks: Sequence[type[Task]] = (Denoising,),
    grids: Strategy[Shape] | Shape | None = None,
    tol: float | None = None,
    **search: Unpack[Search],
) -> tuple[str, ...]:
    """Apply the gradient laws, and return their names; raise `BrokenLaws` if any fails.

    `method(model, task, target)` returns the gradient of the mean of ½ (u − target)², as a mapping
    from some or all parameter names to arrays. It may also name a method of `refpiggy.gradient`.
    `tol` is relative to the whole gradient; by default 1e-6, or 1e-3 for float32 results.
    """
    __tracebackhide__ = True
    if not isinstance(model, Strategy):
        require_model(model)
    if not callable(method):
        one_of("method", method, METHODS)
    family = _GradientLaws(method, None if tol is None else positive("tol", tol))
    drawn = problems(model, shape=grids, tasks=tasks)

    def with_other_target(problem: Problem, rng: np.random.Generator) -> Case:
        return {**problem._asdict(), "other": rng.normal(size=problem.target.shape).round(2)}

    laws = [
        Law("agreement with exact", drawn.map(Problem._asdict), family.agreement, effort=0),
        Law("additivity", st.builds(with_other_target, drawn, generators()), family.additivity, 0),
    ]
    return apply_laws(laws, search, examples=8)


def _norm(grads: Parameters) -> float:
    return float(np.sqrt(sum(np.sum(part**2) for part in grads.values())))


class _GradientLaws:
    def __init__(self, method: Any, tol: float | None) -> None:
        self.method, self.tol = method, tol

    def grads(self, model: Model, task: Task, target: Array) -> tuple[Parameters, float]:
        """The gradient under test, and its tolerance."""
        if callable(self.method):
            result = self.method(model, task, target.copy())
        else:
            tol = None if self.method in ("exact", "finite-difference") else _METHOD_TOL
            result = gradient(model, task, target, method=self.method, tol=tol)
        result = getattr(result, "grads", result)
        if not isinstance(result, Mapping) or not result:
            raise TypeError(f"method must return a mapping from names to arrays, got {result!r}")
        grads, is_single = {}, False
        for name, part in result.items():
            one_of("each name that method returns", name, model.PARAMETERS)
            array, shape = as_numpy(f"the gradient in {name}", part), model.parameters[name].shape
            if array.shape != shape:
                raise ValueError(f"the gradient in {name} has shape {array.shape}, not {shape}")
            is_single |= precision_of(f"the gradient in {name}", array.dtype) > 1e-10
            grads[name] = array.astype(np.float64)
        return grads, self.tol or (_FLOAT32_TOL if is_single else _FLOAT64_TOL)

    def agreement(self, model: Model, task: Task, target: Array) -> None:
        mine, tol = self.grads(model, task, target)
        exact = gradient(model, task, target, method="exact")
        # Where the gradient vanishes, a solver's rounding is all that is left of it.
        size = _norm({name: exact.grads[name] for name in mine}) + 1e-4 * exact.loss
        for name, part in mine.items():
            if not (np.abs(part - exact.grads[name]) <= tol * size).all():
                hypothesis.assume(exact.unique and not exact.kink)
            sides = f"the gradient in {name}", "the exact one"
            require_equal(part, exact.grads[name], tol * size, sides)

    def additivity(self, model: Model, task: Task, target: Array, other: Array) -> None:
        """The two losses add up to twice the loss of the mean target, plus a constant."""
        (first, tol), (second, _), (mean, _) = (
            self.grads(model, task, each) for each in (target, other, (target + other) / 2)
        )
        size = _norm(first) + _norm(second) + 1e-4 * np.mean((target - other) ** 2)
        for name, part in mean.items():
            sides = f"the gradient of the summed losses in {name}", "the sum of the gradients"
            require_equal(2 * part, first[name] + second[name], tol * size, sides)
