"""Where on the grid the entries of a vector lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import Indices, Shape

_SIDES = ("top", "bottom", "left", "right")
_LEAST_BORDER = 2  # second differences, and a 3×3 filter after a difference, reach this far


@dataclass(frozen=True, eq=False)
class Planes:
    """`table` has a row (block, offset, rows, columns) for each plane; `grid` is the image's."""

    table: Indices
    grid: Shape

    @property
    def size(self) -> int:
        return int((self.table[:, 2] * self.table[:, 3]).sum())

    def column_major(self) -> Indices:
        """For each entry, its place in a vector whose planes are in column-major order."""
        return np.concatenate(
            [start + np.arange(m * n).reshape(n, m).T.ravel() for _, start, m, n in self.table]
        )

    def blocks(self) -> Indices:
        """Each entry's block."""
        return np.repeat(self.table[:, 0], self.table[:, 2] * self.table[:, 3])

    def locate(self, entries: Any) -> tuple[Indices, Indices, Indices]:
        """The plane, row and column of some entries."""
        plane = np.searchsorted(self.table[:, 1], entries, side="right") - 1
        return plane, *np.divmod(entries - self.table[plane, 1], self.table[plane, 3])

    def place(self, entry: int, one_based: bool) -> str:
        plane, row, column = (int(each) + one_based for each in self.locate(entry))
        return f"plane {plane}, row {row}, column {column} (counted from {int(one_based)})"

    def region(self, entries: Indices) -> tuple[str, str]:
        """The kind of a `Cause`, which says whether the entries lie at the border, and a text."""
        plane, row, column = self.locate(entries)
        shapes = self.table[:, 2:]
        # Filtered planes stick out past the image by the filter's radius.
        is_grid = shapes[:, 0] > 1
        overhang = np.where(is_grid, np.maximum(shapes - self.grid, 0).max(axis=1) // 2, 0)
        width = (max(_LEAST_BORDER, overhang.max() + 1) + overhang)[plane]
        rows, columns = shapes[plane].T
        depths = np.array([row, rows - 1 - row, column, columns - 1 - column])
        inside = np.count_nonzero(depths.min(axis=0) >= width)
        if inside:
            return "interior", (
                f"{inside} of them in the interior, so the stencil, a prox or a step size is "
                "wrong, not only the border"
            )
        if (np.minimum(rows, columns) <= 2 * width).any():
            return "entries", "in planes too small to tell their edges from their middle"
        # A corner entry lies on two sides, and proves neither wrong.
        near = depths < width
        alone = near[:, near.sum(axis=0) == 1]
        sides = [side for side, hit in zip(_SIDES, alone, strict=True) if hit.any()] or ["corners"]
        return "border", (
            f"all at the border ({', '.join(sides)}), so look at padding and boundary conditions"
        )
