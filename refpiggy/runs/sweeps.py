"""The runs that a config's [sweep] table stands for."""

import copy
import itertools
import math
import re
from typing import NamedTuple

from .config import TABLES
from .tables import Table, as_table, flattened, inside, require_known

_MOST_RUNS = 10_000
_LONGEST_NAME = 80


class Variant(NamedTuple):
    """One run: the name of its subfolder, its swept values, and its tables with those filled in."""

    name: str
    values: Table
    tables: Table


def _assign(tables: Table, key: str, value: object) -> None:
    *path, last = key.split(".") if "." in key else ("learn", key)
    require_known("table", path[0], [name for name in TABLES if name != "sweep"])
    table = tables
    if path[0] == "stage":
        stages = tables.get("stage")
        numbered = {str(k): v for k, v in enumerate(stages, 1)} if isinstance(stages, list) else {}
        if len(path) < 2 or path[1] not in numbered:
            raise ValueError(f'{key} names no [[stage]]; the first is as in "stage.1.steps"')
        table, path = numbered[path[1]], path[2:]
    for name in path:
        as_table(table.setdefault(name, {}))
        table = table[name]
    table[last] = value


def variants(tables: Table) -> list[Variant]:
    """Every combination of the swept values. Without a sweep there is one run, with no name."""
    base = {name: table for name, table in tables.items() if name != "sweep"}
    with inside("[sweep]"):
        axes = flattened(tables["sweep"]) if as_table(tables.get("sweep", {})) else {}
        for key, values in axes.items():
            if not isinstance(values, list) or not values:
                raise ValueError(f"{key} must be a list of values such as [1, 2], got {values!r}")
        if (count := math.prod(map(len, axes.values()))) > _MOST_RUNS:
            raise ValueError(f"it makes {count:,} runs, but the limit is {_MOST_RUNS:,}")
        found = []
        for number, combination in enumerate(itertools.product(*axes.values()), 1):
            values, own = dict(zip(axes, combination, strict=True)), copy.deepcopy(base)
            for key, value in values.items():
                _assign(own, key, value)
            words = "_".join(f"{key.split('.')[-1]}={value}" for key, value in values.items())
            words = re.sub(r"[^A-Za-z0-9_.=+-]+", "-", words)[:_LONGEST_NAME].rstrip(".-")
            name = f"{number:0{len(str(count))}}_{words}" if axes else ""
            found.append(Variant(name, values, own))
    return found
