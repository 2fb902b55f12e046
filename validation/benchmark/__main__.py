"""Print the speed table: `python -m validation.benchmark [PART...]`."""

import importlib
import sys

import click

# Modules load on use, because peers take long to import.
PARTS = {
    "iterations": ("tgv", "tv", "small", "shearlet", "backends"),
    "accuracy": ("gradients", "exact", "chambolle", "pyproximal"),
    "scaling": ("overhead", "threads", "sizes", "start_up"),
}
MODULES = {part: module for module, parts in PARTS.items() for part in parts}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(MODULES)))
def main(parts: tuple[str, ...]) -> None:
    """Time the named parts, or all, on an idle machine. The exit code is 1 if a goal is missed."""
    click.echo("| Work | refpiggy | Peer | Result | Goal |\n|---|---|---|---|---|")
    verdicts = []
    for part in parts or MODULES:
        for row in getattr(importlib.import_module(f"{__package__}.{MODULES[part]}"), part)():
            click.echo(f"| {' | '.join(row[:5])}{'' if row.is_met else ', missed'} |")
            verdicts.append(row.is_met)
    sys.exit(not all(verdicts))


main()
