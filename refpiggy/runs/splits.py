"""A config's data tables: what they take from [data], and how their images are kept apart."""

import dataclasses
from pathlib import Path

from .datasets import BENCHMARKS, OPTIONS, SPLITS, DataSpec
from .tables import Table, as_table, inside, stage_tables

_ORIGIN_KEYS = ("source", "folder", "corrupted", "masks")


def _inherited(own: Table, base: Table) -> Table:
    """A table says only where it differs from [data]. Keys that no longer fit are left behind."""
    left = {"split"}
    if "source" in own or own.get("folder", base.get("folder")) != base.get("folder"):
        left.update(_ORIGIN_KEYS)
        if "corrupted" in base and not own.keys() & {"source", "corrupted", "corruption"}:
            raise ValueError("[data] holds pairs, so this folder needs corrupted or a corruption")
    source = own.get("source", None if "source" in left else base.get("source"))
    if str(source) in BENCHMARKS:
        left.add("corruption")
        kind = source
    else:
        kind = own.get("corruption", base.get("corruption", "noise"))
    left.update(key for each in OPTIONS.values() for key in each)
    left.difference_update(OPTIONS.get(str(kind), ()))
    return {**{key: value for key, value in base.items() if key not in left}, **own}


def _origin(spec: DataSpec) -> tuple[object, str, object]:
    """Where the images come from, the key that tells its sets apart, and that key's value."""
    key = "split" if spec.folder or spec.source == "photographs" else "seed"
    return spec.folder.resolve() if spec.folder else spec.source, key, getattr(spec, key)


def _kept_apart(spec: DataSpec, specs: list[DataSpec]) -> DataSpec:
    """Tables that share a folder get different pictures of it."""
    sharing = {each.split for each in specs if _origin(each)[0] == _origin(spec)[0]}
    return dataclasses.replace(
        spec,
        held_out=tuple(split for split in SPLITS if split in sharing)[1:],
        without=tuple(each.folder for each in specs if each.folder and each.split != spec.split),
    )


def data_specs(tables: Table, folder: Path) -> dict[str, DataSpec]:
    """By table: "data", and "validation", "test", "stage.1.data" and so on where given."""
    if "data" not in tables:
        raise ValueError("the table [data] is missing")
    with inside("[data]"):
        base = as_table(tables["data"])
        specs = {"data": DataSpec.from_table(base, folder)}
    others = {
        name: (tables[name], {"split": name, "seed": specs["data"].seed + offset})
        for offset, name in enumerate(SPLITS[1:], 1)
        if name in tables
    }
    for number, stage in enumerate(stage_tables(tables), 1):
        if "data" in stage:
            others[f"stage.{number}.data"] = stage["data"], {"split": specs["data"].split}
        if "validation" in stage:
            with inside(f"[stage.{number}.validation]"):
                own = {**as_table(tables.get("validation", {})), **as_table(stage["validation"])}
            held_out = {"split": "validation", "seed": specs["data"].seed + 1}
            others[f"stage.{number}.validation"] = own, held_out
    for name, (own, defaults) in others.items():
        with inside(f"[{name}]"):
            table = _inherited({**defaults, **as_table(own)}, base)
            specs[name] = DataSpec.from_table(table, folder)
    for name, spec in specs.items():
        if name != "test" and "test" in specs and _origin(spec) == _origin(specs["test"]):
            raise ValueError(f"[test] has the {_origin(spec)[1]} of [{name}], and so its images")
    every = list(specs.values())
    return {name: _kept_apart(spec, every) if spec.folder else spec for name, spec in specs.items()}
