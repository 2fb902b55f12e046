"""Small problems for every model and task, and distances between gradients."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse

import refpiggy as rp
import refpiggy.tasks

METHODS = ("piggyback", "exact", "dense", "unrolled", "finite-difference")

_KERNEL = np.array([[0.05, 0.6, 0.1], [0.0, 0.2, 0.05]])  # lopsided, so that a flip shows


class Example(NamedTuple):
    """`rp.gradient(*example)`"""

    model: rp.Model
    task: Any
    target: Any


def _inpainting(noisy: Any, rng: np.random.Generator) -> rp.Task:
    return rp.Inpainting(noisy, rng.permutation(noisy.size).reshape(noisy.shape) % 3 > 0)


def _linear_inverse(noisy: Any, rng: np.random.Generator) -> rp.Task:
    shape = noisy.size + 3, noisy.size
    operator = sparse.eye_array(*shape) + 0.3 * sparse.random_array(shape, density=0.05, rng=rng)
    return rp.LinearInverse(operator, operator @ noisy.ravel(), noisy.shape)


TASKS: dict[str, Callable[[Any, np.random.Generator], rp.Task]] = {
    "Denoising": lambda noisy, rng: rp.Denoising(noisy),
    "Inpainting": _inpainting,
    "Deblurring": lambda noisy, rng: rp.Deblurring(noisy, _KERNEL),
    "LinearInverse": _linear_inverse,
    "L1Denoising": lambda noisy, rng: rp.L1Denoising(noisy),
    "PoissonDenoising": lambda noisy, rng: rp.PoissonDenoising(np.abs(noisy)),
}
# Under these data terms, the image does not depend on the weight of a weak regularizer.
_STRENGTHS = {"L1Denoising": 9.0, "Inpainting": 9.0}


def tasks_without_example() -> list[str]:
    kinds = inspect.getmembers(refpiggy.tasks, inspect.isclass)
    public = [name for name, kind in kinds if issubclass(kind, rp.Task) and name in dir(rp)]
    return [name for name in public if name not in (*TASKS, "Task")]


def example(
    model: str, task: str, shape: tuple[int, int], smoothing: float, seed: int = 0
) -> Example:
    """A model's own example on a noisy slanted edge over a ramp."""
    rng = np.random.default_rng(seed)
    edge = rp.data.half_plane(shape, rng.uniform(0, 2 * np.pi))
    clean = 0.2 + 0.5 * edge + 0.2 * np.linspace(0, 1, shape[1])
    regularizer = rp.MODELS[model].example(smoothing, seed).scaled(_STRENGTHS.get(task, 1.0))
    return Example(regularizer, TASKS[task](clean + rng.normal(0, 0.1, shape), rng), clean)


def as_far_as_it_gets(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The result of `rp.solve` or `rp.gradient`, converged or not."""
    try:
        return function(*arguments, **options)
    except rp.NotConverged as failure:
        return failure.result


def distance(gradient: Mapping[str, Any], reference: Mapping[str, Any]) -> float:
    """The error over the parameters of `gradient`, relative to those parts of `reference`."""
    given, right = (
        np.concatenate([np.ravel(each[name]) for name in gradient])
        for each in (gradient, reference)
    )
    error, size = float(np.linalg.norm(given - right)), float(np.linalg.norm(right))
    return error / size if size else (np.inf if error else 0.0)
