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
from ..learning.stages import OPTIMIZERS, Plan, make_plans
from ..models import Model
from .datasets import DataSpec
from .splits import data_specs
from .starts import starting_models
from .tables import Table, as_table, inside, require_keys, require_known, stage_tables

TABLES = ("model", "data", "validation", "test", "learn", "stage", "sweep")
_STAGE_KEYS = [field.name for field in dataclasses.fields(Stage)]
_DEFAULTS = {
    name: each.default
    for name, each in inspect.signature(learn).parameters.items()
    if name in _STAGE_KEYS and name != "validation"
}
_OPTIMIZER_KEYS = list(
    dict.fromkeys(field.name for each in OPTIMIZERS.values() for field in dataclasses.fields(each))
)
_LEARN_KEYS = [*_DEFAULTS, *_OPTIMIZER_KEYS, "seed", "checkpoint_every"]
# TOML has no None.
_WORDS_FOR_NONE = {
    "parameters": "all",
    "batch_size": "all",
    "keep": "all",
    "symmetry": "none",
    "inner_iterations": "converged",
}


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
        if name in _LEARN_KEYS:
            raise ValueError(f"{name} belongs under [learn]")
        require_known("table", name, TABLES)
    if "model" not in tables:
        raise ValueError("the table [model] is missing")
    with inside("[learn]"):
        shared = as_table(tables.get("learn", {}))
        for key in shared:
            if key in _STAGE_KEYS and key not in _LEARN_KEYS:
                raise ValueError(f"{key} belongs under [[stage]]")
        require_keys(shared, _LEARN_KEYS)
        seed = whole_number("seed", shared.pop("seed", 0), minimum=0)
        if (every := shared.pop("checkpoint_every", None)) is not None:
            non_negative("checkpoint_every", every)
        _stage_arguments(shared, {})
    arguments: list[dict[str, Any]] = []
    for number, own in enumerate(stage_tables(tables), 1):
        with inside(f"[[stage]] {number}"):
            require_keys(own, [*_STAGE_KEYS, *_OPTIMIZER_KEYS])
            arguments.append(_stage_arguments(shared, own))
    with inside("[model]"):
        starts = starting_models(as_table(tables["model"]), folder, seed)
    specs, sets = data_specs(tables, folder), {}
    for name, spec in specs.items():
        with inside(f"[{name}]"):
            sets[name] = spec.build()
    stages = []
    for number, each in enumerate(arguments, 1):
        own = {name: sets.get(f"stage.{number}.{name}") for name in ("data", "validation")}
        stages.append(Stage(**{**each, **own}))
    defaults = {
        **_DEFAULTS,
        "data": sets["data"],
        "validation": sets.get("validation", sets["data"]),
    }
    plans = make_plans(stages, defaults, starts, sets["test"].tasks if "test" in sets else ())
    return Setup(starts, stages, plans[-1], specs, sets, seed, every)
