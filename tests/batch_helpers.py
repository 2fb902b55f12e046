"""Running the command line in this process, and making files for it."""

import numpy as np
import pytest
from helpers import noisy_pair
from PIL import Image

from refpiggy.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`run("restore", ...)` gives the exit code and all that was printed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


def save_noisy(path, shape=(16, 20), seed=0):
    """Save a noisy 8-bit picture, and return its samples."""
    samples = np.clip(255 * noisy_pair(shape, seed, 0.05)[0], 0, 255).round().astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(samples).save(path)
    return samples


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
