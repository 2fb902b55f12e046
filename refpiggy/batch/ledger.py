"""A record of each result in an output folder: what it was made from, and what was written."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..imagefiles.finding import RECORDS
from ..runs.folders import remove_partial_files
from ..storage import atomic_write, require_format

_KIND, _VERSION = "restore record", 1


class Record(NamedTuple):
    """`input`, `settings`, `output` and `replaced` are digests. `replaced` is of the result
    before, which is still there if a run ended between writing the record and the result."""

    source: str
    input: str
    settings: str
    output: str
    replaced: str | None
    choices: list[Any]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Ledger:
    """Results go by their `name`, a path relative to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / RECORDS).mkdir(exist_ok=True)

    def _path(self, name: Path) -> Path:
        return self.folder / RECORDS / f"{digest(os.fsencode(name.as_posix()))[:32]}.json"

    def record(self, name: Path) -> Record | None:
        """None if there is no usable record; a file of that name then counts as someone else's."""
        try:
            fields = json.loads(self._path(name).read_bytes())
            version = fields["format_version"]
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None
        if version != _VERSION:
            require_format(self._path(name), fields, _KIND, _VERSION)
        return Record(*map(fields.get, Record._fields))

    def holds_another(self, name: Path, source: Path) -> bool:
        """Whether the name is taken by the result of another input. A moved input is no other."""
        record = self.record(name)
        return (
            record is not None
            and (self.folder / name).exists()
            and record.source != str(source)
            and record.input != file_digest(source)
        )

    def write(self, name: Path, record: Record, content: bytes) -> None:
        """The record goes first, so that no result ever lies there without one."""
        fields = {"format": f"refpiggy {_KIND}", "format_version": _VERSION, **record._asdict()}
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._path(name)) as file:
            file.write(json.dumps(fields).encode())
        with atomic_write(self.folder / name) as file:
            file.write(content)

    def tidy(self, names: list[Path]) -> None:
        """Clear away what a killed run left half written beside these results."""
        for folder in {Path(RECORDS), *(name.parent for name in names)}:
            remove_partial_files(self.folder / folder)
