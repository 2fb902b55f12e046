"""The shipped denoisers against handcrafted models whose weights are tuned on training data."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

import refpiggy as rp

from ..findings import Finding, at_least, at_most, output_path
from .inpainting import TEST_SEED
from .scoring import INTERIOR_POINT, psnr, restored, squared_errors, table, tuned

_UNSEEN = 100  # a seed that no config uses
_IMAGES: dict[str, tuple[Callable[[], list], Callable[[], list]]] = {
    "photographs": (
        lambda: rp.data.patches(36, 48),
        lambda: rp.data.patches(18, 128, source="test", seed=_UNSEEN),
    ),
    "piecewise-affine": (
        lambda: rp.data.piecewise_affine(12, 64),
        lambda: rp.data.piecewise_affine(24, 64, seed=_UNSEEN),
    ),
    "cartoons": (lambda: rp.data.cartoons(12, 64), lambda: rp.data.cartoons(24, 64, seed=_UNSEEN)),
}
_HANDCRAFTED: dict[str, rp.Model] = {
    "forward TV": rp.TV.forward(0.09),
    "Condat": rp.TV.condat(0.09),
    "standard TGV": rp.TGV.standard(0.09, 0.2),
    "Condat TGV": rp.TGV.condat(0.09, 0.2),
    "shearlets, one weight": rp.Shearlet(weights=0.08, border="reflect"),
}
# The test data of each model, and the gain in dB that it should have over each baseline.
_GOALS: dict[str, tuple[str, dict[str, float]]] = {
    "tv-natural": ("photographs", {"forward TV": 0.2, "Condat": 0}),
    "tgv-natural": ("photographs", {"forward TV": 0.3, "standard TGV": 0, "Condat TGV": 0}),
    "shearlet-natural": ("photographs", {"shearlets, one weight": 0.5, "forward TV": 0}),
    "filters-natural": ("photographs", {"forward TV": 0.7}),
    "tgv-affine": ("piecewise-affine", {"standard TGV": 1, "Condat TGV": 0}),
    "shearlet-cartoon": ("cartoons", {"shearlets, one weight": 0.5}),
}


@functools.cache
def _data(images: str, noise: float) -> tuple[rp.data.Dataset, rp.data.Dataset]:
    training, test = _IMAGES[images]
    return rp.data.noisy(training(), noise), rp.data.noisy(test(), noise, seed=_UNSEEN)


@functools.cache
def model_for(name: str, images: str, noise: float) -> rp.Model:
    """A shipped model as it is at noise 0.1; anything else tuned on the training images."""
    is_shipped = name not in _HANDCRAFTED
    model = (rp.load(name) if is_shipped else _HANDCRAFTED[name]).scaled(noise / 0.1)
    if is_shipped and noise == 0.1 and _GOALS.get(name, ("",))[0] == images:
        return model
    if is_shipped and name not in _GOALS:
        model = model.replace(weight=0.9 * noise)
    return tuned(model, _data(images, noise)[0], by_weight=not is_shipped)


@functools.cache
def score(name: str, images: str, noise: float = 0.1) -> float:
    return psnr(model_for(name, images, noise), _data(images, noise)[1])


def denoisers() -> Iterator[str | Finding]:
    rows = []
    for name, (images, goals) in _GOALS.items():
        for baseline, goal in goals.items():
            cells = [name, images, baseline]
            for noise in (0.1, 0.05):
                ours, theirs = score(name, images, noise), score(baseline, images, noise)
                cells.append(f"{ours:.2f} − {theirs:.2f} = {ours - theirs:+.2f}")
            rows.append([*cells, f"{goal:+g}"])
            gain = score(name, images) - score(baseline, images)
            yield at_least(f"{name} over {baseline}, dB", gain, goal)
    yield table(["Model", "Test data", "Baseline", "Noise 0.1", "Noise 0.05", "Goal at 0.1"], rows)


def smoothing() -> Iterator[str | Finding]:
    """The learned model stays as it is; the unlearned one gets its weight tuned for each ε."""
    test = rp.data.noisy(rp.data.patches(6, 96, source="test", seed=_UNSEEN), seed=_UNSEEN)
    training, levels = rp.data.noisy(rp.data.patches(12, 48)), (1e-3, 1e-4, 1e-5, 0.0)
    learned, plain = rp.load("shearlet-natural"), _HANDCRAFTED["shearlets, one weight"]
    models = {
        "shearlet-natural": [learned.replace(smoothing=each) for each in levels],
        "one tuned weight": [tuned(plain.replace(smoothing=each), training) for each in levels],
    }
    rows = [[name, *(f"{psnr(each, test):.2f}" for each in row)] for name, row in models.items()]
    yield table(["PSNR at ε =", *(f"{each:g}" for each in levels)], rows)


@functools.cache
def disk_error(name: str) -> float:
    """10⁵ × MSE against the exact solutions. All but `tv-disk` get a tuned weight."""
    handcrafted = {**_HANDCRAFTED, "Raviart–Thomas": rp.TV.raviart_thomas()}
    model = handcrafted[name] if name in handcrafted else rp.load(name)
    if name != "tv-disk":
        model = tuned(model.replace(weight=1.0), rp.data.disks(8, 64))
    return float(1e5 * squared_errors(model, rp.data.disks(24, 64, seed=_UNSEEN), tol=1e-5).mean())


def disks() -> Iterator[str | Finding]:
    names = "forward TV", "Raviart–Thomas", "Condat", "tv-disk"
    yield table(["", *names], [["10⁵ × MSE", *(f"{disk_error(name):.2f}" for name in names)]])
    best = min(map(disk_error, names[:-1]))
    yield at_most(
        "tv-disk's error over the best handcrafted one", disk_error("tv-disk") / best, 0.5
    )


def transfer() -> Iterator[str | Finding]:
    edges, rows = rp.data.edges(8, seed=TEST_SEED), []
    for name in ("Condat", "tv-inpainting", "tv-disk", "tv-natural"):
        model = _HANDCRAFTED[name] if name in _HANDCRAFTED else rp.load(name)
        error = 1e5 * squared_errors(model, edges, **INTERIOR_POINT).mean()
        rows.append(
            [name, f"{error:.1f}", f"{disk_error(name):.2f}", f"{score(name, 'photographs'):.2f}"]
        )
    yield table(["Filters", "Edges, 10⁵ × MSE", "Disks, 10⁵ × MSE", "Photographs, dB"], rows)


def pictures() -> Iterator[str | Finding]:
    """The lecture's side-by-side comparison at a strong weight, and the best denoisers."""
    camera = rp.data.photographs("test")[0]
    crop = rp.data.noisy([camera[110:190, 230:310]], seed=_UNSEEN)
    strong = {
        "forward": rp.TV.forward(0.2),
        "Raviart–Thomas": rp.TV.raviart_thomas(0.2),
        "Condat": rp.TV.condat(0.2),
        "Shannon": rp.ShannonTV(weight=0.2),
        "tv-inpainting": rp.load("tv-inpainting").replace(weight=0.2),
    }
    names = "forward TV", "tgv-natural", "shearlet-natural", "filters-natural"
    best = {name: model_for(name, "photographs", 0.1) for name in names}
    for file, models in (("tv-comparison.png", strong), ("denoisers.png", best)):
        images = {name: np.asarray(restored(model, crop)[0]) for name, model in models.items()}
        rp.plots.comparison(crop.tasks[0], crop.targets[0], images).savefig(
            output_path(file), dpi=80
        )
        yield f"Wrote {output_path(file)}"
