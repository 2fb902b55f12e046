"""Versioned .npz archives, written atomically and never unpickled; and models stored in them."""

import contextlib
import difflib
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .memory import require_memory
from .models import MODELS, Model

PathLike = str | os.PathLike[str]
MODEL_FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that appears at `path` whole or not at all."""
    final = Path(os.path.realpath(path))
    if not final.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {final.parent} does not exist")
    partial = final.with_name(f".refpiggy-{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, final)
    finally:
        partial.unlink(missing_ok=True)


def read_npz(path: PathLike) -> dict[str, Any]:
    """Every array of an .npz file."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                assert archive.zip is not None
                require_memory(sum(each.file_size for each in archive.zip.infolist()), f"{path}")
                return {name: archive[name] for name in archive.files}
        except MemoryError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise ValueError(f"{path} is not a readable .npz file: {error}") from None


def write_archive(path: PathLike, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(
            file, allow_pickle=False, format=f"refpiggy {kind}", format_version=version, **arrays
        )


def read_archive(path: PathLike, kind: str, newest_version: int) -> dict[str, Any]:
    arrays = read_npz(path)
    require_format(path, arrays, kind, newest_version)
    return arrays


def require_format(path: PathLike, arrays: Mapping[str, Any], kind: str, newest: int) -> None:
    found, version = str(arrays.get("format", "")), np.asarray(arrays.get("format_version", 0))
    if found != f"refpiggy {kind}" or version.size != 1 or version.dtype.kind not in "iuf":
        raise ValueError(f"{path} is not a refpiggy {kind}" + (f", but a {found}" if found else ""))
    if not 1 <= version.item() <= newest:
        raise ValueError(
            f"{path} has {kind} format version {version.item():g}, but this refpiggy reads "
            f"versions up to {newest}; upgrade refpiggy"
        )


def model_arrays(model: Model) -> dict[str, Any]:
    settings = json.dumps(model.settings, default=lambda value: value.item())
    return {"model": type(model).__name__, "settings": settings, **model.parameters}


def model_from_arrays(arrays: Mapping[str, Any], source: PathLike) -> Model:
    name = str(arrays.get("model"))
    if name not in MODELS:
        raise ValueError(f"{source} holds a model of class {name}; import that class first")
    try:
        parameters = {key: arrays[key] for key in MODELS[name].PARAMETERS}
        return MODELS[name](**parameters, **json.loads(str(arrays["settings"])))
    except KeyError as error:
        raise ValueError(f"{source} lacks the entry {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source} holds an invalid {name}: {error}") from None


def save_model(model: Model, path: PathLike, notes: Mapping[str, Any] | None) -> None:
    arrays = {**model_arrays(model), "notes": json.dumps(dict(notes or {}))}
    write_archive(path, "model", MODEL_FORMAT, arrays)


def shipped_models() -> list[str]:
    """The names that `load` knows."""
    return sorted(path.stem for path in SHIPPED.glob("*.npz"))


def _locate(source: PathLike) -> Path:
    if isinstance(source, str) and source in shipped_models() and not os.path.isfile(source):
        return SHIPPED / f"{source}.npz"
    if not os.path.isfile(source):
        near = difflib.get_close_matches(os.fspath(source), shipped_models(), n=1)
        hint = f"; did you mean {near[0]!r}?" if near else ""
        raise FileNotFoundError(f"{source} is neither a file nor a shipped model{hint}")
    return Path(source)


def load(source: PathLike) -> Model:
    """The model in a file that `Model.save` wrote, or a shipped model by name."""
    return model_from_arrays(read_archive(_locate(source), "model", MODEL_FORMAT), source)


def load_notes(source: PathLike) -> dict[str, Any]:
    """The notes saved with a model, such as its training data and test score."""
    return json.loads(str(read_archive(_locate(source), "model", MODEL_FORMAT).get("notes", "{}")))
