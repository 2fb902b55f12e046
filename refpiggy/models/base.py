"""What a model is: named parameters that turn a task into a saddle-point problem."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._arguments import Parameters, Shape, grid_shape, one_of
from ..functions import Box, Function, Separable
from ..layout import Field
from ..operators import Block, Operator, embed
from ..solvers.problem import SaddlePoint
from ..tasks import DataTerm, Task

MODELS: dict[str, type["Model"]] = {}


class Regularizer(NamedTuple):
    """R(u) = min_v max_p ⟨K (u, v), p⟩ + Σ primal[k](v_k) − Σ dual[k](p_k)

    K has one block of columns for u and each v_k, and one block of rows for each p_k.
    `dual_scale` is the typical size of an entry of p.
    """

    K: Operator
    primal: Sequence[Function]
    dual: Sequence[Function]
    dual_scale: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A regularizer with learnable parameters. Subclasses are frozen dataclasses.

    Fields in `PARAMETERS` must be named in the regularizer's operator or functions; gradients
    then need no further code. Other fields are settings: numbers, strings, booleans or None.
    """

    PARAMETERS: ClassVar[tuple[str, ...]]
    # The parameters that set the strength; learning keeps them positive.
    WEIGHTS: ClassVar[tuple[str, ...]] = ()
    SYMMETRIES: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        MODELS.setdefault(cls.__name__, cls)

    @abstractmethod
    def regularizer(self, shape: Shape) -> Regularizer: ...

    @classmethod
    def example(cls, smoothing: float = 0.0, seed: int = 0) -> Self:
        """A small model with no special structure, for tests and the validation table."""
        return cls(smoothing=smoothing)  # type: ignore[call-arg]

    def scaled(self, factor: float) -> Self:
        """The model with its strength multiplied by `factor`."""
        return self.replace(**{name: factor * self.parameters[name] for name in self.WEIGHTS})

    def step_unit(self, name: str) -> float:
        """What a learning step of 1 means for a parameter that is not a weight."""
        return 1.0

    def grown(self, count: int, seed: int = 0) -> Self:
        """The model with `count` more filters, for learning to go on from."""
        raise ValueError(f"{type(self).__name__} has no filters to add to")

    def widened(self, rings: int) -> Self:
        """The same regularizer, with rings of zero taps around its filters."""
        raise ValueError(f"{type(self).__name__} has no filters to widen")

    def operator(self, shape: Shape) -> Operator:
        """The model's own linear map on images of this shape."""
        return self.regularizer(grid_shape("shape", shape)).K

    def constrained(self, symmetry: str | None = None) -> Parameters:
        """The nearest parameters that meet the model's constraints and a symmetry."""
        one_of(f"symmetry of {type(self).__name__}", symmetry, (None, *self.SYMMETRIES))
        return self.parameters

    def projected(self, symmetry: str | None = None) -> Self:
        return self.replace(**self.constrained(symmetry))

    @property
    def parameters(self) -> Parameters:
        return {name: np.asarray(getattr(self, name), dtype=np.float64) for name in self.PARAMETERS}

    @property
    def settings(self) -> dict[str, Any]:
        names = [field.name for field in dataclasses.fields(self)]
        return {name: getattr(self, name) for name in names if name not in self.PARAMETERS}

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def save(self, path: str | os.PathLike[str], notes: Mapping[str, Any] | None = None) -> None:
        """Write a versioned .npz that `refpiggy.load` reads. `notes` is any JSON data to keep."""
        from ..storage import save_model

        save_model(self, path, notes)

    def problem(self, task: Task) -> SaddlePoint:
        """The saddle-point problem of a task. Its x starts with the pixels, channel by channel."""
        terms = [task.data_term(channel) for channel in range(task.channels)]
        return assemble(self.regularizer(task.grid), terms, task.grid)

    def value(self, image: Any, *, channel_axis: int | None = None, tol: float = 1e-5) -> float:
        """The regularizer at an image, weights included, from a solve to `tol`."""
        from ..values import regularizer_value

        return regularizer_value(self, image, channel_axis, tol)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self))
            and self.settings == other.settings
            and all(
                np.array_equal(v, other.parameters[name]) for name, v in self.parameters.items()
            )
        )

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            return f"<array {np.shape(value)}>" if np.ndim(value) else repr(value)

        fields = (f"{f.name}={show(getattr(self, f.name))}" for f in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(fields)})"


def assemble(regularizer: Regularizer, terms: Sequence[DataTerm], shape: Shape) -> SaddlePoint:
    """Join a regularizer and one data term a channel. x is (all images, then all v)."""
    K, count, extra = regularizer.K, len(terms), len(regularizer.primal)
    if len(K.domain) != 1 + extra or len(K.codomain) != len(regularizer.dual):
        raise ValueError("a regularizer needs one function for each block of v and of p")
    image = (Field((shape,)),)
    rows: list[Operator] = []
    dual: list[Function] = []
    dual_scales: list[float] = []
    for channel, term in enumerate(terms):
        blocks = [channel, *range(count + channel * extra, count + (channel + 1) * extra)]
        domain = image * count + K.domain[1:] * count
        rows.append(embed(K, domain, blocks))
        dual += regularizer.dual
        dual_scales += [regularizer.dual_scale] * len(regularizer.dual)
        if term.operator is not None and term.conjugate is not None:
            rows.append(embed(term.operator, domain, [channel]))
            dual.append(term.conjugate)
            force = regularizer.dual_scale * K.block_norms[:, 0].max()
            dual_scales.append(force / term.operator.norm_bound())
    operator = rows[0] if len(rows) == 1 else Block([[row] for row in rows])
    primal = [term.direct for term in terms] + list(regularizer.primal) * count
    guesses = [_expected_movement(term, regularizer) for term in terms]
    scales = [pixel for pixel, _ in guesses] + [v for _, v in guesses for _ in range(extra)]
    return SaddlePoint(
        operator,
        Separable(primal, [field.size for field in operator.domain]),
        Separable(dual, [field.size for field in operator.codomain]),
        start=np.concatenate([term.start.ravel() for term in terms]),
        scales=[scale or 1.0 for scale in scales + dual_scales],
    )


def _free_share(term: DataTerm) -> float:
    """The share of pixels that a mask leaves without data."""
    return (
        float(np.mean(term.direct.lower < term.direct.upper)) ** 4
        if isinstance(term.direct, Box)
        else 0.0
    )


def _expected_movement(term: DataTerm, regularizer: Regularizer) -> tuple[float, float]:
    """How far a typical pixel, and a typical entry of v, is from its start. The factors minimise
    the error after 100 to 1,000 steps on photographs and edges."""
    if not term.direct.modulus:
        return (0.3 + 4 * _free_share(term)) * term.contrast, 0.3 * term.contrast
    force = regularizer.dual_scale * regularizer.K.block_norms[:, 0].max()
    return 0.3 * min(term.contrast, force / 2), 0.2 * term.contrast
