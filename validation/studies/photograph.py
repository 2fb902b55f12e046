"""Each model denoises a 512×512 photograph in a process of its own, within 1 GB."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from matplotlib.image import imsave

import refpiggy as rp

from ..findings import Finding, at_least, at_most, output_path

MODELS = {
    "TV": rp.TV.condat(0.08),
    "TGV": rp.TGV.condat(),
    "Shearlet": rp.Shearlet(),
    "Shearlet, reflect": rp.Shearlet(border="reflect"),
    "FilterBank": rp.FilterBank.dct(),
}


def denoise(model: rp.Model, task: Any) -> tuple[Any, float]:
    """The image, and the peak resident memory of this process in GB."""
    import resource

    image = rp.solve(model, task).image
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return image, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def psnr(errors: Any) -> float:
    return float(-10 * np.log10(np.mean(errors**2)))


def run(quick: bool) -> Iterator[Finding]:
    if os.name != "posix":
        return
    clean = rp.data.photographs("test")[0][np.s_[50:98, 160:208] if quick else ...]
    task: Any = rp.data.noisy([clean]).tasks[0]
    frame = np.pad(np.zeros(np.subtract(clean.shape, 4), dtype=bool), 2, constant_values=True)
    # A fork server's children inherit no peak from this process.
    context, images = multiprocessing.get_context("forkserver"), {}
    with ProcessPoolExecutor(1, context, max_tasks_per_child=None if quick else 1) as pool:
        for name, model in MODELS.items():
            images[name], peak = pool.submit(denoise, model, task).result()
            yield at_most(f"{name}: GB for {len(clean)} × {len(clean)} pixels", peak, 1.0)
            if not (quick and name == "Shearlet"):  # wrapping spoils much of a small crop
                yield at_least(f"{name}: PSNR in dB, from 20", psnr(images[name] - clean), 28)
    wrapped, reflected = (psnr((images[name] - clean)[frame]) for name in MODELS if "Shear" in name)
    claim = f"dB that reflection gains in the 2 outer pixels, where wrapping gives {wrapped:.1f}"
    yield at_least(claim, reflected - wrapped, 0.5)
    if not quick:
        rp.plots.comparison(task, clean, images).savefig(output_path("photograph.png"), dpi=150)
        shown = [task.image, *images.values()]
        corners = np.block(
            [[image[-96:, :96] for image in shown], [image[:96, -96:] for image in shown]]
        )
        imsave(
            output_path("photograph_corners.png"),
            np.kron(corners, np.ones((3, 3))),
            cmap="gray",
            vmin=0,
            vmax=1,
        )
