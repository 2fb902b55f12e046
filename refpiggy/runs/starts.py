"""The starting models that a config's [model] table describes."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .._arguments import whole_number
from ..catalog import model_names, named_model
from ..models import MODELS, Model
from .tables import Table, located, require_keys, require_known

_OWN_KEYS = ("name", "class", "starts", "scale")
_MOST_STARTS = 10_000


def _fields(model: Model | type[Model]) -> list[str]:
    return [field.name for field in dataclasses.fields(model)]


def _makers() -> dict[str, tuple[type[Model], Callable[..., Model]]]:
    """ "TV.condat" is a constructor; "TV" alone is the random one, if the class has it."""
    makers: dict[str, Any] = {}
    for name, kind in MODELS.items():
        makers[name] = kind, getattr(kind, "random", kind)
        for attribute, maker in inspect.getmembers(kind, inspect.ismethod):
            if not attribute.startswith("_") and attribute != "example":
                makers[f"{name}.{attribute}"] = kind, maker
    return makers


def _of_class(table: Table, count: int, seed: int) -> list[Model]:
    require_known("class", table["class"], makers := _makers())
    kind, maker = makers[table["class"]]
    parameters = inspect.signature(maker).parameters
    arguments = [k for k, p in parameters.items() if k != "seed" and p.kind is not p.VAR_KEYWORD]
    require_keys(table, dict.fromkeys([*_OWN_KEYS, *arguments, *_fields(kind)]))
    given = {key: table[key] for key in table if key in arguments}
    later = {key: table[key] for key in table if key not in (*arguments, *_OWN_KEYS)}
    if "seed" not in parameters:
        return [maker(**given).replace(**later)]
    seeds = np.random.SeedSequence(seed).generate_state(count)
    return [maker(**given, seed=int(each)).replace(**later) for each in seeds]


def _named(table: Table, name: Any, folder: Path) -> Model:
    path = located("name", name, folder)
    is_file = name not in model_names() and (path.exists() or bool(path.suffix))
    model = named_model(path if is_file else name)
    require_keys(table, [*_OWN_KEYS, *_fields(model)])
    return model.replace(**{key: table[key] for key in table if key not in _OWN_KEYS})


def starting_models(table: Table, folder: Path, seed: int) -> list[Model]:
    if ("name" in table) == ("class" in table):
        if "name" not in table:
            require_keys(table, _OWN_KEYS)
        raise ValueError('give either a name, such as "condat", or a class, such as "TV"')
    if (count := whole_number("starts", table.get("starts", 1))) > _MOST_STARTS:
        raise ValueError(f"starts must be at most {_MOST_STARTS:,}, got {count:,}")
    if "class" in table:
        models = _of_class(table, count, seed)
    else:
        names = table["name"] if isinstance(table["name"], list) else [table["name"]]
        models = [_named(table, name, folder) for name in names]
    if not models:
        raise ValueError("name is an empty list")
    if count not in (1, len(models)):
        raise ValueError('starts counts random models, so it needs a class such as "TV"')
    return [model.scaled(table["scale"]) for model in models] if "scale" in table else models
