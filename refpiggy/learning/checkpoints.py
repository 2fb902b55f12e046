"""A search's whole state in one .npz file, and when to write it."""

import dataclasses
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..solvers.problem import State
from ..storage import PathLike, model_arrays, model_from_arrays, read_archive, write_archive
from .fingerprints import changed
from .samples import WarmStarts
from .trials import Trial

CHECKPOINT_FORMAT = 1
_SHORTEST_SECONDS = 2.0
_MODELS = ("model", "latest")


class Pace:
    """Repeats a chore after `seconds`, or later if it would take over `share` of the time."""

    def __init__(self, seconds: float, share: float = 0.02) -> None:
        self.seconds, self.share = seconds, share
        self.due = time.monotonic() + seconds

    def when_due(self, chore: Callable[[], object]) -> None:
        if (began := time.monotonic()) >= self.due:
            chore()
            ended = time.monotonic()
            self.due = ended + max(self.seconds, (ended - began) / self.share)


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in arrays.items() if value is not None}


def _to_arrays(trials: Sequence[Trial], states: WarmStarts) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    records = []
    for number, trial in enumerate(trials):
        record = dict(vars(trial))
        for name in _MODELS:
            arrays |= _under(f"trial/{number}/{name}", model_arrays(record.pop(name)))
        arrays |= _under(f"trial/{number}/memory", record.pop("memory"))
        records.append(record)
    for sample, state in states.items():
        vectors = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
        arrays |= _under(f"sample/{sample}/state", vectors)
    return {"trials": json.dumps(records), **arrays}


def _from_arrays(arrays: Mapping[str, Any], path: PathLike) -> tuple[list[Trial], WarmStarts]:
    groups: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
    for key, value in arrays.items():
        if "/" in key:
            _, index, part, name = key.split("/", 3)
            groups[int(index), part][name] = value
    trials = []
    for number, record in enumerate(json.loads(str(arrays["trials"]))):
        record |= {name: model_from_arrays(groups[number, name], path) for name in _MODELS}
        record["validation_losses"] = {int(k): v for k, v in record["validation_losses"].items()}
        trials.append(Trial(**record, memory=groups[number, "memory"]))
    return trials, {k: State(**vectors) for (k, part), vectors in groups.items() if part == "state"}


class Checkpoint:
    """The file of a run. `inputs` holds a fingerprint of each thing that the result depends on."""

    def __init__(self, path: PathLike, inputs: Mapping[str, str], every: float | None) -> None:
        self.path, self.inputs = path, inputs
        self.pace = Pace(_SHORTEST_SECONDS) if every is None else Pace(every, share=float("inf"))

    def load(self) -> tuple[list[Trial], WarmStarts]:
        if not os.path.exists(self.path):
            return [], {}
        arrays = read_archive(self.path, "checkpoint", CHECKPOINT_FORMAT)
        try:
            inputs, state = json.loads(str(arrays["inputs"])), _from_arrays(arrays, self.path)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{self.path} is a damaged checkpoint: {error!r}") from None
        if differences := changed(inputs, self.inputs):
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other {' and '.join(differences)}; "
                "undo the change to resume, or use a new checkpoint to start afresh"
            )
        return state

    def save(self, trials: Sequence[Trial], states: WarmStarts) -> None:
        arrays = {"inputs": json.dumps(self.inputs), **_to_arrays(trials, states)}
        write_archive(self.path, "checkpoint", CHECKPOINT_FORMAT, arrays)
