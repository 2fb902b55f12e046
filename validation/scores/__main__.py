"""Recompute the scores of the shipped models: `python -m validation.scores [PART...]`."""

import sys

import click

from . import denoising, inpainting

PARTS = {
    part.__name__: part
    for part in (
        inpainting.lecture,
        inpainting.best,
        denoising.denoisers,
        denoising.smoothing,
        denoising.disks,
        denoising.transfer,
        denoising.pictures,
    )
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Print the named parts, or all, as Markdown. The exit code is 1 if a goal is missed."""
    missed = 0
    for part in parts or PARTS:
        for item in PARTS[part]():
            click.echo(item)
            missed += not isinstance(item, str) and not item.holds
    sys.exit(missed > 0)


main()
