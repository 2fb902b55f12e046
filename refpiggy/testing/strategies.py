"""Hypothesis strategies. They shrink to small grids, zeros, single taps and short numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sparse
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from .._arguments import Array, Parameters, Shape, one_of, positive, whole_number
from ..functions import Box, GroupBall, GroupNorm, Quadratic
from ..models import Model
from ..models.filters import SYMMETRIES, consistent
from ..models.tgv import TGV
from ..models.tv import TV
from ..operators.builders import GRADIENT_COMPONENTS, HESSIAN_COMPONENTS, filter_box
from ..solvers.problem import SaddlePoint
from ..tasks import Denoising, Inpainting, Task

Strategy = st.SearchStrategy
_COMPONENTS = {
    1: dict(zip(("xi", "eta"), GRADIENT_COMPONENTS, strict=True)),
    2: dict(zip(("k11", "k22", "k12"), HESSIAN_COMPONENTS, strict=True)),
}
_SMOOTHINGS = (0.1, 0.01)


class Problem(NamedTuple):
    """The arguments of a gradient: `rp.gradient(*problem)`."""

    model: Model
    task: Task
    target: Array


def strategy_of(value: Any) -> Strategy[Any]:
    return value if isinstance(value, Strategy) else st.just(value)


def generators() -> Strategy[np.random.Generator]:
    """Seeded generators, for dense data without ties."""
    return st.integers(0, 2**32 - 1).map(np.random.default_rng)


def grids(min_side: int = 1, max_side: int = 9) -> Strategy[Shape]:
    """Shapes (rows, columns): thin, odd, even and non-square ones."""
    whole_number("max_side", max_side, minimum=whole_number("min_side", min_side))
    sides = st.integers(min_side, max_side)
    thin = st.just(min_side)
    return st.tuples(sides, sides) | st.tuples(thin, sides) | st.tuples(sides, thin)


def _eighths(low: float, high: float) -> Strategy[float]:
    """Numbers that float32 holds exactly, whole ones first."""
    numbers = np.arange(np.ceil(8 * low), 8 * high + 0.5) / 8
    return st.sampled_from(sorted(numbers.tolist(), key=lambda x: (x % 1 > 0, abs(x), x < 0)))


def vectors(shape: int | tuple[int, ...] | Strategy[Any]) -> Strategy[Array]:
    """Arrays of multiples of ⅛ in [−4, 4]. Zeros and ties are common, so kinks are met."""
    return arrays(np.float64, shape, elements=_eighths(-4, 4))


def images(shape: Shape | Strategy[Shape] | None = None) -> Strategy[Array]:
    """Images of multiples of ⅛ in [0, 1], on any of `grids()` by default."""
    return arrays(np.float64, grids() if shape is None else shape, elements=_eighths(0, 1))


@st.composite
def masks(draw: st.DrawFn, shape: Shape | Strategy[Shape] | None = None) -> Any:
    """Boolean masks with at least one known pixel. They shrink to all known."""
    known = ~draw(arrays(np.bool_, grids() if shape is None else shape))
    known.flat[0] |= not known.any()
    return known


def filters(
    order: int = 1,
    *,
    count: int | None = None,
    radius: int = 1,
    symmetry: str | None = None,
) -> Strategy[Parameters]:
    """Filters whose taps sum to 1: `xi` and `eta`, or for order 2 `k11`, `k22` and `k12`.

    `symmetry` is None, "transpose" or "quarter-turn". There are 1 to 4 filters by default.
    """
    one_of("order", order, _COMPONENTS)
    one_of("symmetry", symmetry, (None, *SYMMETRIES))
    whole_number("radius", radius)
    counts = st.just(4) if symmetry == "quarter-turn" else st.integers(1, 4)

    def with_count(n: int) -> Strategy[Parameters]:
        names = _COMPONENTS[order]
        parts = st.tuples(*(_taps(n, filter_box(radius, gap)) for gap in names.values()))
        return parts.map(lambda taps: consistent(dict(zip(names, taps, strict=True)), symmetry))

    return counts.flatmap(with_count) if count is None else with_count(whole_number("count", count))


def _taps(count: int, box: Shape) -> Strategy[Array]:
    def completed(taps: Array) -> Array:
        taps = taps / 8
        taps[:, box[0] // 2, box[1] // 2] += 1 - taps.sum(axis=(1, 2))
        return taps

    return arrays(np.float64, (count, *box), elements=_eighths(-0.5, 1)).map(completed)


def tv_models(
    *, smoothing: float = 0.0, symmetry: str | None = None, radius: int = 1
) -> Strategy[TV]:
    """`TV` with consistent filters."""
    return st.builds(
        lambda taps, weight: TV(**taps, weight=weight, smoothing=smoothing),
        filters(radius=radius, symmetry=symmetry),
        st.sampled_from((0.1, 0.05, 0.2)),
    )


def tgv_models(
    *, smoothing: float = 0.0, symmetry: str | None = None, radius: int = 1
) -> Strategy[TGV]:
    """`TGV` with consistent filters."""
    return st.builds(
        lambda L, K, alpha0: TGV(**L, **K, alpha1=0.1, alpha0=alpha0, smoothing=smoothing),
        *(filters(order, radius=radius, symmetry=symmetry) for order in _COMPONENTS),
        st.sampled_from((0.1, 0.05, 0.2)),
    )


def problems(
    model: Model | Strategy[Model] | None = None,
    *,
    shape: Shape | Strategy[Shape] | None = None,
    tasks: Sequence[type[Task]] = (Denoising,),
) -> Strategy[Problem]:
    """Tiny problems on images without ties; by default of smoothed TV and TGV, on 3×3 to 5×5.

    `tasks` lists `Inpainting`, or kinds that take only an image. Denoising has one solution with
    any model. Inpainting hides inner pixels only, which smoothed TV and TGV then determine.
    """
    if not tasks:
        raise ValueError("tasks is empty")
    smoothed = [kind(smoothing=eps) for kind in (tv_models, tgv_models) for eps in _SMOOTHINGS]
    return _problems(
        st.one_of(smoothed) if model is None else strategy_of(model),
        grids(3, 5) if shape is None else strategy_of(shape),
        st.sampled_from(tasks),
    )


@st.composite
def _problems(
    draw: st.DrawFn, models: Strategy[Model], shapes: Strategy[Shape], kinds: Strategy[Any]
) -> Problem:
    model, shape, kind = draw(models), draw(shapes), draw(kinds)
    image, target = draw(generators()).uniform(0.05, 1, (2, *shape)).round(3)
    if kind is not Inpainting:
        return Problem(model, kind(image), target)
    known = np.ones(shape, dtype=bool)
    if min(shape) > 2:
        known[1:-1, 1:-1] = draw(arrays(np.bool_, (shape[0] - 2, shape[1] - 2)))
        known[1, 1] = False
    return Problem(model, Inpainting(image, known), target)


def saddle_points(max_size: int = 6, *, smoothing: float = 0.5) -> Strategy[SaddlePoint]:
    """Tiny problems with a sparse K, in which g and f* are strongly convex."""
    halves = st.integers(1, whole_number("max_size", max_size, minimum=2) // 2)
    modulus = positive("smoothing", smoothing)
    duals = [
        Quadratic(weight=modulus),
        Box(-0.5, 0.5, smoothing=modulus),
        GroupBall(0.5, 2, modulus),
        GroupNorm(0.25, 2, modulus),
    ]

    def build(half: int, columns: int, f_star: Any, rng: np.random.Generator) -> SaddlePoint:
        entries = rng.normal(size=(2 * half, columns)).round(2)
        entries[rng.random(entries.shape) < 0.3] = 0
        entries[0, 0] = 1
        g = Quadratic(rng.normal(size=columns).round(3))
        return SaddlePoint(sparse.csr_array(entries), g, f_star)

    return st.builds(build, halves, st.integers(1, max_size), st.sampled_from(duals), generators())
