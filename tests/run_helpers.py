import numpy as np
from PIL import Image

import refpiggy as rp
from refpiggy.cli import main

TINY = """\
[model]
class = "TV"
count = 1
starts = 2

[data]
source = "cartoons"
count = 2
size = 6
noise = 0.05

[validation]
count = 1

[test]
size = [7, [6, 8]]

[learn]
steps = 3
inner_iterations = 5
tol = 1e-2
seed = 4
"""


def command(*arguments):
    """The exit code of `refpiggy ARGUMENTS`."""
    try:
        main([str(each) for each in arguments])
    except SystemExit as stop:
        return stop.code or 0


def stand_in_report(job, run, setup, learned, folder):
    """Drawing takes longer than all the rest of a tiny run."""
    (folder / "report.html").write_text("")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def write_pictures(folder, names, size=10, seed=0):
    """8-bit pictures under these names; returns their intensities."""
    pixels = [np.uint8(255 * each) for each in rp.data.cartoons(len(names), size, seed=seed)]
    for name, picture in zip(names, pixels, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)
    return [each / 255 for each in pixels]
