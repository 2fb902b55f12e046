"""Run studies: `python -m validation [--quick] [STUDY...]`."""

import importlib
import pkgutil
import sys
import time

import click

from . import studies

NAMES = [module.name for module in pkgutil.iter_modules(studies.__path__)]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small sizes only; a few seconds a study.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Run the named studies, or all. The exit code is 1 if a claim fails."""
    verdicts = []
    for name in names or NAMES:
        click.secho(name, bold=True)
        began = time.perf_counter()
        for finding in importlib.import_module(f"{studies.__name__}.{name}").run(quick):
            click.echo(f"  {finding}")
            verdicts.append(finding.holds)
        click.echo(f"  ({time.perf_counter() - began:.0f} s)")
    click.echo(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    sys.exit(not all(verdicts))


main()
