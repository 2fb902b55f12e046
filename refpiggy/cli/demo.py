"""`refpiggy demo`"""

from pathlib import Path

import click


@click.command()
@click.option(
    "-o",
    "--output",
    default="refpiggy-demo.png",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The PNG figure to write.",
)
@click.option("--seed", default=0, type=click.IntRange(0), help="Draws the edges and the starts.")
def demo(output: Path, seed: int) -> None:
    """Learn TV filters that inpaint straight edges, and compare them with handcrafted ones."""
    if output.suffix.lower() != ".png" or not output.parent.is_dir():
        raise click.BadParameter(f"{output} is not a .png file in a folder that exists")
    click.echo("Learning inpainting filters. The first run also compiles the kernels.")
    import numpy as np

    from .. import demo as experiment

    learned, dataset = experiment.learn_filters(seed), experiment.unseen_edges(seed)
    size = experiment.SIZE
    click.echo(
        f"\nConverged test error (1e5 x MSE) on {len(dataset.tasks)} edges of {size}x{size}:"
    )
    images = {}
    for name, model in experiment.contenders(learned).items():
        images[name] = experiment.inpaint(model, dataset)
        error = np.mean((np.array(images[name]) - dataset.targets) ** 2)
        click.echo(f"  {name:20} {1e5 * error:8.1f}")
    experiment.save_figure(output, learned, dataset, images)
    click.echo(f"\nWrote {output}")


COMMANDS = [demo]
