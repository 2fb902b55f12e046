"""`evaluate`: several models on one data set, by MSE, PSNR and SSIM."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._arguments import Array
from ..catalog import model_names
from ..gradients.samples import checked_pairs
from ..models import Model
from ..runs.config import data_specs
from ..runs.datasets import OPTIONS, DataSpec
from ..runs.tables import inside, read_toml
from ..scores import Scores, scores
from ..solvers.outcome import Options
from ..storage import PathLike
from ..tasks import Deblurring, Denoising, Task
from .damage import is_path
from .recipe import Accuracy, bytes_per_pixel
from .spreading import JOB_ERRORS, for_each, machines
from .strength import Dial


class Evaluation(NamedTuple):
    """Means over the images. If a solve failed, they are NaN and `error` says why."""

    model: str
    weight: float
    images: int
    mse: float
    psnr: float
    ssim: float
    error: str | None = None


def held_out_data(config: PathLike) -> DataSpec:
    """The [test] table of a config, or else its [validation] or [data]."""
    tables = read_toml(config)[1]
    with inside(os.fspath(config)):
        specs = data_specs(tables, Path(config).parent)
    return specs.get("test") or specs.get("validation") or specs["data"]


def _samples(data: Any) -> Iterator[tuple[Task, Array]]:
    if isinstance(data, DataSpec):
        return data.samples()
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("data must be a pair (tasks, targets) or the path of a config")
    return zip(*checked_pairs(*data), strict=True)


def _fitting_weight(dial: Dial, data: Any, task: Task, target: Array) -> float:
    """The weight for the noise that the data states, or else that its first sample shows."""
    noise = data.noise if isinstance(data, DataSpec) else None
    if isinstance(data, DataSpec) and data.kind == "disks":
        return data.options.get("weight", OPTIONS["disks"]["weight"])
    if isinstance(task, Deblurring) and noise:
        return dial.weight_for(noise, kernel=task.kernel)
    if isinstance(task, Denoising):
        return dial.weight_for(noise or float(np.std(task.image - target))) or dial.own_weight
    return dial.own_weight


def _labelled(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        return [(str(label), model) for label, model in models.items()]
    listed = [models] if is_path(models) or isinstance(models, Model) else models
    return [(os.fspath(each) if is_path(each) else repr(each), each) for each in listed]


def _scored(
    model: Model, task: Task, target: Array, accuracy: Accuracy, threads: int
) -> Scores | str:
    try:
        return scores(accuracy.image(model, task, threads), target, task.channel_axis)
    except JOB_ERRORS as error:
        return str(error)


def _row(label: str, weight: float, found: Sequence[Scores | str]) -> Evaluation:
    for number, each in enumerate(found, 1):
        if isinstance(each, str):
            return Evaluation(
                label, weight, len(found), math.nan, math.nan, math.nan, f"image {number}: {each}"
            )
    return Evaluation(label, weight, len(found), *np.mean(np.array(found), axis=0).tolist())


def evaluate(
    models: Any,
    data: Any,
    *,
    weights: Sequence[float | Literal["own"]] = (),
    tol: float | None = None,
    max_iterations: int = Options.max_iterations,
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> list[Evaluation]:
    """One row for each model and each of the `weights`, from converged solves.

    `models` is a list of models, names and files, or a dict of them by label. `data` is a pair
    (tasks, targets) or the path of a config. Without `weights`, a model given by name gets the
    weight for the data's Gaussian noise, and the others keep their own.
    """
    accuracy = Accuracy(tol, max_iterations)
    data = held_out_data(data) if is_path(data) else data
    dials = [(label, model, Dial.of(model)) for label, model in _labelled(models)]
    if not dials:
        raise ValueError("models is empty")
    samples = _samples(data)
    first = next(samples)
    rows: list[tuple[str, float, Model]] = []
    for label, given, dial in dials:
        is_name = isinstance(given, str) and given in model_names()
        usual = _fitting_weight(dial, data, *first) if is_name else dial.own_weight
        for weight in [dial.own_weight if each == "own" else each for each in weights] or [usual]:
            rows.append((label, weight, dial.at(weight)))

    workers, task = machines(threads, client), first[0]
    per_pixel = max(bytes_per_pixel(model, isinstance(task, Deblurring)) for *_, model in rows)
    workers.require_memory(needed := per_pixel * math.prod(task.shape), "Solving the first image")
    # Look ahead a little, so that a single image gets all the cores.
    ahead = [first, *itertools.islice(samples, 1)]
    count = len(rows) if len(ahead) == 1 else 2**30
    at_once = workers.jobs_at_once(count, needed, 2 * first[1].nbytes)
    found: list[dict[int, Scores | str]] = [{} for _ in rows]

    with tqdm(unit=" solves", disable=None if progress is None else not progress) as bar:

        def score(job: tuple[int, int, tuple[Task, Array]]) -> None:
            row, number, sample = job
            found[row][number] = workers.run(
                _scored, rows[row][2], *sample, accuracy, at_once=at_once
            )
            bar.update()

        numbered = enumerate(itertools.chain(ahead, samples))
        for_each(score, ((row, *each) for each in numbered for row in range(len(rows))), at_once)
    return [
        _row(label, weight, [results[number] for number in sorted(results)])
        for (label, weight, _), results in zip(rows, found, strict=True)
    ]
