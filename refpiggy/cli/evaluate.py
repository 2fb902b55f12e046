"""`refpiggy evaluate`."""

from pathlib import Path
from typing import Any

import click

from ._batch_options import MODEL_HELP, Weight, client_of, solving_options

_FORMATS = ("table", "csv", "json")


def _data(name: str, given: dict[str, Any]) -> Any:
    from ..batch.evaluating import held_out_data
    from ..runs.datasets import SOURCES, DataSpec
    from ..runs.tables import require_known

    path = Path(name)
    if path.suffix.lower() == ".toml":
        if given:
            raise click.UsageError(f"a config describes its own data; drop --{next(iter(given))}")
        return held_out_data(path)
    if not path.exists():
        require_known("file, folder or source", name, SOURCES)
    if "blur" in given and "missing" in given:
        raise click.UsageError("give either --blur or --missing")
    if "blur" in given:
        given.update(corruption="blur", kernel=given.pop("blur"))
    elif "missing" in given:
        given.update(corruption="mask")
    # A config trains on seed 0 and the training photographs, and tests on these.
    origin = {"folder": name} if path.exists() else {"source": name, "split": "test"}
    return DataSpec.from_table({**origin, "seed": 2, **given})


@click.command()
@click.argument("data")
@click.option(
    "-m",
    "--model",
    "models",
    metavar="NAME_OR_FILE",
    multiple=True,
    required=True,
    help=f"{MODEL_HELP} Repeat it to compare.",
)
@click.option(
    "-w",
    "--weight",
    "weights",
    type=Weight(),
    multiple=True,
    help="A strength to try, or 'own'; can be repeated. By default, names get the weight for "
    "the data's noise, and files keep their own.",
)
@click.option("--noise", type=float, help="Gaussian noise to add; default: 0.1, with --blur 0.01.")
@click.option("--blur", type=float, metavar="SIGMA", help="Blur the images by a Gaussian.")
@click.option("--missing", type=float, metavar="SHARE", help="Remove this share of the pixels.")
@click.option("--corrupted", metavar="DIR", help="Noisy versions of the images, named like them.")
@click.option("--count", type=int, help="How many images; default: 16, or all whole pictures.")
@click.option("--size", type=int, help="Their side; default: 64, or a folder's whole pictures.")
@click.option("--seed", type=int, help="Of the images and their corruption; default: 2.")
@click.option("--format", "form", type=click.Choice(_FORMATS), help="Default: by FILE's extension.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the scores here, and print the table.",
)
@solving_options
def evaluate(
    data: str,
    models: tuple[str, ...],
    weights: tuple[Any, ...],
    form: str | None,
    output: Path | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Compare models by MSE, PSNR and SSIM.

    DATA is a folder of clean images, a config of `refpiggy learn` (its [test] table, or else
    [validation] or [data]), or one of edges, disks, piecewise-affine, cartoons and photographs.

    \b
    refpiggy evaluate photos --noise 0.05 -m tv -m condat -m tgv
    refpiggy evaluate learn.toml -m condat -m run/model.npz -o scores.csv
    """
    from .. import batch
    from ..batch.listing import FORMATS
    from ..imagefiles.finding import SUFFIXES
    from ..storage import atomic_write

    if output and output.suffix.lower() in (*SUFFIXES, ".npz", ".toml"):
        raise click.UsageError(f"{output} is no name for scores; end it in .csv, .json or .txt")
    solving = {key: options.pop(key) for key in ("tol", "max_iterations", "threads")}
    spec = _data(data, {key: value for key, value in options.items() if value is not None})
    if output and not output.parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: the folder {output.parent} does not exist")
    with client_of(scheduler) as client:
        rows = batch.evaluate(models, spec, weights=weights, client=client, **solving)
    write = FORMATS.get(form or (output.suffix.lower()[1:] if output else ""), batch.as_table)
    click.echo(click.format_filename((batch.as_table if output else write)(rows)), nl=False)
    if output:
        with atomic_write(output) as file:
            file.write(write(rows).encode(errors="replace"))
    if failures := [f"{row.model} failed on {row.error}" for row in rows if row.error]:
        raise click.ClickException("\n".join(failures))


COMMANDS = [evaluate]
