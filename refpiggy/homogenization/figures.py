"""Pictures of surface tensions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..models.graph_tv import GraphTV
from .cell import directions
from .polygons import anisotropy, unit_ball, wulff_shape

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(models: GraphTV | Mapping[str, GraphTV]) -> "Figure":
    """Unit balls above Wulff shapes, each against a circle, for one model or several by name.

    As in images, the first axis points down.
    """
    from matplotlib.figure import Figure  # slow to import

    named = models if isinstance(models, Mapping) else {"": models}
    if not named:
        raise ValueError("models is empty")
    figure = Figure((0.4 + 2.4 * len(named), 5.2), layout="constrained")
    grid = figure.subplots(2, len(named), squeeze=False)
    for column, (name, model) in zip(grid.T, named.items(), strict=True):
        title = f"{name}\nmax φ / min φ = {anisotropy(model):.4f}".strip()
        column[0].set_title(title, size=9, parse_math=False)
        for axes, corners in zip(column, (unit_ball(model), wulff_shape(model)), strict=True):
            circle = directions(200) * np.hypot(*corners.T).max()
            axes.fill(*circle.T, fill=False, edgecolor="grey", linewidth=0.7)
            axes.fill(*corners.T[::-1], facecolor="#d5e5f3", edgecolor="C0")
            axes.plot(*corners.T[::-1], ".", markersize=4)
            axes.set_aspect("equal")
            axes.invert_yaxis()
            axes.tick_params(labelsize=7)
    grid[0, 0].set_ylabel("unit ball of φ")
    grid[1, 0].set_ylabel("Wulff shape")
    return figure
