"""A learning run as one HTML page that needs no other file."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from matplotlib.figure import Figure

from . import plots
from .learning import Learned
from .scores import scores
from .storage import PathLike, atomic_write
from .tasks import Task

_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 150, 110
_PAGE = """\
{%- macro picture(figure, description) -%}
<img alt="{{ description }}" width="{{ figure | width }}" src="{{ figure | data_url }}">
{%- endmacro -%}
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5d9de }
img { display: block; max-width: 100%; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.5rem .15rem 0; text-align: left }
thead th { border-bottom: 1px solid #d5d9de }
tbody th { font-weight: normal; color: #57606a }
pre { background: #f4f6f8; padding: 1rem; white-space: pre-wrap }
</style>
</head>
<body>
<h1>{{ title }}</h1>
<table>
<tr><th>Model</th><td>{{ kind }}
{%- for name, value in learned.model.settings.items() %}, {{ name }} = {{ value }}{% endfor -%}
</td></tr>
<tr><th>Steps</th><td>{{ learned.training_losses | length }}</td></tr>
{% if 0 in learned.validation_losses %}
<tr><th>Validation loss at the start</th><td>{{ learned.validation_losses[0] | number }}</td></tr>
{% endif %}
<tr><th>Best validation loss</th>
<td>{{ learned.loss | number }}, at step {{ learned.step }}</td></tr>
</table>

<h2>Loss</h2>
{{ picture(losses, "Training and validation loss by step") }}
<p>Training losses from warm-started solves can be off either way. The best model, marked by a
star, is chosen by converged solves.
{% if unconverged %}
The validation solves did not converge at step {{ unconverged | join(", ") }}.
{% endif %}
</p>

<h2>Filters</h2>
{{ picture(filters, "The parameters of the best model") }}

{% if examples %}<h2>Before and after, with error maps</h2>{% endif %}
{% for figure, rows in examples %}
<h3>Example {{ loop.index }}</h3>
{{ picture(figure, "Target, observed and restored images above their error maps") }}
<table>
<thead><tr><th>Model</th><th>MSE</th><th>PSNR (dB)</th><th>SSIM</th></tr></thead>
{% for label, row in rows.items() %}
<tr><th>{{ label }}</th>{% for value in row %}<td>{{ value | number }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% endfor %}

<h2>Config</h2>
<pre>{{ config_text }}</pre>

<h2>Versions</h2>
<table>
{% for name, version in versions.items() %}
<tr><th>{{ name }}</th><td>{{ version }}</td></tr>
{% endfor %}
</table>
</body>
</html>
"""


def _data_url(figure: Figure) -> str:
    figure.savefig(encoded := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        data_url=_data_url,
        width=lambda figure: round(_CSS_PIXELS_PER_INCH * figure.get_figwidth()),
        number=lambda value: "none" if math.isnan(value) else f"{value:#.4g}",
    )
    return environment.from_string(_PAGE)


def write_report(
    path: PathLike,
    *,
    title: str,
    config_text: str,
    versions: Mapping[str, Any],
    learned: Learned,
    examples: Sequence[tuple[Task, Any, Mapping[str, Any]]],
) -> None:
    """Write the page atomically. An example is (task, target, {label: restored image})."""
    page = _template().render(
        title=title,
        config_text=config_text,
        versions=versions,
        learned=learned,
        kind=type(learned.model).__name__,
        unconverged=[step for step, loss in learned.validation_losses.items() if math.isnan(loss)],
        losses=plots.losses(learned),
        filters=plots.filters(learned.model),
        examples=[
            (
                plots.comparison(task, target, images),
                {name: scores(image, target, task.channel_axis) for name, image in images.items()},
            )
            for task, target, images in examples
            if images
        ],
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
