"""The peak resident memory of `refpiggy restore`, on a large photograph and on a large folder."""

import importlib.resources
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..findings import Finding, at_most

# A process inherits the peak of the one that starts it, so a small one goes in between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_gigabytes(source: Path, model: str) -> float:
    output = source.with_name(f"{source.name} by {model}")
    command: list[Any] = [sys.executable, "-m", "refpiggy", "restore", source, "-m", model]
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE, *command, "-o", output])
    return int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def save_photograph(path: Path, size: tuple[int, int], mode: str, seed: int = 0) -> None:
    """Weak noise keeps the solves short; the memory does not depend on it."""
    with Image.open(f"{importlib.resources.files('skimage')}/data/coffee.png") as picture:
        clean = np.asarray(picture.convert(mode).resize(size))
    noisy = np.random.default_rng(seed).normal(clean, 2.0)
    Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(path, compress_level=1)


def run(quick: bool) -> Iterator[Finding]:
    if os.name != "posix":
        return
    with tempfile.TemporaryDirectory() as name:
        size = (160, 120) if quick else (4000, 3000)
        save_photograph(photograph := Path(name, "photograph.png"), size, "RGB")
        for model in ("condat",) if quick else ("tv", "condat"):
            claim = f"GB for {size[0]} × {size[1]} colour pixels with {model}"
            yield at_most(claim, peak_gigabytes(photograph, model), 4.0)
        if quick:
            return
        peaks = []
        for count in (10, 1000):
            (folder := Path(name, str(count))).mkdir()
            for seed in range(count):
                save_photograph(folder / f"{seed}.png", (256, 256), "L", seed)
            peaks.append(peak_gigabytes(folder, "tv"))
        claim = f"memory for 1,000 images of 256 × 256 over that for 10 ({peaks[0]:.3f} GB)"
        yield at_most(claim, peaks[1] / peaks[0], 1.05)
