"""Running a config: one run, or each run of its sweep."""

import contextlib
import logging
import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cluster import worker_threads
from ..learning import Learned, learn
from ..learning.training import place_samples
from ..learning.trials import best_of
from ..locking import folder_lock
from ..scores import psnr_of
from ..solvers.outcome import NotConverged
from ..solving import solve
from ..storage import PathLike
from ..threads import map_in_threads
from . import folders
from .config import Setup, prepare
from .sweeps import Variant, variants
from .tables import Table, inside, read_toml

_CONCURRENT_RUNS = 32
_PLOTTING = threading.Lock()  # Matplotlib's text layout is not thread-safe


def run_config(
    config: PathLike,
    output: PathLike,
    *,
    client: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Start or resume what a config describes. Returns each run's result.json and its "folder"."""
    text, tables = read_toml(config)
    job = _Job(Path(config), text, Path(output), client, threads, progress)
    with inside(str(config)):
        runs = variants(tables)
    if "sweep" not in tables or not tables["sweep"]:
        return [job.run(runs[0])]
    for run in runs:  # a mistake in the last run must not wait for the others
        setup = job.setup(run)
        folders.require_same_run(job.output / run.name, run.tables, setup.fingerprints())
    with folder_lock(output):
        folders.claim(job.output, text, tables, {})
        folders.remove_partial_files(job.output)
        # Enough runs to fill a cluster, and one more for the time that they wait for the slowest.
        slots = 0 if client is None else sum(worker_threads(client).values())
        at_once = 1 + math.ceil(slots / len(setup.sets["data"].tasks))
        results = map_in_threads(job.run, runs, min(at_once, _CONCURRENT_RUNS))
        listed = [{**each, "folder": run.name} for run, each in zip(runs, results, strict=True)]
        folders.write_json(job.output / folders.RESULT, {"runs": listed})
    return results


@dataclass(frozen=True)
class _Job:
    config: Path
    text: str
    output: Path
    client: Any
    threads: int | None
    progress: bool | None

    def setup(self, run: Variant) -> Setup:
        with inside(f"{self.config}, run {run.name}" if run.name else str(self.config)):
            return prepare(run.tables, self.config.parent)

    def run(self, run: Variant) -> dict[str, Any]:
        setup, folder = self.setup(run), self.output / run.name
        with folder_lock(folder):
            folders.claim(folder, self.text, run.tables, setup.fingerprints(), seed=setup.seed)
            folders.remove_partial_files(folder)
            outputs = folders.MODEL, folders.HISTORY, folders.REPORT, folders.RESULT
            if not all((folder / name).exists() for name in outputs):
                self._complete(run, setup, folder)
            return {**folders.read_json(folder / folders.RESULT), "folder": str(folder)}

    def _complete(self, run: Variant, setup: Setup, folder: Path) -> None:
        logging.getLogger("refpiggy").info("learning in %s", folder)
        saved_loss = math.inf

        def keep_best(learned: Learned) -> None:
            nonlocal saved_loss
            if learned.loss < saved_loss:
                saved_loss = learned.loss
                notes = {**_notes(run, setup, learned), "unfinished": True}
                learned.model.save(folder / folders.MODEL, notes)

        problems = []
        try:
            learned = learn(
                setup.starts,
                *setup.sets["data"],
                validation=setup.sets.get("validation"),
                stages=setup.stages,
                seed=setup.seed,
                checkpoint=folder / folders.CHECKPOINT,
                checkpoint_every=setup.checkpoint_every,
                client=self.client,
                threads=self.threads,
                progress=self.progress,
                callback=keep_best,
            )
        except NotConverged as error:
            learned, problems = error.result, [str(error)]
        folders.write_history(folder / folders.HISTORY, learned.trials)
        notes = _notes(run, setup, learned)
        if learned.loss < math.inf:
            if "test" in setup.sets:
                try:
                    notes["test"] = self._test_scores(setup, learned)
                except NotConverged as error:
                    problems.append(f"there is no test score: {error}")
            learned.model.save(folder / folders.MODEL, {**notes, "problems": problems})
            self._report(run, setup, learned, folder)
        dropped = {k: each.failure for k, each in enumerate(learned.trials, 1) if each.failure}
        result = {**notes, "problems": problems, "dropped_trials": dropped}
        folders.write_json(folder / folders.RESULT, result)

    def _test_scores(self, setup: Setup, learned: Learned) -> dict[str, float]:
        test = setup.sets["test"]
        samples = place_samples(test, None, self.client, self.threads)
        options = setup.last_plan.validation_options
        losses = np.array(samples.converged_losses(range(len(test.tasks)), learned.model, options))
        scores = {"loss": losses.mean(), "mse": 2 * losses.mean()}
        if losses.all():
            scores["psnr"] = np.mean([psnr_of(2 * loss) for loss in losses])
        return {name: float(value) for name, value in scores.items()}

    def _report(self, run: Variant, setup: Setup, learned: Learned, folder: Path) -> None:
        from ..report import write_report  # Matplotlib is slow to import

        shown = next(
            setup.sets[name] for name in ("test", "validation", "data") if name in setup.sets
        )
        models = {"start": setup.starts[best_of(learned.trials).start], "learned": learned.model}
        examples = []
        for k in sorted({0, len(shown.tasks) - 1}):
            task, images = shown.tasks[k], {}
            for label, model in models.items():
                with contextlib.suppress(NotConverged):  # only converged images are shown
                    options = setup.last_plan.validation_options
                    images[label] = solve(model, task, threads=self.threads, **options).image
            examples.append((task, shown.targets[k], images))
        with _PLOTTING:
            write_report(
                folder / folders.REPORT,
                title=" ".join(filter(None, (self.config.stem, run.name))),
                config_text=self.text,
                versions={**folders.versions(), "seed": setup.seed},
                learned=learned,
                examples=examples,
            )


def _notes(run: Variant, setup: Setup, learned: Learned) -> Table:
    scored = learned.loss < math.inf
    scored_sets = f"stage.{len(setup.stages)}.validation", "validation", "data"
    return {
        "data": run.tables["data"],
        "noise": setup.specs["data"].noise,
        "seed": setup.seed,
        "swept": run.values,
        "step": learned.step,
        "validated_on": next(name for name in scored_sets if name in setup.sets),
        "validation": {"loss": learned.loss, "mse": 2 * learned.loss} if scored else None,
        "test": None,
        "config": run.tables,
    }
