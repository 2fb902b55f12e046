"""What every method is asked for, and what it hands back."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._arguments import Parameters, one_of, positive, whole_number
from ..operators.program import BACKENDS
from .problem import State
from .steps import Steps


class Status(enum.Enum):
    CONVERGED = "converged"
    SADDLE_POINT_UNSETTLED = "the saddle point has not converged"
    ADJOINT_UNSETTLED = "the saddle point has converged, but the adjoint has not"
    NON_FINITE = "the iterates are not finite"


class Record(NamedTuple):
    """One entry of a convergence history. Where no adjoint runs, its residual is NaN."""

    iteration: int
    residual: float
    adjoint_residual: float


class Progress(NamedTuple):
    """What a callback receives. Calling `state()` copies the current iterates."""

    iteration: int
    residual: float
    adjoint_residual: float
    state: Callable[[], State]


@dataclass(frozen=True)
class Options:
    """See `refpiggy.solve` and `refpiggy.gradient`."""

    tol: float
    iterations: int | None = None
    max_iterations: int = 200_000
    steps: Steps | None = None
    accelerate: bool = True
    backend: str = "numba"
    threads: int = 1
    callback: Callable[[Progress], object] | None = None
    every: int | None = None
    # Steps times unknowns that may be spent on going below tol, so that small problems end exact.
    spare_work: float = 0.0

    def __post_init__(self) -> None:
        positive("tol", self.tol)
        one_of("backend", self.backend, BACKENDS)
        whole_number("max_iterations", self.max_iterations)
        for name in ("iterations", "every"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        if self.steps is not None and not isinstance(self.steps, Steps):
            raise TypeError(f"steps must be a refpiggy.Steps, got {self.steps!r}")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be callable, got {self.callback!r}")


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method's result on one problem. A method may estimate its own absolute `deviations`."""

    state: State
    status: Status
    iterations: int
    residual: float
    adjoint_residual: float = float("nan")
    history: list[Record] = field(default_factory=list)
    steps: Steps | None = None
    loss: float = float("nan")
    grads: Parameters = field(default_factory=dict)
    deviations: dict[str, float] | None = None


class NotConverged(RuntimeError):
    """A solve missed its tolerance. `result` holds what it reached."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.result)
