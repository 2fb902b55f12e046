"""The entries that tell a reader without refpiggy what a case's problem is."""

import dataclasses
from typing import Any

import numpy as np

from .._arguments import Indices
from ..functions import Conjugate, Function
from ..layout import Space
from ..solvers.problem import SaddlePoint

# Plain ASCII, which every MAT-file reader decodes alike.
_README = """\
refpiggy case: {title}

Problem    min_x max_y <K x, y> + g(x) - f*(y). x starts with the image, channel by channel.
Loss       the mean of (u - target)^2 / 2 over the pixels u. Its gradient dl(x) is
           (u - target) / (number of pixels) on the pixels, and 0 on the rest of x.
Answers    solution, loss, grad_<parameter>, the saddle point x, y and its adjoint state X, Y.
           The gradient in K is Y x' + y X'. Unlike the gradient, x, y, X, Y need not be unique.
K          a sparse matrix in a .mat; K_row, K_column (from 0), K_value, K_shape in an .npz.
Vectors    are stacks of planes, each in ROW-major order: in MATLAB, reshape(v, columns, rows)'.
           x_planes and y_planes have one row (block, offset, rows, columns) a plane, from 0.
Iteration  starts at x0, y0 and X = Y = 0, with one tau for each entry of x, one sigma for y:
               v = x - tau .* (K' y)                 V = X - tau .* (K' Y + dl(x))
               xn = prox_g(v, tau)                   Xn = (Jacobian of prox_g at v) V
               w = y + sigma .* (K (xn + omega (xn - x)))
                                                     W = Y + sigma .* (K (Xn + omega (Xn - X)))
               yn = prox_f(w, sigma)                 Yn = (Jacobian of prox_f at w) W
           Row k of trace_x, trace_y, trace_X, trace_Y is the state after k steps (k from 1).
Your file  holds any of grad_<parameter>, trace_x, trace_y, trace_X, trace_Y, trace_image and
           solution. Judge it with: refpiggy check CASE RESULT

g and f* are sums over blocks. Field <name> of block g0 is the entry g0_<name>, and so on.
A group is entry i of each of `components` equal parts of the block; t is the step.
{blocks}
"""

_PROX_MAPS = {
    "Quadratic": "(v + t weight center) / (1 + t weight)",
    "Box": "min(max((v - t linear) / (1 + t smoothing), lower), upper)",
    "L1": "center + sign(v - center) max(|v - center| - t, 0)",
    "Poisson": "(v - t + sqrt((v - t)^2 + 4 t counts)) / 2",
    "GroupNorm": "v max(1 - t weight / |group|, 0) / (1 + t smoothing)",
    "GroupBall": "v / max(1 + t smoothing, |group| / radius)",
    "SmoothAbsConjugate": "the s in [-1, 1] nearest to solving "
    "s + t smoothing sign(s) (1 - sqrt(1 - |s|)) = v",
}


def planes(space: Space) -> Indices:
    """One row (block, offset, rows, columns) for each plane of a vector."""
    rows, offset = [], 0
    for block, field in enumerate(space):
        rows += [(block, offset + field.starts[k], *each) for k, each in enumerate(field.planes)]
        offset += field.size
    return np.array(rows, dtype=np.int64)


def _function_entries(prefix: str, function: Function) -> tuple[str, dict[str, Any]]:
    if isinstance(function, Conjugate):
        text, entries = _function_entries(prefix, function.function)
        return f"the conjugate, with prox v - t prox(v / t, 1 / t), of {text}", entries
    kind = type(function).__name__
    values = {field.name: getattr(function, field.name) for field in dataclasses.fields(function)}
    entries = {
        f"{prefix}_{name}": np.asarray(value, dtype=np.float64).ravel()
        for name, value in values.items()
        if isinstance(value, int | float | np.ndarray)
    }
    return kind + (f"; prox = {_PROX_MAPS[kind]}" if kind in _PROX_MAPS else ""), entries


def describe(title: str, problem: SaddlePoint) -> dict[str, Any]:
    """`readme`, and the data of each block's function."""
    lines: list[str] = []
    entries: dict[str, Any] = {}
    for letter, vector, functions in (("g", "x", problem.g), ("f", "y", problem.f_star)):
        for k, (function, part) in enumerate(
            zip(functions.functions, functions.slices, strict=True)
        ):
            text, data = _function_entries(f"{letter}{k}", function)
            size = part.stop - part.start
            lines.append(f"{letter}{k}: {size} entries of {vector} at offset {part.start}: {text}")
            entries |= data
    return {"readme": _README.format(title=title, blocks="\n".join(lines)), **entries}
