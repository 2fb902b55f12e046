"""Models by the names that commands and configs use."""

import difflib
import os
from collections.abc import Callable
from typing import Any

import refpiggy as rp

from .models import Model
from .storage import PathLike, load, load_notes, shipped_models

# Photographs are not periodic, so shearlets reflect at the border.
HANDCRAFTED: dict[str, Callable[[], Model]] = {
    "tv": lambda: rp.TV.forward(),
    "raviart-thomas": lambda: rp.TV.raviart_thomas(),
    "condat": lambda: rp.TV.condat(),
    "tgv": lambda: rp.TGV.standard(),
    "tgv-condat": lambda: rp.TGV.condat(),
    "shearlet": lambda: rp.Shearlet(border="reflect"),
    "shannon": lambda: rp.ShannonTV(),
    "filters": lambda: rp.FilterBank.dct(),
}


def model_names() -> list[str]:
    return [*HANDCRAFTED, *shipped_models()]


def is_handcrafted(name_or_path: PathLike) -> bool:
    return isinstance(name_or_path, str) and name_or_path in HANDCRAFTED


def named_model(name_or_path: PathLike) -> Model:
    """A handcrafted or shipped model by name, or the model in a file."""
    if is_handcrafted(name_or_path):
        return HANDCRAFTED[str(name_or_path)]()
    if name_or_path not in shipped_models() and not os.path.isfile(name_or_path):
        near = difflib.get_close_matches(os.fspath(name_or_path).lower(), model_names(), n=1)
        raise ValueError(
            f"{name_or_path} is neither a file nor a model's name"
            + (f"; did you mean {near[0]!r}?" if near else ".")
            + f" The names are {', '.join(model_names())}."
        )
    model = load(name_or_path)
    return model.replace(border="reflect") if type(model).__name__ == "Shearlet" else model


def named_notes(name_or_path: PathLike) -> dict[str, Any]:
    """The notes of what `named_model` returns; handcrafted models have none."""
    return {} if is_handcrafted(name_or_path) else load_notes(name_or_path)
