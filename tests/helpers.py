from pathlib import Path

import numpy as np

import refpiggy as rp

ORACLES = Path(__file__).parent / "oracles"


def load_oracle(name):
    """The model, task and arrays of a reference file."""
    arrays = dict(np.load(ORACLES / f"{name}.npz"))
    kind = rp.TGV if name.startswith("tgv") else rp.TV
    model = kind(**{key: arrays[key] for key in (*kind.PARAMETERS, "smoothing")})
    if "known" in arrays:
        return model, rp.Inpainting(arrays["image"], arrays["known"]), arrays
    return model, rp.Denoising(arrays["image"]), arrays


def relative_error(grads, reference):
    """The distance of two gradients, relative to the norm of all the reference's parts."""
    difference = sum(np.sum((grads[name] - reference[name]) ** 2) for name in reference)
    return float(np.sqrt(difference / sum(np.sum(part**2) for part in reference.values())))


def step_image(size):
    """Left half 0, right half 1."""
    return np.repeat([np.arange(size) >= size // 2], size, axis=0).astype(float)


def noisy_pair(shape, seed=0, noise=0.1):
    """A noisy image of a slanted edge on a ramp, and the clean one."""
    clean = 0.2 + 0.5 * rp.data.half_plane(shape, 0.4 + seed) + 0.2 * np.linspace(0, 1, shape[1])
    return clean + np.random.default_rng(seed).normal(0, noise, shape), clean
