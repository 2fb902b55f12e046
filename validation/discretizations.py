"""The discretizations that the studies compare."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

import refpiggy as rp


def total_variations() -> dict[str, rp.Model]:
    """Every discretization of TV, handcrafted or shipped, at weight 1."""
    shipped = {name: rp.load(name) for name in rp.shipped_models()}
    return {
        "forward differences": rp.TV.forward(1),
        "Raviart–Thomas": rp.TV.raviart_thomas(1),
        "Condat": rp.TV.condat(1),
        "Shannon": rp.ShannonTV(weight=1),
        "uniform graph": rp.GraphTV.uniform(1),
        **{name: model for name, model in shipped.items() if isinstance(model, rp.GraphTV)},
        **{n: model.replace(weight=1) for n, model in shipped.items() if isinstance(model, rp.TV)},
    }


def framed_edge(size: int, degrees: float) -> tuple[rp.Task, np.ndarray]:
    """Inpainting from a frame of 2 pixels, and the edge, which passes 0.2 pixels off the centre."""
    edge = rp.data.half_plane(size, np.radians(degrees), 0.2)
    known = np.pad(np.zeros((size - 4, size - 4), dtype=bool), 2, constant_values=True)
    return rp.Inpainting(edge, known), edge


def line_style(name: str, model: rp.Model) -> dict[str, Any]:
    """Colours repeat after ten lines, so each family has its own dashes."""
    dashes = {rp.GraphTV: "--", rp.TGV: ":"}.get(type(model), "-." if "tv-" in name else "-")
    return {"linestyle": dashes, "marker": ".", "linewidth": 1.2}


def legend_beside(axes: Axes) -> None:
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), fontsize=8, frameon=False)
