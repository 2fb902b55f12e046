"""`learn`: its arguments, and the progress bar and checkpoints around the search."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tqdm.auto import tqdm

from .._arguments import non_negative, whole_number
from ..gradients.samples import ImageLoss, checked_pairs, image_loss
from ..locking import file_lock
from ..models import Model
from ..solvers.outcome import NotConverged
from ..solving import require_model
from ..storage import PathLike
from ..threads import raise_if_cancelled, thread_count
from .checkpoints import Checkpoint
from .fingerprints import fingerprint
from .gauss_newton import GaussNewton
from .optimizers import Optimizer
from .samples import LocalSamples, Samples
from .search import Search
from .stages import Pairs, Stage, checked_data, make_plans
from .trials import Learned, best_of, summary


def learn(
    model: Model | Sequence[Model],
    tasks: Any,
    targets: Any,
    *,
    steps: int = 200,
    optimizer: Optimizer | str = "block-adam",
    parameters: Collection[str] | None = None,
    symmetry: str | None = None,
    batch_size: int | None = None,
    inner_iterations: int | str | None = "auto",
    method: str = "piggyback",
    gradient_tol: float | None = None,
    validation: tuple[Any, Any] | None = None,
    validate_every: int | None = None,
    validation_method: str = "primal-dual",
    tol: float | None = None,
    max_iterations: int | None = None,
    stages: Sequence[Stage] | None = None,
    loss: ImageLoss | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    checkpoint_every: float | None = None,
    client: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    callback: Callable[[Learned], object] | None = None,
) -> Learned:
    """Learn a model's `parameters` (default: all) so that its solutions approach the targets.

    Each step runs `inner_iterations` warm-started piggyback steps on a batch (default: all
    samples), moves by the optimizer, and projects onto the model's constraints and the `symmetry`.
    With `inner_iterations=None`, or a `method` that does not iterate in that way, gradients are
    converged to `gradient_tol`; "auto" is 100, or None for `LBFGS`.

    The start, every `validate_every`-th step and the last are solved to `tol` by
    `validation_method` on `validation`, a pair (tasks, targets) that defaults to the training data.
    Tolerances and `max_iterations` default to those of `gradient` and `solve`.

    `model` may be a sequence of starts, and `stages` run in turn on each. A start that fails drops
    out; if all do, `NotConverged` carries what was reached.

    `checkpoint` is a file from which the same call resumes. It is written as often as is cheap, or
    after `checkpoint_every` seconds. `client` spreads the samples over a Dask cluster. `progress`
    shows a bar; by default only on a terminal. `callback(run)` follows each step. The result
    depends on `seed`, but not on `threads`, `client` or interruptions.
    """
    starts = [require_model(each) for each in (model if isinstance(model, Sequence) else [model])]
    if not starts:
        raise ValueError("model is an empty sequence")
    data = checked_pairs(tasks, targets)
    held_out = data if validation is None else checked_data("validation", validation)
    defaults = {
        "steps": steps,
        "optimizer": optimizer,
        "parameters": parameters,
        "symmetry": symmetry,
        "batch_size": batch_size,
        "inner_iterations": inner_iterations,
        "method": method,
        "gradient_tol": gradient_tol,
        "validate_every": validate_every,
        "validation_method": validation_method,
        "tol": tol,
        "max_iterations": max_iterations,
        "data": data,
        "validation": held_out,
    }
    search = Search(
        starts,
        make_plans(stages, defaults, starts),
        lambda pairs: place_samples(pairs, loss, client, threads),
        whole_number("seed", seed, minimum=0),
    )
    if loss is not None and any(isinstance(plan.optimizer, GaussNewton) for plan in search.plans):
        raise ValueError("GaussNewton minimises the squared error, so it takes no loss")
    if checkpoint_every is not None:
        non_negative("checkpoint_every", checkpoint_every)
    with contextlib.nullcontext() if checkpoint is None else file_lock(checkpoint):
        file = None
        if checkpoint is not None:
            file = Checkpoint(checkpoint, _inputs(search, loss), checkpoint_every)
        _run(search, file, progress, callback)
    learned = summary(search.trials)
    if not search.survivors(len(search.plans) - 1):
        last = search.trials[-1]
        where = f"every start dropped out by stage {last.stage + 1}; the last one "
        raise NotConverged(
            f"{where if len(search.trials) > 1 else 'learning '}failed: {last.failure}", learned
        )
    return learned


def place_samples(
    pairs: Pairs, loss: ImageLoss | None, client: Any, threads: int | None
) -> Samples:
    numbered = dict(enumerate(zip(*pairs, strict=True)))
    if client is None:
        return LocalSamples(numbered, loss, thread_count(threads))
    from .remote import ClusterSamples

    return ClusterSamples(numbered, loss, client)


def _inputs(search: Search, loss: ImageLoss | None) -> dict[str, str]:
    (task, *_), (target, *_) = search.plans[-1].validation
    no_data: dict[str, Any] = {"data": ([], []), "validation": ([], [])}
    inputs = {
        "starting models": search.starts,
        "training data": [plan.data for plan in search.plans],
        "validation data": [plan.validation for plan in search.plans],
        "settings": [dataclasses.replace(plan, **no_data) for plan in search.plans],
        "seed": search.seed,
        # A function has no digest, so its value at one point stands for it.
        "loss": loss and image_loss(task, target, loss)(task.to_pixels(target) / 2 + 0.1, None)[0],
    }
    return {name: fingerprint(value) for name, value in inputs.items()}


def _run(
    search: Search,
    file: Checkpoint | None,
    progress: bool | None,
    callback: Callable[[Learned], object] | None,
) -> None:
    def save() -> None:
        if file:
            file.save(search.trials, search.warm_starts())

    def steps_taken() -> int:
        return sum(len(trial.training_losses) for trial in search.trials)

    if file:
        search.trials, search.resumed_states = file.load()
    if not search.trials:
        save()  # shows at once whether the file can be written
    hidden = None if progress is None else not progress
    with tqdm(
        total=search.steps_in_all(), initial=steps_taken(), desc="learning", disable=hidden
    ) as bar:
        for trial, step_is_complete in search.moves():
            if file:
                file.pace.when_due(save)
            if step_is_complete:
                best = best_of(search.trials).loss
                bar.set_postfix(training=trial.training_losses[-1], best=best, refresh=False)
                if callback:
                    callback(summary(search.trials, trial))
            if not bar.disable:
                bar.total = search.steps_in_all()
                bar.update(steps_taken() - bar.n)
            raise_if_cancelled()
    save()
