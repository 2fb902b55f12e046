"""Evaluations as text: a table to read, CSV for spreadsheets, JSON for programs."""

import csv
import io
import json
import math
from collections.abc import Sequence
from typing import Any

from .evaluating import Evaluation

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_table(rows: Sequence[Evaluation]) -> str:
    def number(value: float, form: str) -> str:
        return "-" if math.isnan(value) else format(value, form)

    lines = [["model", "weight", "images", "MSE", "PSNR", "SSIM"]]
    for row in rows:
        figures = number(row.mse, ".3e"), number(row.psnr, ".2f"), number(row.ssim, ".4f")
        lines.append([row.model, f"{row.weight:.3g}", str(row.images), *figures])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) + "\n"
        for label, *cells in lines
    )


def _cell(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value


def as_csv(rows: Sequence[Evaluation]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([Evaluation._fields, *(map(_cell, row) for row in rows)])
    return text.getvalue()


def as_json(rows: Sequence[Evaluation]) -> str:
    """JSON has no NaN or infinity, so those are null."""

    def plain(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    objects = [dict(zip(row._fields, map(plain, row), strict=True)) for row in rows]
    return json.dumps(objects, indent=2) + "\n"


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}
