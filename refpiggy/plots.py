"""Figures of models, learning runs and restored images.

Each function returns a matplotlib `Figure`. None uses pyplot, so no screen is needed.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from ._arguments import Array
from .images import as_image, channels_first
from .learning import Learned
from .models import Model
from .scores import psnr_of
from .solving import require_model, require_task
from .tasks import Inpainting, Task

__all__ = ["comparison", "filters", "losses"]

_TILES_A_ROW = 8
_TILE_INCHES, _PANEL_INCHES = 1.15, 2.3
_LARGEST_LABELLED_SIDE = 3
_SIGNED = "RdBu_r"
_GREY = colormaps["gray"].with_extremes(bad="#7fa8d9")


def _show(axes: Axes, values: Array, **options: Any) -> Any:
    axes.set(xticks=[], yticks=[])
    return axes.imshow(values, **options)


def _symmetric(largest: float) -> Normalize:
    return Normalize(-(largest or 1.0), largest or 1.0)


def _tile_rows(values: Array) -> int:
    return math.ceil(math.prod(values.shape[:-2]) / _TILES_A_ROW)


def _draw_tiles(panel: SubFigure, values: Array, columns: int) -> None:
    largest = float(np.abs(values).max())
    grid = panel.subplots(_tile_rows(values), columns, squeeze=False)
    for axes, index in zip(grid.flat, np.ndindex(values.shape[:-2]), strict=False):
        taps = values[index]
        drawn = _show(axes, taps, cmap=_SIGNED, norm=_symmetric(largest), interpolation="nearest")
        axes.set_title(", ".join(map(str, index)), size=8, pad=2)
        if max(taps.shape) <= _LARGEST_LABELLED_SIDE:
            for (row, column), tap in np.ndenumerate(taps):
                colour = "white" if abs(tap) > 0.6 * largest else "black"
                label = f"{tap:z.2f}" if largest >= 0.1 else f"{tap:z.3f}"
                axes.text(column, row, label, size=6, c=colour, ha="center", va="center")
    for axes in grid.flat[math.prod(values.shape[:-2]) :]:
        axes.set_axis_off()
    panel.colorbar(drawn, ax=grid, aspect=10 * len(grid), pad=0.02).ax.tick_params(labelsize=7)


def _draw_bars(panel: SubFigure, values: Array) -> None:
    axes = panel.subplots()
    axes.bar(range(len(values)), values)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(labelsize=7)


def filters(model: Model) -> Figure:
    """Every parameter of a model: filters as tiles, vectors as bars, numbers in the title."""
    parameters = require_model(model).parameters
    arrays = {name: values for name, values in parameters.items() if values.ndim}
    numbers = [f"{name} = {value:.4g}" for name, value in parameters.items() if not value.ndim]
    counts = [math.prod(values.shape[:-2]) if values.ndim > 1 else 5 for values in arrays.values()]
    columns = min(max(counts, default=1), _TILES_A_ROW)
    heights = [0.3 + _TILE_INCHES * _tile_rows(values) for values in arrays.values()]
    size = max(1 + _TILE_INCHES * columns, 4), 0.4 + sum(heights)
    figure = Figure(size, layout="constrained")
    figure.suptitle(", ".join([type(model).__name__, *numbers]), size=10)
    if arrays:
        panels = figure.subfigures(len(arrays), squeeze=False, height_ratios=heights)
        for panel, (name, values) in zip(panels.flat, arrays.items(), strict=True):
            panel.supylabel(name, size=10)
            _draw_bars(panel, values) if values.ndim == 1 else _draw_tiles(panel, values, columns)
    return figure


def losses(runs: Learned | Mapping[str, Learned]) -> Figure:
    """Training and validation losses of one run, or of several by name. A star marks the best."""
    named = runs if isinstance(runs, Mapping) else {"": runs}
    if not named or not all(isinstance(run, Learned) for run in named.values()):
        raise TypeError("runs must be a result of refpiggy.learn, or a dict of them by name")
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    lines, labels, values = [], [], []
    for number, (name, run) in enumerate(named.items()):
        colour, validation = f"C{number}", dict(sorted(run.validation_losses.items()))
        # The training loss of step k belongs to the model before that step.
        lines += axes.plot(run.training_losses, c=colour, alpha=0.5, linewidth=1)
        lines += axes.plot(list(validation), list(validation.values()), "o--", c=colour, ms=4)
        axes.plot(run.step, run.loss, "*", c=colour, ms=13, markeredgecolor="black")
        labels += [f"{name} training (warm-started)", f"{name} validation (converged)"]
        values += [*run.training_losses, *validation.values()]
    finite = [value for value in values if math.isfinite(value)]
    if finite and 0 < 10 * min(finite) < max(finite):
        axes.set_yscale("log")
    axes.set(xlabel="step", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, [label.strip() for label in labels], fontsize=8).get_texts():
        text.set_parse_math(False)
    return figure


def _observed(task: Task) -> Array | None:
    """What the task sees, with NaN where it sees nothing; None if that is not an image."""
    if isinstance(task, Inpainting):
        stack = channels_first(task.image, task.channel_axis)
        known = channels_first(task.known, task.channel_axis if task.known.ndim == 3 else None)
        return task.to_image(np.where(known, stack, np.nan))
    return getattr(task, "image", None)


def _draw_image(axes: Axes, stack: Array, scale: Normalize, title: str) -> None:
    if len(stack) == 3:
        colours = np.moveaxis(np.clip(scale(stack).data, 0, 1), 0, 2)
        _show(axes, np.where(np.isnan(colours), _GREY.get_bad()[:3], colours))
    else:
        _show(axes, stack.mean(axis=0), cmap=_GREY, norm=scale)
    axes.set_title(title, size=9, parse_math=False)


def comparison(task: Task, target: Any, restored: Any) -> Figure:
    """The target, the observed image and restorations, each above its error map.

    `restored` is one image or a dict of images by label. The error maps share one scale, set by
    the restorations. Unknown pixels are blue, and errors of colour images are averaged.
    """
    axis = require_task("task", task).channel_axis

    def checked(name: str, image: Any) -> Array:
        array = as_image(name, image, axis)
        if array.shape != task.shape:
            raise ValueError(f"{name} has shape {array.shape}, but the task has {task.shape}")
        return channels_first(array, axis)

    named = restored if isinstance(restored, Mapping) else {"restored": restored}
    if not named:
        raise ValueError("restored holds no image")
    truth = checked("target", target)
    shown = [(str(label), checked(str(label), image)) for label, image in named.items()]
    errors = _symmetric(max(np.abs((stack - truth).mean(axis=0)).max() for _, stack in shown))
    if (observed := _observed(task)) is not None:
        shown.insert(0, ("observed", channels_first(observed, axis)))
    intensities = Normalize(min(truth.min(), 0), max(truth.max(), 1))

    height = _PANEL_INCHES * float(np.clip(task.grid[0] / task.grid[1], 0.3, 2))
    figure = Figure((_PANEL_INCHES * (1 + len(shown)), 2 * height + 0.3), layout="constrained")
    above, below = figure.subplots(2, 1 + len(shown))
    _draw_image(above[0], truth, intensities, "target")
    for top, bottom, (label, stack) in zip(above[1:], below[1:], shown, strict=True):
        mse = float(np.mean((stack - truth) ** 2))
        title = label if math.isnan(mse) else f"{label}, {psnr_of(mse):.2f} dB"
        _draw_image(top, stack, intensities, title)
        drawn = _show(bottom, (stack - truth).mean(axis=0), cmap=_SIGNED, norm=errors)
    below[0].set_axis_off()
    scale = below[0].inset_axes((0.8, 0.05, 0.07, 0.9))
    figure.colorbar(drawn, cax=scale, label="image − target", location="left")
    scale.tick_params(labelsize=7)
    return figure
