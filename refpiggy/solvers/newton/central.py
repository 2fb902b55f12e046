"""A point of the central path, and how it moves when the problem changes.

Unlike the solution, that point is unique, and a smooth function of the parameters.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._arguments import Array
from ...threads import raise_if_cancelled, serial_blas
from ..exact import Newton
from ..outcome import NotConverged, Options
from ..problem import SaddlePoint
from .interior import interior_points
from .part import part_around


@np.errstate(all="ignore")
def central_point(
    problem: SaddlePoint, nearby: Iterable[SaddlePoint], gap: float, leading: int, near: Any = None
) -> tuple[Array, Array]:
    """The first entries of x where the gap has fallen to this share, and in each row their
    first-order change towards one of the `nearby` problems. One factorisation serves all.

    With a mask `near`, only `part_around` it is solved, and the rest stays at the cold start.
    """
    part, inside = (problem, slice(None)) if near is None else part_around(problem, near)
    cold = problem.cold_start()

    def whole(vector: Array, is_point: bool = True) -> list[Array]:
        entries = np.concatenate([cold.x * is_point, cold.y])
        entries[inside] = system.units * vector
        return np.split(entries, [len(cold.x)])

    with serial_blas:
        newton = Newton(part, Options(gap))
        system, steps = newton.system, newton.steps
        for point in interior_points(system, newton.cold / system.units, gap):
            raise_if_cancelled()
            if point.is_central:
                break
        else:
            raise NotConverged(f"the central path was lost before a gap of {gap:g}; raise gap")
        (x, y), (v, w) = whole(point.x), whole(point.x + point.s)

        def forces(each: SaddlePoint) -> Array:
            both = each.apply_transpose(y[None])[0], -each.apply(x[None])[0]
            return system.units * np.concatenate(both)[inside]

        def proximal(each: SaddlePoint) -> Array:
            both = each.g.prox(v, steps.tau), each.f_star.prox(w, steps.sigma)
            return np.concatenate(both)[inside] / system.units

        def weights(each: SaddlePoint) -> list[bytes]:
            return [a.tobytes() for f in (each.g, each.f_star) for a in f.parameters.values()]

        force, changes = forces(problem), []
        for other in nearby:
            violation, shift = forces(other) - force, np.zeros_like(force)
            if weights(other) != weights(problem):
                # From the prox without a barrier, which differs only for entries near a kink.
                shift = proximal(other) - proximal(problem)
                violation += system.skew(shift) - shift
            change = shift - system.times(point.jacobians, system.solve(violation))
            changes.append(whole(change, is_point=False)[0][:leading].copy())
    return x[:leading], np.array(changes)
