"""The run folder: whose it is, and its small text files."""

import csv
import importlib.metadata
import io
import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import __version__
from ..learning import Trial
from ..learning.fingerprints import changed
from ..storage import atomic_write, require_format
from .tables import Table, flattened

RUN_FORMAT = 1
RECORD, CONFIG, CHECKPOINT = "run.json", "config.toml", "checkpoint.npz"
MODEL, HISTORY, REPORT, RESULT = "model.npz", "history.csv", "report.html", "result.json"
_FREE_TO_CHANGE = "learn.checkpoint_every"


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "numba")}
    return {"refpiggy": __version__, "python": platform.python_version(), **libraries}


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def require_same_run(folder: Path, tables: Table, inputs: Mapping[str, str]) -> None:
    """Refuse a folder that holds a run of another config or other data."""
    if not (folder / RECORD).exists():
        return
    record = read_json(folder / RECORD)
    require_format(folder / RECORD, record, "run", RUN_FORMAT)
    before, now = flattened(record.get("config", {})), flattened(tables)
    differences = [
        f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in changed(before, now)
        if key not in (_FREE_TO_CHANGE, "learn")
    ]
    what = "config" if differences else "data"
    differences = differences or changed(record.get("inputs", {}), inputs)
    if differences:
        raise ValueError(
            f"the {what} has changed since the run in {folder} began: {'; '.join(differences)}. "
            "Undo the change to resume, or choose a new folder."
        )


def claim(folder: Path, text: str, tables: Table, inputs: Mapping[str, str], **facts: Any) -> None:
    """Make a locked folder this run's, unless that would mix runs or overwrite other files."""
    require_same_run(folder, tables, inputs)
    config = folder / CONFIG
    if not (folder / RECORD).exists():
        foreign = [n for n in (CHECKPOINT, MODEL, HISTORY, REPORT, RESULT) if (folder / n).exists()]
        if config.exists() and config.read_text("utf-8-sig", "replace") != text:
            foreign.append(CONFIG)
        if foreign:
            raise ValueError(f"{folder} holds a {foreign[0]} of its own; choose a new folder")
        header = {"format": "refpiggy run", "format_version": RUN_FORMAT, **facts}
        write_json(
            folder / RECORD, {**header, "versions": versions(), "config": tables, "inputs": inputs}
        )
    if not config.exists():
        write_text(config, text)


def remove_partial_files(folder: Path) -> None:
    """What a killed process was writing."""
    for partial in folder.glob(".refpiggy-*.partial"):
        partial.unlink()


def write_history(path: Path, trials: Sequence[Trial]) -> None:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(["trial", "parent", "stage", "start", "step", "training_loss", "validation_loss"])
    for number, trial in enumerate(trials, 1):
        place = number, None if trial.parent is None else trial.parent + 1
        for step, loss in enumerate([None, *trial.training_losses]):
            losses = loss, trial.validation_losses.get(step)
            rows.writerow([*place, trial.stage + 1, trial.start + 1, step, *losses])
    write_text(path, text.getvalue())
