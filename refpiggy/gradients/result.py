"""The gradient of a mean loss over samples, with its status."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import Array, Parameters
from ..operators import Matrix
from ..operators.base import add_gradients
from ..solvers.outcome import NotConverged, Options, Outcome, Status
from ..solvers.problem import SaddlePoint
from ..solving import ResultWithImages
from .samples import Sample


def mean_gradient(parts: Sequence[Parameters]) -> Parameters:
    return {name: np.asarray(total / len(parts)) for name, total in add_gradients(parts).items()}


@dataclass(frozen=True, eq=False, repr=False)
class Gradient(ResultWithImages):
    """`loss` and `grads` are means over the samples; `outcomes` has each sample's own."""

    samples: Sequence[Sample]
    method: str
    options: Options

    @property
    def loss(self) -> float:
        return float(np.mean([each.loss for each in self.outcomes]))

    @functools.cached_property
    def arrays(self) -> Parameters:
        """`grads`, with the gradient in a sparse matrix as the array of its stored entries."""
        return mean_gradient([each.grads for each in self.outcomes])

    @functools.cached_property
    def grads(self) -> dict[str, Any]:
        """One array for each parameter, with its name and shape. For a sparse K, it is sparse."""
        grads: dict[str, Any] = dict(self.arrays)
        if self.samples[0].task is None:
            K = self.samples[0].build({}).K
            if isinstance(K, Matrix) and K.name is not None and K.name in grads:
                grads[K.name] = K.on_pattern(grads[K.name])
        return grads

    @property
    def adjoint_residual(self) -> float:
        return max(each.adjoint_residual for each in self.outcomes)

    @property
    def images(self) -> list[Array]:
        """Each sample's restored image; x for a plain `SaddlePoint`."""
        return [_image(*pair) for pair in zip(self.samples, self.outcomes, strict=True)]

    @property
    def image(self) -> Array:
        return _image(self.samples[0], self._only("image"))

    @functools.cached_property
    def error(self) -> float:
        """An estimate, not a bound, of the relative error of all the gradients together.

        It is computed on first use, and costs about as much as a converged gradient.
        """
        return self._errors[0]

    @property
    def deviations(self) -> dict[str, float]:
        """For each parameter, an estimate of the norm of its gradient's absolute error."""
        return self._errors[1]

    @functools.cached_property
    def _errors(self) -> tuple[float, dict[str, float]]:
        from .diagnostics import estimate_errors

        return estimate_errors(self.samples, self.outcomes)

    @functools.cached_property
    def kink(self) -> bool:
        """Whether the loss has a kink at these parameters. Found on first use, by two solves."""
        from .diagnostics import has_kink

        return any(has_kink(*pair) for pair in zip(self.samples, self.outcomes, strict=True))

    def _problems(self) -> Iterator[tuple[SaddlePoint, int]]:
        for sample in self.samples:
            problem = sample.build({})
            yield problem, sample.loss.leading or problem.K.shape[1]

    def _advice(self) -> str:
        from ..solvers.exact import is_affordable

        can_ask = self.status is Status.ADJOINT_UNSETTLED and all(
            is_affordable(p) for p, _ in self._problems()
        )
        with contextlib.suppress(NotConverged):
            if can_ask and not self.unique:
                return "The image is not unique, so the loss has no gradient here."
        return super()._advice()

    def summary(self) -> str:
        if self.method != "unrolled":
            return super().summary()
        return (
            f"the derivative of {self.iterations:,} steps, not of the solution; {super().summary()}"
        )

    def _figures(self) -> str:
        return f"{super()._figures()}, adjoint residual {self.adjoint_residual:.1e}"


def _image(sample: Sample, outcome: Outcome) -> Array:
    x = outcome.state.x
    return x if sample.task is None else sample.task.to_image(x[: sample.loss.leading].copy())
