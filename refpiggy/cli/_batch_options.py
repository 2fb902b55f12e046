"""What `restore` and `evaluate` share."""

import contextlib
from collections.abc import Callable
from typing import Any

import click

MODEL_HELP = (
    "tv (forward differences), raviart-thomas, condat, tgv, tgv-condat, shearlet, shannon, "
    "filters, a shipped model, or a model's .npz file."
)


class Weight(click.ParamType):
    name = "weight"

    def convert(self, value: Any, param: Any, ctx: Any) -> float | str:
        try:
            return value if value == "own" else float(value)
        except ValueError:
            self.fail(f"{value!r} is neither a number such as 0.05 nor 'own'", param, ctx)


def solving_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--scheduler", metavar="ADDRESS", help="Solve on this Dask cluster."),
        click.option("--threads", type=click.IntRange(min=1), help="Cores to use; default: all."),
        click.option("--max-iterations", default=200_000, help="A solve fails after this many."),
        click.option("--tol", type=float, help="The residual to reach; default: at most 1e-4."),
    ):
        command = option(command)
    return command


def client_of(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    from ..cluster import connect

    return contextlib.nullcontext() if scheduler is None else connect(scheduler)
