"""`restore`: folders of images in, restored files out."""

import errno
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tqdm.auto import tqdm

from .. import __version__
from .._arguments import non_negative, positive
from ..imagefiles import find_images, read_size
from ..imagefiles.finding import as_paths
from ..learning.fingerprints import fingerprint
from ..locking import folder_lock
from ..models import Model
from ..solvers.outcome import Options
from ..storage import PathLike
from .damage import Masks, blur_kernel, is_path, masks_from
from .ledger import Ledger, Record, digest, file_digest
from .naming import Source, find_sources, identity, output_names
from .recipe import Accuracy, Choice, Recipe
from .spreading import JOB_ERRORS, Cores, for_each, machines
from .strength import Dial

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Restored(NamedTuple):
    """What became of one input. `choices` has the weight and noise level of each page."""

    source: Path
    output: Path
    status: Literal["restored", "skipped", "failed"]
    choices: tuple[Choice, ...] = ()
    error: str | None = None


def _recipe(
    model: Any, weight: Any, noise: Any, kernel: Any, inpaints: bool, accuracy: Accuracy
) -> Recipe:
    dial = Dial.of(model)
    if weight == "own" or (weight is None and inpaints):
        weight = dial.own_weight
    if weight is not None:
        if noise is not None:
            raise ValueError("noise serves to pick a weight, so it goes with no weight and no mask")
        denoises = kernel is None and not inpaints  # only then does a weight of 0 settle the image
        weight = (non_negative if denoises else positive)("weight", weight)
    return Recipe(
        dial,
        weight,
        None if noise is None else positive("noise", noise),
        None if kernel is None else blur_kernel(kernel),
        accuracy,
    )


@dataclass
class _Run:
    recipe: Recipe
    masks: Masks
    ledger: Ledger
    machines: Cores
    protected: set[Any]
    overwrite: bool
    at_once: int = 1

    def __post_init__(self) -> None:
        recipe = self.recipe
        # max_iterations only decides if there is a result, so raising it repeats no work.
        self._settings = fingerprint(
            [__version__, {**vars(recipe), "accuracy": recipe.accuracy.tol}]
        )

    def bytes_needed(self, source: Source, name: Path) -> float:
        """All the checks that need no decoding."""
        needed = self.recipe.bytes_needed(read_size(source.path))
        if identity(self.ledger.folder / name) in self.protected:
            raise ValueError(f"its result would overwrite the input {self.ledger.folder / name}")
        self.machines.require_memory(needed, f"Restoring {source.path}")
        return needed

    def _replaceable(self, name: Path, record: Record | None) -> str | None:
        """The digest of the file that a result would replace, if there is one and it may go."""
        present = file_digest(self.ledger.folder / name)
        ours = (record.output, record.replaced) if record else ()
        if present and present not in ours and not self.overwrite:
            raise FileExistsError(
                f"{self.ledger.folder / name} exists and is not as restore wrote it; "
                "move it away, or allow it to be overwritten (--overwrite)"
            )
        return present

    def finish(self, source: Source, name: Path) -> Restored:
        output, known = self.ledger.folder / name, self.masks(source.relative)
        content, earlier = source.path.read_bytes(), self.ledger.record(name)
        made_from = digest(content), fingerprint([self._settings, known])
        present = self._replaceable(name, earlier)
        if earlier and (earlier.input, earlier.settings, earlier.output) == (*made_from, present):
            choices = [Choice(*choice) for choice in earlier.choices]
            return Restored(source.path, output, "skipped", tuple(choices))
        result, choices = self.machines.run(
            self.recipe.apply, str(source.path), content, known, at_once=self.at_once
        )
        present = self._replaceable(name, earlier)  # a solve can take long
        record = Record(str(source.absolute), *made_from, digest(result), present, choices)
        self.ledger.write(name, record, result)
        return Restored(source.path, output, "restored", tuple(choices))


def _failure(source: Source, output: Path, error: Exception) -> Restored:
    """What would make every other file fail too ends the run instead."""
    if isinstance(error, ConnectionError):
        raise error
    if getattr(error, "errno", None) in _DISK_FULL:
        raise OSError(
            f"no space is left for {output}; make room and run the same command again"
        ) from error
    message = str(error) or type(error).__name__
    named = message.startswith((f"{source.path} ", f"Restoring {source.path} "))
    return Restored(
        source.path, output, "failed", (), message if named else f"{source.path}: {message}"
    )


def restore(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    model: Model | PathLike,
    *,
    weight: float | Literal["own"] | None = None,
    noise: float | None = None,
    mask: Any = None,
    known: Any = None,
    kernel: Any = None,
    tol: float | None = None,
    max_iterations: int = Options.max_iterations,
    overwrite: bool = False,
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    callback: Callable[[Restored], object] | None = None,
) -> list[Restored]:
    """Restore image files and folders into the folder `output`, and say what became of each.

    It denoises, or inpaints where `mask` is white or `known` is black, or undoes the blur `kernel`.
    Without a `weight`, the model is scaled for `noise`, by default each image's estimated noise.
    A bad file gets the status "failed" and does not stop the others. Results that are there
    already, from the same input and settings, are skipped. `client` is a Dask client to run on.
    `callback(restored)` follows each file.
    """
    if sum(each is not None for each in (mask, known, kernel)) > 1:
        raise ValueError("give at most one of mask, known and kernel")
    marks = mask if known is None else known
    recipe = _recipe(model, weight, noise, kernel, marks is not None, Accuracy(tol, max_iterations))
    masks, folder = masks_from(marks, marks_known=known is not None), Path(output)
    aids = find_images([each for each in (marks, kernel) if is_path(each)])
    sources = find_sources(as_paths(inputs), folder, aids)
    protected = {identity(path) for path in (*aids, *(each.path for each in sources))} - {None}
    results: dict[Path, Restored] = {}
    reporting = threading.Lock()
    quiet = None if progress is None else not progress

    with folder_lock(folder), tqdm(total=len(sources), unit="file", disable=quiet) as bar:

        def report(result: Restored) -> None:
            with reporting:
                results[result.source] = result
                bar.update()
                if callback:
                    callback(result)

        def finish(job: tuple[Source, Path]) -> None:
            try:
                result = run.finish(*job)
            except JOB_ERRORS as error:
                result = _failure(job[0], folder / job[1], error)
            report(result)

        run = _Run(recipe, masks, Ledger(folder), machines(threads, client), protected, overwrite)
        names = output_names(sources, run.ledger)
        run.ledger.tidy(names)
        jobs, most_needed, most_sent = [], 0.0, 0
        for source, name in zip(sources, names, strict=True):
            try:
                most_needed = max(most_needed, run.bytes_needed(source, name))
                most_sent = max(most_sent, source.path.stat().st_size)
                jobs.append((source, name))
            except JOB_ERRORS as error:
                report(_failure(source, folder / name, error))
        run.at_once = run.machines.jobs_at_once(len(jobs), most_needed, most_sent)
        for_each(finish, jobs, run.at_once)
    return [results[source.path] for source in sources]
