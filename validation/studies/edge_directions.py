"""The error at a straight edge, inpainted or denoised, against the direction of its normal."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

import refpiggy as rp

from ..discretizations import framed_edge, legend_beside, line_style, total_variations
from ..findings import Finding, at_least, at_most, output_path

DENOISING_WEIGHT = 0.3
WORSE_THAN_CONDAT = ("forward differences", "Raviart–Thomas", "uniform graph", "graph-8x8")


def inpainting_error(model: rp.Model, size: int, degrees: float) -> float:
    task, edge = framed_edge(size, degrees)
    # Among equally good images, the exact method picks a central one. Shannon's K is dense.
    method = "primal-dual" if isinstance(model, rp.ShannonTV) else "exact"
    image = rp.solve(model, task, method=method).image
    return float(np.mean((image - edge) ** 2))


def denoising_error(model: rp.Model, size: int, degrees: float) -> float:
    """How a clean edge is deformed in the middle of the image, apart from its loss of contrast."""
    edge, middle = framed_edge(size, degrees)[1], (slice(size // 4, -size // 4),) * 2
    image = rp.solve(model.scaled(DENOISING_WEIGHT), rp.Denoising(edge)).image
    truth, found = edge[middle].ravel(), image[middle].ravel()
    return float(np.mean((found - np.polyval(np.polyfit(truth, found, 1), truth)) ** 2))


def run(quick: bool) -> Iterator[Finding]:
    size, count = (12, 4) if quick else (32, 24)
    angles = (np.arange(count) + 0.5) * 180 / count
    models = total_variations()
    if quick:
        models = {name: models[name] for name in ("Condat", *WORSE_THAN_CONDAT)}
    else:
        models |= {"standard TGV": rp.TGV.standard(1, 2), "Condat TGV": rp.TGV.condat(1, 2)}
    errors, deformations = (
        {name: np.array([error(model, size, a) for a in angles]) for name, model in models.items()}
        for error in (inpainting_error, denoising_error)
    )

    figure = Figure((9, 8), layout="constrained")
    figure.suptitle(f"An edge on {size}×{size} pixels; the legends give means", size=10)
    panels = {"inpainting": errors, "denoising": deformations}
    for axes, (title, table) in zip(figure.subplots(2), panels.items(), strict=True):
        for name, values in table.items():
            label = f"{name}: {1e5 * values.mean():.0f}"
            axes.semilogy(angles, 1e5 * values, label=label, **line_style(name, models[name]))
        axes.set(ylabel=f"10⁵ × MSE of {title}", xticks=range(0, 181, 45))
        legend_beside(axes)
    figure.supxlabel("angle of the normal (degrees)", size=10)
    figure.savefig(output_path("edge-directions.png"))

    forward, condat = errors["forward differences"], errors["Condat"]
    yield at_least(
        "forward differences' inpainting error between 90° and 180°, over that between 0° and 90°",
        forward[count // 2 :].mean() / forward[: count // 2].mean(),
        2,
    )
    yield at_most(
        "Condat's inpainting error changes under a mirror image by the share",
        np.abs(condat - condat[::-1]).sum() / condat.sum(),
        0.05,
    )
    for name in WORSE_THAN_CONDAT:
        yield at_least(
            f"mean inpainting error of {name} over Condat's", errors[name].mean() / condat.mean(), 5
        )
    yield at_least(
        "mean denoising error of forward differences over Condat's",
        deformations["forward differences"].mean() / deformations["Condat"].mean(),
        2,
    )
