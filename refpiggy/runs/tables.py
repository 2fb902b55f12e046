"""Tables of a TOML config: reading them, and naming what is wrong in them."""

import contextlib
import difflib
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..storage import PathLike

Table = dict[str, Any]
_BACKSLASHES = "Write paths with / or in 'single quotes': between \"double\" ones, \\ is an escape."


def read_toml(path: PathLike) -> tuple[str, Table]:
    """The text and its tables."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it with the encoding UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it with the encoding UTF-8")
    try:
        return text, tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = f" {_BACKSLASHES}" if "\\" in text else ""
        if set(text) & set("“”„‘’\N{NO-BREAK SPACE}"):
            advice += " Curly quotes and no-break spaces must be plain ones."
        raise ValueError(f"{path} is not valid TOML: {error}.{advice}") from None


@contextlib.contextmanager
def inside(place: str) -> Iterator[None]:
    """Errors in the input get the place where they arose."""
    try:
        yield
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise ValueError(f"{place}: {error}") from None


def require_known(kind: str, name: Any, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        by_lower_case = {each.lower(): each for each in known}
        near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.3)
        hint = f"; did you mean {by_lower_case[near[0]]!r}?" if near else "."
        raise ValueError(f"unknown {kind} {name!r}{hint} The choices are {', '.join(known)}.")


def require_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        require_known("key", key, known)


def as_table(value: Any) -> Table:
    if not isinstance(value, dict):
        raise TypeError(f"a table of keys and values is needed, got {value!r}")
    return dict(value)


def stage_tables(tables: Table) -> list[Table]:
    stages = tables.get("stage", [{}])
    if not isinstance(stages, list) or not all(isinstance(each, dict) for each in stages):
        raise ValueError("write each stage under [[stage]], with double brackets")
    return stages


def located(name: str, value: Any, folder: Path) -> Path:
    """A path in a config, which counts from the config's `folder`, on any system."""
    if not isinstance(value, str) or not value:
        raise TypeError(f"{name} must be a path in quotes, got {value!r}")
    if any(character < " " for character in value):
        raise ValueError(f"{name} is {value!r}. {_BACKSLASHES}")
    return folder / Path(value.replace("\\", "/")).expanduser()


def flattened(value: Any, prefix: str = "") -> Table:
    """Values by dotted keys such as "model.count" and "stage.2.steps"."""
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict) or not value:
        return {prefix.rstrip("."): value}
    return {
        k: v for key, part in value.items() for k, v in flattened(part, f"{prefix}{key}.").items()
    }
