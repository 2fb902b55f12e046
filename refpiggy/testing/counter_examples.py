"""Making counter-examples short and readable.

Dense random arrays reach every entry of a subject in one example, but Hypothesis can shrink only
their shape and seed. Their entries are simplified here.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arguments import Array
from ..models import Model
from ..tasks import Task

Case = dict[str, Any]
_MOST_LISTED = 6


def simplified(case: Case, breaks: Callable[[Case], bool], effort: int) -> Case:
    """The case with entries set to zero or rounded while it `breaks`, in `effort` tries a part."""
    case = dict(case)
    for name, value in case.items():
        if isinstance(value, np.ndarray):
            case[name] = array = value.copy()
            for _, simpler in zip(range(effort), _simpler_arrays(array), strict=False):
                if breaks({**case, name: simpler}):
                    array[...] = simpler
    return case


def _simpler_arrays(array: Array) -> Iterator[Array]:
    """Candidates that follow `array`, which the caller updates in between."""
    length = array.size
    while True:
        for start in np.unique(np.flatnonzero(array) // max(length, 1)) * length:
            candidate = array.copy()
            candidate.flat[start : start + length] = 0
            yield candidate
        if length <= 1:
            break
        length = (length + 1) // 2
        if np.count_nonzero(array) > 8 * length:
            yield from _rounded(array)  # the effort may not last until single entries
    yield from _rounded(array)


def _rounded(array: Array) -> Iterator[Array]:
    for candidate in (np.abs(np.sign(array)), np.sign(array), *map(array.round, range(4))):
        if np.array_equal(candidate, array):
            return
        yield candidate + 0.0  # no negative zeros
        if np.array_equal(candidate, array):
            return


def shown(name: str, value: Any) -> str:
    if isinstance(value, Model | Task):  # their own repr leaves arrays out
        fields = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        lines = [shown(f"{name}.{key}", part) for key, part in fields if part is not None]
        return "\n".join([f"{name} = {type(value).__name__}", *lines])
    if not isinstance(value, np.ndarray):
        return f"{name} = {value!r}"
    positions = np.argwhere(value)
    if value.size > 2 * _MOST_LISTED and len(positions) <= _MOST_LISTED:
        entries = [f"{name}{at.tolist()} = {value[tuple(at)]:.9g}" for at in positions]
        return "; ".join([f"{name} = zeros({value.shape})", *entries])
    prefix = f"{name} = "
    numbers: Any = {"float": "{:.9g}".format}
    return prefix + np.array2string(value, separator=", ", prefix=prefix, formatter=numbers)
