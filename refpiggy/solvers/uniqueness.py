"""Whether the leading entries of x, the image, are the same at every saddle point."""

import numpy as np

from .._arguments import Array
from ..threads import serial_blas
from . import piggyback
from .exact import Newton, is_affordable
from .outcome import NotConverged, Options, Status
from .problem import SaddlePoint, State
from .statistics import norm

_TILT = 1e-6
_VISIBLE = 2e-3


def is_unique(problem: SaddlePoint, state: State, size: int, threads: int = 1) -> bool:
    """Strong convexity proves it. Otherwise two solves are pulled apart, and compared."""
    blocks = zip(problem.g.functions, problem.g.slices, strict=True)
    if all(function.modulus > 0 for function, part in blocks if part.start < size):
        return True
    image = state.x[:size]
    contrast = float(np.ptp(image) or np.abs(image).max()) or 1.0
    # Smooth pulls move whole regions, and rough ones single pixels.
    pull = 0.5 + np.random.default_rng(0).normal(size=size)
    if is_affordable(problem):
        force = problem.block_norms.max() * norm(state.y) / len(state.y) ** 0.5
        tilt = _TILT * (force or contrast) * pull
        with serial_blas, np.errstate(all="ignore"):
            ends = [
                Newton(problem, Options(1e-5), tilt=sign * tilt).solve(None) for sign in (1, -1)
            ]
    else:
        options = Options(1e-6, threads=threads)
        ends = [
            piggyback.solve(problem, _moved(state, sign * contrast * pull), options)
            for sign in (1, -1)
        ]
    if any(end.status is not Status.CONVERGED for end in ends):
        raise NotConverged("the solves that test uniqueness did not converge")
    return bool(
        np.abs(ends[0].state.x[:size] - ends[1].state.x[:size]).max() <= _VISIBLE * contrast
    )


def _moved(state: State, change: Array) -> State:
    return State(state.x + np.pad(change, (0, len(state.x) - len(change))), state.y)
