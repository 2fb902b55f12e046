"""Digests of models, data and settings, by which a resumed run knows that nothing has changed."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ..operators import Operator


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, np.generic):
        yield from _pieces(value.item())
    elif isinstance(value, Operator):
        matrix = value.tocsr()
        yield from _pieces([matrix.data, matrix.indices, matrix.indptr])
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        yield from _pieces([type(value).__name__, fields])
    elif isinstance(value, Mapping | Set):
        yield from _pieces(sorted(value.items() if isinstance(value, Mapping) else value))
    elif isinstance(value, Sequence) and not isinstance(value, str):
        yield f"[{len(value)}]".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, str | int | float | None):
        yield f"{value!r},".encode()
    else:  # other objects print their address, which differs from process to process
        yield type(value).__name__.encode()


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()


def changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ."""
    return [key for key in {**now, **before} if before.get(key) != now.get(key)]
