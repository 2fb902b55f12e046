"""The part of a problem around some primal entries, with all other dual entries held at 0."""

import dataclasses
from typing import Any

import numpy as np

from ...functions import Box, Separable
from ..problem import SaddlePoint


def _with_whole_groups(functions: Separable, chosen: Any) -> Any:
    masks = []
    for function, part in zip(functions.functions, functions.slices, strict=True):
        size = function.group_size or 1
        masks.append(np.tile(chosen[part].reshape(size, -1).any(axis=0), size))
    return np.concatenate(masks)


def _on(functions: Separable, chosen: Any) -> Separable:
    parts = []
    for function, part in zip(functions.functions, functions.slices, strict=True):
        # A graph's box derives its bounds from the weights, so it has to become a plain one.
        kind = Box if isinstance(function, Box) else type(function)
        data = {field.name: getattr(function, field.name) for field in dataclasses.fields(kind)}
        cut = {
            name: values.ravel()[chosen[part]]
            for name, values in data.items()
            if isinstance(values, np.ndarray) and values.ndim
        }
        parts.append(kind(**{**data, **cut}))
    return Separable(parts, [int(chosen[part].sum()) for part in functions.slices])


def part_around(problem: SaddlePoint, near: Any) -> tuple[SaddlePoint, Any]:
    """The rows that touch the leading entries marked `near`, and all columns that those touch.

    Returns that problem, and its mask in (x, y).
    """
    K = problem.K.tocsr()
    rows = _with_whole_groups(problem.f_star, np.diff(K[:, np.flatnonzero(near)].indptr) > 0)
    K = K[rows]
    columns = _with_whole_groups(problem.g, np.bincount(K.indices, minlength=K.shape[1]) > 0)
    functions = _on(problem.g, columns), _on(problem.f_star, rows)
    start = problem.cold_start().x[columns]
    part = SaddlePoint(K[:, columns], *functions, start=start, scales=problem.scales)
    return part, np.concatenate([columns, rows])
