"""Commands for the surface tension of graph TV."""

import os
import shlex
from pathlib import Path

import click

import refpiggy as rp

_SCORED_DIRECTIONS = 360
# An irrational share of a degree: no direction that learning uses lies there.
_UNSEEN_OFFSET = 2**-0.5
_FILE = click.Path(dir_okay=False, path_type=Path)
_force = click.option("--force", is_flag=True, help="Replace a file that exists.")


def _require_writable(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists; --force replaces it")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")


def _report(name: str, model: "rp.GraphTV") -> dict[str, float]:
    exact = rp.homogenization.anisotropy(model)
    normals = rp.homogenization.directions(_SCORED_DIRECTIONS, _UNSEEN_OFFSET)
    phi = rp.homogenization.surface_tension(model, normals).values
    sampled = float(phi.max() / phi.min()) if phi.min() > 0 else exact
    click.echo(
        f"{name}: max/min of the surface tension is {exact:.4f} over all directions and "
        f"{sampled:.4f} over {_SCORED_DIRECTIONS}; its mean is {phi.mean():.4g}"
    )
    return {"anisotropy": exact, f"anisotropy_{_SCORED_DIRECTIONS}_directions": sampled}


@click.command("learn-graph")
@click.argument("cell", type=click.IntRange(1))
@click.argument("output", type=_FILE)
@click.option("--starts", default=16, type=click.IntRange(1), help="Random starting weights.")
@click.option("--steps", default=400, type=click.IntRange(1), help="Descent steps.")
@click.option(
    "--symmetry", default="quarter-turn", type=click.Choice(["quarter-turn", "transpose", "none"])
)
@click.option("--seed", default=0, type=click.IntRange(0))
@_force
def learn_graph(
    cell: int, output: Path, starts: int, steps: int, symmetry: str, seed: int, force: bool
) -> None:
    """Learn isotropic graph-TV weights on a CELL x CELL cell, and save them as OUTPUT (.npz)."""
    _require_writable(output, force)
    model = rp.homogenization.learn(
        cell,
        symmetry=None if symmetry == "none" else symmetry,
        starts=starts,
        steps=steps,
        seed=seed,
    )
    options = ["--starts", starts, "--steps", steps, "--symmetry", symmetry, "--seed", seed]
    command = shlex.join(map(str, ["refpiggy", "learn-graph", cell, output.name, *options]))
    score = _report(str(output), model)
    model.save(output, notes={"command": command, "seed": seed, "weight": 1.0, **score})


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--figure", type=_FILE, help="Draw unit balls and Wulff shapes (.png, .pdf, .svg).")
@_force
def tension(models: tuple[str, ...], figure: Path | None, force: bool) -> None:
    """Print how isotropic graph-TV MODELS are: files, or names such as graph-8x8."""
    from ..storage import atomic_write

    if figure:
        _require_writable(figure, force)
    loaded = {}
    for name in models:
        if not isinstance(model := rp.load(name), rp.GraphTV):
            raise TypeError(f"{name} holds a {type(model).__name__}, not a GraphTV")
        loaded[name] = model
        _report(name, model)
    if figure:
        with atomic_write(figure) as file:
            rp.homogenization.plot(loaded).savefig(file, format=figure.suffix[1:] or "png")


COMMANDS = [learn_graph, tension]
