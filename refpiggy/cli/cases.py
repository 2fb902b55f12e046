"""`refpiggy case` and `refpiggy check`: testing code that is written in another language."""

import re
from pathlib import Path
from typing import Any

import click

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 2}
_DEFAULT_SMOOTHING = 0.01
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _size(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×,]\s*(\d+)\s*)?", text)
    if not match or min(sides := (int(match[1]), int(match[2] or match[1]))) < 3:
        raise click.BadParameter(f"needs ROWSxCOLUMNS, each at least 3, such as 12x15; got {text}")
    return sides


def _seeded_problem(kind: str, shape: tuple[int, int], seed: int) -> tuple[Any, Any]:
    """A task and its target: a slanted edge on a ramp, with no symmetry to hide a bug."""
    import numpy as np
    import scipy.ndimage

    import refpiggy as rp

    rng = np.random.default_rng(seed)
    edge = rp.data.half_plane(shape, rng.uniform(0.3, 0.6), 0.3)
    target = 0.2 + 0.5 * edge + 0.2 * np.linspace(0, 1, shape[1])
    noise = rng.normal(0, 0.1, shape)
    if kind == "inpainting":
        known = rng.random(shape) < 0.6
        known[0, 0] = True
        return rp.Inpainting(target + noise, known), target
    if kind == "deblurring":
        kernel = np.array([[1, 2, 0], [1, 8, 3], [0, 1, 0]]) / 16
        return rp.Deblurring(scipy.ndimage.convolve(target, kernel) + noise, kernel), target
    return rp.Denoising(target + noise), target


@click.command()
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--model",
    metavar="NAME_OR_FILE",
    show_default=f"TV with two random filters and smoothing {_DEFAULT_SMOOTHING}",
    help="A handcrafted or shipped model, or a saved one.",
)
@click.option(
    "--task",
    type=click.Choice(["denoising", "inpainting", "deblurring"]),
    default="denoising",
    help="The data term.",
)
@click.option("--size", default="12x15", callback=_size, metavar="ROWSxCOLUMNS", help="The grid.")
@click.option("--smoothing", type=float, help="Replaces the model's own.")
@click.option("--iterates", type=click.IntRange(1), default=20, help="How many steps to record.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the image and the noise.")
@click.option("--force", is_flag=True, help="Replace OUTPUT even if it is not a case.")
def case(
    output: Path,
    model: str | None,
    task: str,
    size: tuple[int, int],
    smoothing: float | None,
    iterates: int,
    seed: int,
    force: bool,
) -> None:
    """Write a problem with its answers and first iterates to OUTPUT, an .npz or .mat file."""
    import refpiggy as rp

    from ..cases.files import is_mat
    from ..catalog import named_model

    is_mat(output)
    if output.exists() and not force:
        try:
            rp.cases.load_case(output)
        except ValueError:
            raise ValueError(f"{output} exists and is not a case; --force replaces it") from None
    chosen = rp.TV.example(_DEFAULT_SMOOTHING) if model is None else named_model(model)
    if smoothing is not None:
        if "smoothing" not in chosen.settings:
            raise ValueError(f"{type(chosen).__name__} has no smoothing")
        chosen = chosen.replace(smoothing=smoothing)
    made = rp.cases.make_case(chosen, *_seeded_problem(task, size, seed), iterates)
    made.save(output)
    click.echo(f"Wrote {output}: {made}, with {iterates} iterates ({made.reference.source}).")
    if made.reference.kink or not made.reference.unique:
        what = "loss has a kink" if made.reference.unique else "solution is not unique"
        click.echo(f"The {what} here, so checks may be inconclusive. Try --smoothing 0.01.")


@click.command()
@click.argument("case_file", metavar="CASE", type=_FILE)
@click.argument("result", type=_FILE)
@click.option("--tol", type=float, show_default="by precision", help="For gradients; relative.")
@click.option("--column-major", is_flag=True, help="Traces list each plane column by column.")
def check(case_file: Path, result: Path, tol: float | None, column_major: bool) -> int:
    """Judge the gradients or iterates in RESULT against CASE.

    RESULT is an .npz or .mat file with any of grad_<parameter>, trace_x, trace_y, trace_X, trace_Y,
    trace_image and solution. Exits with 0 for pass, 1 for fail, 2 for inconclusive, and 3 for a
    malformed file.
    """
    from ..cases import check_result

    report = check_result(case_file, result, tol=tol, column_major=column_major)
    click.echo(str(report))
    return _EXIT_CODES[report.verdict]


COMMANDS = [case, check]
