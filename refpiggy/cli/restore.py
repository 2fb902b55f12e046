"""`refpiggy restore`."""

import collections
import sys
from pathlib import Path
from typing import Any

import click

from ._batch_options import MODEL_HELP, Weight, client_of, solving_options

_EXISTING = click.Path(exists=True, path_type=Path)


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))


def _describe(result: Any, noise_is_given: bool) -> str:
    if result.status == "skipped":
        return f"{result.source}: skipped, {result.output} is up to date"
    line = f"{result.source} -> {result.output}"
    weights, levels = map(list, zip(*result.choices, strict=True))
    if levels[0] is None:
        return line
    noise = "noise" if noise_is_given else "estimated noise"
    unchanged = "" if any(weights) else "; left as it is"
    return f"{line}: weight {_span(weights)} for {noise} {_span(levels)}{unchanged}"


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-m", "--model", metavar="NAME_OR_FILE", required=True, help=MODEL_HELP)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results.",
)
@click.option(
    "-w",
    "--weight",
    type=Weight(),
    help="The strength, or 'own' for the model's; default: picked from each image's noise.",
)
@click.option(
    "--noise",
    type=float,
    help="Pick the weight for this standard deviation, on a scale where white is 1.",
)
@click.option(
    "--mask", type=_EXISTING, help="Inpaint where this image is white. A folder holds one a file."
)
@click.option("--known", type=_EXISTING, help="Like --mask, but white marks the pixels to keep.")
@click.option("--kernel", type=_EXISTING, help="Undo the blur in this image or .npy file.")
@click.option("--blur", type=float, metavar="SIGMA", help="Undo a Gaussian blur, in pixels.")
@click.option("--overwrite", is_flag=True, help="Replace files in DIR that restore did not write.")
@solving_options
def restore(
    inputs: tuple[str, ...], blur: float | None, scheduler: str | None, **options: Any
) -> None:
    """Denoise, inpaint or deblur PNG, JPEG, TIFF and .npy files, and folders of them.

    A result keeps its input's name, format, bit depth, channels and alpha. Running the command
    again skips what is done, so it resumes after any interruption.

    \b
    refpiggy restore photos --model condat -o clean
    refpiggy restore scan.tif --model tgv --mask scratches.png -o clean
    refpiggy restore soft.png --model tv --blur 1.5 -o sharp
    """
    from tqdm import tqdm

    from .. import batch

    def show(result: batch.Restored) -> None:
        failed = result.status == "failed"
        line = f"Failed: {result.error}" if failed else _describe(result, bool(options["noise"]))
        with tqdm.external_write_mode(sys.stderr):
            click.echo(click.format_filename(line), err=failed)

    if blur is not None:
        if options["kernel"] is not None:
            raise click.UsageError("give either --blur or --kernel")
        options["kernel"] = blur
    with client_of(scheduler) as client:
        results = batch.restore(inputs, **options, client=client, callback=show)
    counts = collections.Counter(result.status for result in results)
    summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items())[::-1])
    if counts["failed"]:
        raise click.ClickException(summary)
    click.echo(summary)


COMMANDS = [restore]
