"""A small version of the lecture's experiment: learn filters that inpaint straight edges."""

from collections.abc import Mapping

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from . import plots
from ._arguments import Array
from .data import Dataset, edges
from .learning import BlockAdam, Stage, learn
from .models import Model
from .models.tv import TV
from .solving import solve
from .storage import PathLike, atomic_write
from .threads import map_samples

SIZE, TEST_COUNT = 24, 16
_TOL = 1e-3  # of interior-point solves, whose residual ends near its square


def learn_filters(seed: int, progress: bool | None = None) -> Model:
    """Short runs from several random starts, and a longer one from the best."""
    return learn(
        [TV.random(4, weight=1.0, seed=1000 * seed + k) for k in range(4)],
        *edges(16, SIZE, seed=3 * seed),
        validation=edges(8, SIZE, seed=3 * seed + 1),
        parameters=["xi", "eta"],
        symmetry="quarter-turn",
        validation_method="exact",
        tol=_TOL,
        stages=[
            Stage(
                steps=80,
                optimizer=BlockAdam(0.03, momentum=0.5),
                inner_iterations=120,
                data=edges(10, 20, seed=3 * seed),
                validate_every=80,
                keep=1,
            ),
            Stage(
                steps=150,
                optimizer=BlockAdam(0.015, momentum=0.5),
                inner_iterations=200,
                validate_every=150,
            ),
        ],
        seed=seed,
        progress=progress,
    ).model


def unseen_edges(seed: int) -> Dataset:
    return edges(TEST_COUNT, SIZE, seed=3 * seed + 2)


def contenders(learned: Model) -> dict[str, Model]:
    return {
        "forward differences": TV.forward(),
        "Raviart-Thomas": TV.raviart_thomas(),
        "Condat": TV.condat(),
        "learned": learned,
    }


def inpaint(model: Model, dataset: Dataset) -> list[Array]:
    """Converged solutions. Where they are not unique, this solver picks no lucky one."""
    return map_samples(
        lambda task, threads: solve(model, task, method="exact", tol=_TOL, threads=threads).image,
        dataset.tasks,
        None,
    )


def _pixels(figure: Figure, width: int) -> Array:
    figure.set_dpi(width / figure.get_figwidth())
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, : width - 1]


def save_figure(
    path: PathLike, learned: Model, dataset: Dataset, images: Mapping[str, list[Array]]
) -> None:
    """The filters, above every model's result on the test edge with the median learned error."""
    errors = np.mean((np.array(images["learned"]) - dataset.targets) ** 2, axis=(1, 2))
    k = int(np.argsort(errors)[len(errors) // 2])
    results = {name: each[k] for name, each in images.items()}
    figures = (
        plots.filters(learned),
        plots.comparison(dataset.tasks[k], dataset.targets[k], results),
    )
    with atomic_write(path) as file:
        imsave(file, np.vstack([_pixels(figure, 1300) for figure in figures]), format="png")
