"""From the tables of one run to the arguments of `learn`."""

import dataclasses
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._arguments import non_negative, whole_number
from ..data import Dataset
from ..learning import Stage, learn
from ..learning.fingerprints import fingerprint
from ..learning.optimizers import OPTIMIZERS
from ..learning.stages import Plan, make_plans
from ..models import Model
from .datasets import OPTIONS, DataSpec
from .starts import starting_models
from .tables import Table, as_table, inside, require_keys, require_known

TABLES = ("model", "data", "validation", "test", "learn", "stage", "sweep")
_STAGE_KEYS = [field.name for field in dataclasses.fields(Stage)]
_DEFAULTS = {
    name: each.default
    for name, each in inspect.signature(learn).parameters.items()
    if name in _STAGE_KEYS
}
_RUN_KEYS = ("seed", "checkpoint_every")
_OPTIMIZER_KEYS = list(
    dict.fromkeys(field.name for each in OPTIMIZERS.values() for field in dataclasses.fields(each))
)
# TOML has no None.
_WORDS_FOR_NONE = {
    "parameters": "all",
    "batch_size": "all",
    "keep": "all",
    "symmetry": "none",
    "inner_iterations": "converged",
}
_ORIGIN_KEYS = ("source", "folder", "corrupted", "masks")


@dataclass(frozen=True)
class Setup:
    """Everything that one run needs, built and checked. `sets` and `specs` go by table name."""

    starts: list[Model]
    stages: list[Stage]
    last_plan: Plan
    specs: dict[str, DataSpec]
    sets: dict[str, Dataset]
    seed: int
    checkpoint_every: float | None

    def fingerprints(self) -> dict[str, str]:
        named = {f"the images of [{name}]": each for name, each in self.sets.items()}
        return {k: fingerprint(v) for k, v in {"the starting model": self.starts, **named}.items()}


def _inherited(own: Table, base: Table) -> Table:
    """A table that describes its data only where it differs from [data]."""
    base = {key: value for key, value in base.items() if key != "split"}
    dropped: list[str] = []
    if "source" in own or "folder" in own:
        if "corrupted" in base and "corrupted" not in own and own.get("folder") != base["folder"]:
            raise ValueError("[data] holds pairs, so a folder here needs its own corrupted")
        dropped += _ORIGIN_KEYS if own.get("folder", 0) != base.get("folder") else ()
    merged = {k: v for k, v in {**base, **own}.items() if k in own or k not in dropped}
    source = str(merged.get("source"))
    if source in OPTIONS and "corruption" not in own:
        merged.pop("corruption", None)
    fitting = OPTIONS.get(source) or OPTIONS.get(str(merged.get("corruption", "noise")), {})
    foreign = {key for each in OPTIONS.values() for key in each} - set(fitting) - set(own)
    return {key: value for key, value in merged.items() if key not in foreign}


def _stage_tables(tables: Table) -> list[Table]:
    stages = tables.get("stage", [{}])
    if not isinstance(stages, list) or not all(isinstance(each, dict) for each in stages):
        raise ValueError("write each stage under [[stage]], with double brackets")
    return stages


def data_specs(tables: Table, folder: Path) -> dict[str, DataSpec]:
    """By table: "data", and "validation", "test" or "stage.1.data" where there is one."""
    if "data" not in tables:
        raise ValueError("the table [data] is missing")
    with inside("[data]"):
        base = as_table(tables["data"])
        specs = {"data": DataSpec.from_table(base, folder)}
    seed = specs["data"].seed
    others = {
        name: (tables[name], {"split": name, "seed": seed + offset})
        for offset, name in enumerate(("validation", "test"), 1)
        if name in tables
    }
    for number, stage in enumerate(_stage_tables(tables), 1):
        if "data" in stage:
            others[f"stage.{number}.data"] = stage["data"], {"split": specs["data"].split}
    for name, (own, defaults) in others.items():
        with inside(f"[{name}]"):
            table = _inherited({**defaults, **as_table(own)}, base)
            specs[name] = DataSpec.from_table(table, folder)
    return {name: _kept_apart(name, specs) for name in specs}


def _kept_apart(name: str, specs: dict[str, DataSpec]) -> DataSpec:
    """Tables that share a folder get different pictures of it; a test set repeats no other."""
    spec = specs[name]
    if spec.folder:
        folders = [(each.folder.resolve(), each.split) for each in specs.values() if each.folder]
        splits = {split for path, split in folders if path == spec.folder.resolve()}
        held_out = tuple(each for each in ("validation", "test") if each in splits)
        return dataclasses.replace(spec, held_out=held_out if len(splits) > 1 else ())
    shared = "split" if spec.source == "photographs" else "seed"
    for other, each in specs.items():
        same = each.source == spec.source and getattr(each, shared) == getattr(spec, shared)
        if same and name == "test" != other:
            raise ValueError(f"[test] has the {shared} of [{other}], so it would share its images")
    return spec


def _stage_arguments(shared: Table, own: Table) -> Table:
    """A stage that names an optimizer starts from that one's defaults."""
    if "optimizer" in own:
        shared = {key: value for key, value in shared.items() if key not in _OPTIMIZER_KEYS}
    values = {**shared, **own}
    require_known("optimizer", name := values.get("optimizer", _DEFAULTS["optimizer"]), OPTIMIZERS)
    options = {key: values.pop(key) for key in _OPTIMIZER_KEYS if key in values}
    for key in options.keys() - {field.name for field in dataclasses.fields(OPTIMIZERS[name])}:
        raise ValueError(f"the optimizer {name!r} has no {key}")
    values["optimizer"] = OPTIMIZERS[name](**options)
    return {k: None if v == _WORDS_FOR_NONE.get(k) else v for k, v in values.items()}


def prepare(tables: Table, folder: Path) -> Setup:
    """`folder` is where the config's relative paths start."""
    for name in tables:
        require_known("table", name, TABLES)
    if "model" not in tables:
        raise ValueError("the table [model] is missing")
    with inside("[learn]"):
        shared = as_table(tables.get("learn", {}))
        require_keys(shared, [*_DEFAULTS, *_OPTIMIZER_KEYS, *_RUN_KEYS])
        seed = whole_number("seed", shared.pop("seed", 0), minimum=0)
        if (every := shared.pop("checkpoint_every", None)) is not None:
            non_negative("checkpoint_every", every)
        _stage_arguments(shared, {})
    arguments: list[dict[str, Any]] = []
    for number, own in enumerate(_stage_tables(tables), 1):
        with inside(f"[[stage]] {number}"):
            require_keys(own, [*_STAGE_KEYS, *_OPTIMIZER_KEYS])
            arguments.append(_stage_arguments(shared, own))
    with inside("[model]"):
        starts = starting_models(as_table(tables["model"]), folder, seed)
    specs, sets = data_specs(tables, folder), {}
    for name, spec in specs.items():
        with inside(f"[{name}]"):
            sets[name] = spec.build()
    stages = [
        Stage(**{**each, "data": sets.get(f"stage.{number}.data")})
        for number, each in enumerate(arguments, 1)
    ]
    plans = make_plans(stages, {**_DEFAULTS, "data": sets["data"]}, starts)
    return Setup(starts, stages, plans[-1], specs, sets, seed, every)
