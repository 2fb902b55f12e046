"""`refpiggy learn` and `refpiggy init`."""

import contextlib
import errno
import logging
from pathlib import Path
from typing import Any

import click


def _outcome(result: dict[str, Any]) -> str:
    scores = []
    if result["validation"]:
        data = "training" if result["validated_on"] == "data" else "validation"
        scores.append(f"{data} MSE {result['validation']['mse']:.4g} at step {result['step']}")
    if test := result["test"]:
        decibels = f", PSNR {test['psnr']:.2f} dB" if "psnr" in test else ""
        scores.append(f"test MSE {test['mse']:.4g}{decibels}")
    if dropped := len(result["dropped_trials"]):
        scores.append(f"{dropped} dropped out")
    return f"{result['folder']}: {'; '.join(scores)}"


@click.command()
@click.argument("config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="RUN",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder, for model.npz, report.html, the history and the checkpoint.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Learn on this Dask scheduler's workers.")
@click.option("--threads", type=click.IntRange(min=1), help="Cores to use here; default: all.")
@click.option("-v", "--verbose", is_flag=True, help="Print each validation loss, with no bar.")
def learn(
    config: Path, output: Path, scheduler: str | None, threads: int | None, verbose: bool
) -> None:
    """Train the model that the TOML file CONFIG describes; `refpiggy init` writes one.

    After any interruption, the same command resumes and ends with the same result.
    """
    from ..cluster import connect
    from ..runs.running import run_config

    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("refpiggy").setLevel(logging.INFO)
    with contextlib.nullcontext() if scheduler is None else connect(scheduler) as client:
        try:
            results = run_config(
                config, output, client=client, threads=threads, progress=False if verbose else None
            )
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                f"cannot write to {output}: {error.strerror}. Make room, then repeat the command."
            ) from None
    for result in results:
        click.echo(_outcome(result))
    problems = [f"{each['folder']}: {text}" for each in results for text in each["problems"]]
    if problems:
        raise click.ClickException("\n".join(problems))


@click.command()
@click.argument("config", default="learn.toml", type=click.Path(dir_okay=False, path_type=Path))
def init(config: Path) -> None:
    """Write a commented starter CONFIG (default: learn.toml) for `refpiggy learn`."""
    from ..runs.folders import write_text
    from ..runs.starter import STARTER

    if config.exists():
        raise click.ClickException(f"{config} exists already; name another file")
    write_text(config, STARTER)
    click.echo(f"Wrote {config}. Edit it, then run: refpiggy learn {config} -o RUN")


COMMANDS = [learn, init]
