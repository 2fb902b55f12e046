"""A problem with its answers and first iterates, and the file that holds them."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .. import __version__, tasks
from .._arguments import Array, Indices, as_numpy, whole_number
from ..checking.reference import Reference, Subject, reference_from
from ..gradients import gradient
from ..gradients.samples import checked_pairs
from ..memory import require_memory
from ..models import Model
from ..operators import Operator
from ..solvers.problem import State
from ..solvers.steps import Steps
from ..solving import require_model, require_task
from ..storage import PathLike, model_arrays, model_from_arrays, require_format
from ..tasks import Task
from .description import describe, planes
from .files import is_mat, read_entries, sparse_entry, write_entries

CASE_FORMAT = 1
VARIABLES = ("x", "X", "y", "Y")  # in the order in which a step updates them


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """`traces` maps "x", "X", "y" and "Y" to arrays whose row k is the state after k + 1 steps.

    `planes` maps "x" and "y" to rows (block, offset, rows, columns).
    """

    model: Model
    task: Task
    target: Array
    reference: Reference
    steps: Steps
    start: State
    traces: Mapping[str, Array]
    planes: Mapping[str, Indices]

    @property
    def solution(self) -> Array:
        return self.task.to_image(self.reference.states[0].x[: self.target.size])

    def __str__(self) -> str:
        shape = "x".join(map(str, self.task.shape))
        return f"{type(self.model).__name__} for {type(self.task).__name__} of a {shape} image"

    def __repr__(self) -> str:
        return f"<Case: {self}>"

    def entries(self) -> dict[str, Any]:
        """What `save` writes; see docs/cases.md."""
        reference, problem = self.reference, self.reference.subject.problems[0]
        state = reference.states[0]
        tau, sigma = self.steps.by_entry(problem)
        entries = {
            "format": "refpiggy case",
            "format_version": CASE_FORMAT,
            "written_by": f"refpiggy {__version__}",
            **describe(str(self), problem),
            **_task_entries(self.task),
            "target": self.target,
            "solution": self.solution,
            "loss": reference.subject.samples[0].loss(state.x, state.y)[0],
            **{f"grad_{name}": values for name, values in reference.grads.items()},
            **{f"uncertainty_{name}": value for name, value in reference.uncertainty.items()},
            "is_unique": reference.unique,
            "has_kink": reference.kink,
            "reference": reference.source,
            **{name: getattr(state, name) for name in VARIABLES},
            "K": problem.K.tocsr(),
            "tau": tau,
            "sigma": sigma,
            "omega": self.steps.omega,
            "x0": self.start.x,
            "y0": self.start.y,
            **{f"trace_{name}": trace for name, trace in self.traces.items()},
            **{f"{name}_planes": table.astype(np.float64) for name, table in self.planes.items()},
        }
        stored_model = model_arrays(self.model)
        if taken := stored_model.keys() & {*entries, "shapes"}:
            raise ValueError(f"a case cannot hold a parameter named {min(taken)}")
        entries |= stored_model
        # A .mat file has no scalars or vectors, and MATLAB drops trailing axes of length 1.
        numeric = {
            n: v for n, v in entries.items() if not (isinstance(v, str) or sparse.issparse(v))
        }
        return entries | {"shapes": json.dumps({n: np.shape(v) for n, v in numeric.items()})}

    def save(self, path: PathLike) -> None:
        """Write an .npz or a .mat file, by the path's ending."""
        is_mat(path)
        write_entries(path, self.entries())


def _task_entries(task: Task) -> dict[str, Any]:
    kind = type(task).__name__
    if getattr(tasks, kind, None) is not type(task):
        raise TypeError(f"a case holds only built-in tasks, not a {kind}")
    values = {field.name: getattr(task, field.name) for field in dataclasses.fields(task)}
    arrays = {
        name: value.tocsr() if isinstance(value, Operator) else value
        for name, value in values.items()
        if isinstance(value, Operator | np.ndarray)
    }
    settings = {name: value for name, value in values.items() if name not in arrays}
    return {"task": kind, "task_settings": json.dumps(settings, default=int), **arrays}


def make_case(model: Model, task: Task, target: Any, iterates: int = 20) -> Case:
    """Solve for the gradient, and record the first `iterates` steps of the published iteration."""
    model = require_model(model)
    (task,), (target,) = checked_pairs(require_task("task", task), target)
    subject = Subject(model, task, target)
    problem = subject.problems[0]
    needed = 64.0 * whole_number("iterates", iterates) * sum(problem.K.shape)
    require_memory(needed, f"A trace of {iterates:,} iterates", "Ask for fewer.")
    states: list[State] = []
    run = gradient(
        model,
        task,
        target,
        iterations=iterates,
        callback=lambda progress: states.append(progress.state()),
        every=1,
    )
    assert run.steps is not None
    best = subject.best_gradient(list(model.parameters))
    best.require_converged(best.options.tol)
    return Case(
        model,
        task,
        target,
        reference_from(subject, best),
        run.steps,
        problem.cold_start(),
        {name: np.array([getattr(state, name) for state in states]) for name in VARIABLES},
        {"x": planes(problem.K.domain), "y": planes(problem.K.codomain)},
    )


def load_case(path: PathLike) -> Case:
    """The case in a file that `Case.save` or `refpiggy case` wrote."""
    entries = read_entries(path)
    require_format(path, entries, "case", CASE_FORMAT)
    try:
        for name, shape in json.loads(str(entries["shapes"])).items():
            entries[name] = as_numpy(name, entries[name]).astype(np.float64).reshape(shape)
        return _case_from(entries, path)
    except KeyError as error:
        raise ValueError(f"{path} lacks the entry {error}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged case: {error}") from None


def _case_from(entries: Mapping[str, Any], path: PathLike) -> Case:
    model, kind = model_from_arrays(entries, path), getattr(tasks, str(entries["task"]), None)
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise ValueError(f"there is no task {entries['task']}")
    fields = json.loads(str(entries["task_settings"]))
    for name in {field.name for field in dataclasses.fields(kind)} - fields.keys():
        fields[name] = sparse_entry(entries, name) if name == "operator" else entries[name]
    task = kind(**fields)
    subject = Subject(model, task, entries["target"])
    problem = subject.problems[0]
    grads = {n: entries[f"grad_{n}"].reshape(v.shape) for n, v in model.parameters.items()}
    reference = Reference(
        subject,
        grads,
        {name: float(entries[f"uncertainty_{name}"]) for name in grads},
        [problem.checked(State(**{name: entries[name] for name in VARIABLES}))],
        bool(entries["is_unique"]),
        bool(entries["has_kink"]),
        f"{path}, {entries['reference']}",
    )
    tau, sigma = (
        [entries[name][part.start] if part.stop > part.start else 1.0 for part in side.slices]
        for name, side in (("tau", problem.g), ("sigma", problem.f_star))
    )
    return Case(
        model,
        task,
        entries["target"],
        reference,
        Steps(tau, sigma, float(entries["omega"])),
        problem.checked(State(entries["x0"], entries["y0"])),
        {name: entries[f"trace_{name}"] for name in VARIABLES},
        {name: entries[f"{name}_planes"].astype(np.int64) for name in ("x", "y")},
    )
