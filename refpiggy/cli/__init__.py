"""The `refpiggy` command. Each module here lists its `COMMANDS`, and imports NumPy and the
solvers only inside them, so that `--help` is instant."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence

import click

from .. import __version__

# 1 and 2 are verdicts of `check`, so errors in the input, usage included, have their own code.
EXIT_ERROR = 3
EXIT_INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def commands() -> None:
    """Reference gradients through saddle-point problems, and learned image regularizers."""


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(importlib.import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        commands.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What a user can cause ends in a message, not in a traceback."""
    try:
        sys.exit(commands.main(arguments, "refpiggy", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(EXIT_INTERRUPTED)
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        click.echo(f"Error: {error}", err=True)
    sys.exit(EXIT_ERROR)
