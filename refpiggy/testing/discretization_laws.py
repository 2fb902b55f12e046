"""Laws of discretizations of TV and TGV."""

import functools
from collections.abc import Callable, Collection
from typing import Any, Unpack

import numpy as np
from hypothesis import strategies as st

from .._arguments import Array, Shape, as_numpy, one_of, positive, whole_number
from ..models import Model
from ..models.tgv import TGV
from ..models.tv import TV
from . import strategies
from .continuum import bump, bump_variation, dual_value
from .counter_examples import Case
from .frameworks import Form, precision_of
from .laws import ROUNDINGS, Law, Search, apply_laws, least_eps, require, require_equal
from .strategies import Strategy, generators, strategy_of

Value = Callable[[Array], float]
_MOVES: dict[str, Callable[[Array], Array]] = {"transpose": np.transpose, "quarter-turn": np.rot90}
_SOLVER_ACCURACY = 1e-7
_EFFORT = 12  # each try may be a solve
_LIMIT_ACCURACY = 0.01
_LARGEST_FINE_ERROR = 0.1


def check_discretization(
    regularizer: Model | Callable[[Any], Any],
    *,
    like: Any = None,
    order: int | None = None,
    weight: float | None = None,
    dual: Model | Callable[[Any], Any] | None = None,
    symmetries: str | Collection[str] = (),
    grids: Strategy[Shape] | Shape | None = None,
    finest: int = 32,
    tol: float | None = None,
    **search: Unpack[Search],
) -> tuple[str, ...]:
    """Apply the discretization laws, and return their names; raise `BrokenLaws` if any fails.

    `regularizer` is a model, taken without smoothing, or `value(image)` for images of any size and
    of the kind of `like`. A function stands for `weight` · TV (`order=1`) or for TGV with alpha0 =
    `weight` (`order=2`). `dual` gives the dual value, or is the `TV` or `TGV` that defines it.
    `tol` is the relative accuracy of values, where that is coarser than their dtype.
    """
    __tracebackhide__ = True
    filtered = regularizer if isinstance(regularizer, TV | TGV) else None
    dual = filtered if dual is None else dual
    if filtered is None and isinstance(dual, TV | TGV):
        filtered = dual
    known = filtered or regularizer
    order = (2 if isinstance(known, TGV) else 1) if order is None else order
    one_of("order", order, (1, 2))
    weight = getattr(known, "alpha0", getattr(known, "weight", 1.0)) if weight is None else weight
    weight, finest = positive("weight", weight), whole_number("finest", finest, minimum=8)
    shapes = strategies.grids(order + 1, 6) if grids is None else strategy_of(grids)

    value, accuracy = _value_of("regularizer", regularizer, like)
    R = _ValueLaws(value, weight, max(accuracy, ROUNDINGS * least_eps(tol)), shapes)
    laws = [Law("tap sums", *_tap_sums(filtered), effort=0)] if filtered else []
    laws += [
        Law("homogeneity", R.cases("u", a=(2.0, 0.01, 30.0)), R.homogeneity, _EFFORT),
        Law("convexity", R.cases("u", "d", t=(1.0, 0.1)), R.convexity, _EFFORT),
        Law("constants", R.cases("u", offset=(1.0, -3.0)), R.unchanged, _EFFORT),
    ]
    if order == 2:
        slopes = ((1, 0), (0, 1), (0.5, -0.25))
        laws.append(Law("affine images", R.cases("u", slopes=slopes), R.unchanged, _EFFORT))
    if dual is not None:
        duality = functools.partial(R.duality, *_dual_of(dual, like))
        laws.append(Law("duality", R.cases("u"), duality, _EFFORT))
    for name in [symmetries] if isinstance(symmetries, str) else symmetries:
        one_of("each of symmetries", name, _MOVES)
        laws.append(Law(name, R.cases("u"), functools.partial(R.invariance, name), _EFFORT))
    limits = _limits(regularizer, value, order, weight, finest)
    terms = st.sampled_from(list(limits)).map(lambda term: {"limit": term})
    laws.append(Law("refinement", terms, functools.cache(lambda limit: limits[limit]())))
    return apply_laws(laws, search, examples=8)


def _value_of(name: str, subject: Any, like: Any) -> tuple[Value, float]:
    """The value on float64 images, and its relative accuracy."""
    if isinstance(subject, Model):
        model = subject.replace(smoothing=0.0) if "smoothing" in subject.settings else subject
        return model.value, max(_SOLVER_ACCURACY, ROUNDINGS * _precision(subject))
    if not callable(subject):
        raise TypeError(f"{name} must be a model or a function of an image, got {subject!r}")
    like = np.zeros((1, 1)) if like is None else like

    def evaluate(u: Array) -> Any:
        result = as_numpy(f"the result of {name}", subject(Form.of_input(like, u.shape).native(u)))
        if result.size != 1:
            raise ValueError(f"{name} must return one number, not shape {result.shape}")
        return result

    eps = max(Form.of_input(like).eps, precision_of(name, evaluate(bump(4)).dtype))
    return lambda u: float(evaluate(u).item()), ROUNDINGS * eps


def _dual_of(dual: Any, like: Any) -> tuple[Value, float]:
    if isinstance(dual, TV | TGV):
        return functools.partial(dual_value, dual), _SOLVER_ACCURACY
    return _value_of("dual", dual, like)


def _filters(model: Model) -> dict[str, Array]:
    return {name: taps for name, taps in model.parameters.items() if taps.ndim == 3}


def _precision(model: Model) -> float:
    """Models hold float64, but filters that came as float32 still show it."""
    is_single = all((taps.astype(np.float32) == taps).all() for taps in _filters(model).values())
    return precision_of("filters", np.float32 if is_single else np.float64)


def _tap_sums(model: Model) -> tuple[Strategy[Case], Callable[[], None]]:
    def check() -> None:
        for name, taps in _filters(model).items():
            allowed = ROUNDINGS * _precision(model) * np.abs(taps).sum(axis=(1, 2))
            require_equal(taps.sum(axis=(1, 2)), 1, allowed, (f"{name}'s sum", "consistency's"))

    return st.just({}), check


def _limits(
    subject: Any, value: Value, order: int, weight: float, finest: int
) -> dict[str, Callable[[], None]]:
    """With weights fixed in pixels, TGV tends to α₀ ∫|∇²u|; with a huge α₀, it is α₁ TV."""
    values = {order: (value, weight)}
    if isinstance(subject, TV):
        values[1] = functools.partial(subject.replace(smoothing=0.0).value, tol=1e-3), weight
    if isinstance(subject, TGV):
        # Both terms' filters are tested, each under weights that reach its limit soon.
        for term, (alpha1, alpha0) in {1: (1.0, 4.0 * finest), 2: (10.0, 1.0)}.items():
            model = subject.replace(alpha1=alpha1, alpha0=alpha0, smoothing=0.0)
            values[term] = functools.partial(model.value, tol=1e-3), 1.0
    names = {1: "∫|∇u|", 2: "∫|∇²u|"}
    return {names[k]: functools.partial(_converges, *values[k], k, finest) for k in sorted(values)}


def _converges(value: Value, weight: float, order: int, finest: int) -> None:
    sizes = finest // 2, finest
    coarse, fine = (
        value(bump(n)) * float(n) ** (order - 2) / (weight * bump_variation(order)) for n in sizes
    )
    # At first order or faster, no more than the last change is still to come.
    nearest = np.median([1, fine, fine + 1.1 * (fine - coarse)])
    finding = (
        f"on u = sin³(πx) sin³(πy), the value is {coarse:.4g} times the limit with {sizes[0]} "
        f"pixels a side, and {fine:.4g} times with {sizes[1]}"
    )
    require(abs(fine - 1), _LARGEST_FINE_ERROR, finding)
    require(abs(nearest - 1), _LIMIT_ACCURACY, finding)


class _ValueLaws:
    def __init__(
        self, value: Value, weight: float, accuracy: float, grids: Strategy[Shape]
    ) -> None:
        self.value, self.weight, self.accuracy, self.grids = value, weight, accuracy, grids

    def cases(self, *images: str, **choices: tuple[Any, ...]) -> Strategy[Case]:
        def build(grid: Shape, rng: np.random.Generator, **chosen: Any) -> Case:
            return {**chosen, **{name: rng.random(grid).round(2) for name in images}}

        options = {name: st.sampled_from(values) for name, values in choices.items()}
        return st.builds(build, self.grids, generators(), **options)

    def size(self, *images: Array) -> float:
        """About the most that images of this magnitude can cost."""
        return self.weight * sum(u.size * float(np.abs(u).max()) for u in images)

    def _same(self, left: float, right: float, size: float, sides: tuple[str, str]) -> None:
        allowed = self.accuracy * (size + min(abs(left), abs(right)))
        require_equal(left, right, allowed, sides)

    def homogeneity(self, a: float, u: Array) -> None:
        self._same(self.value(a * u), a * self.value(u), self.size(a * u), ("R(a u)", "a R(u)"))

    def convexity(self, t: float, u: Array, d: Array) -> None:
        middle, mean = self.value(u), (self.value(u + t * d) + self.value(u - t * d)) / 2
        finding = f"R(u) is {middle:.9g}, above the mean {mean:.9g} of R(u ± t d)"
        require(middle - mean, self.accuracy * (self.size(u, d) + abs(mean)), finding)

    def unchanged(self, u: Array, offset: float = 0, slopes: Shape = (0, 0)) -> None:
        free = np.fromfunction(lambda i, j: offset + slopes[0] * i + slopes[1] * j, u.shape)
        name, size = "offset" if offset else "slopes · (i, j)", self.size(u, free)
        self._same(self.value(free), 0, size, (f"R({name})", "the right value"))
        self._same(self.value(u + free), self.value(u), size, (f"R(u + {name})", "R(u)"))

    def duality(self, dual: Value, accuracy: float, u: Array) -> None:
        primal = self.value(u)
        allowed = max(accuracy, self.accuracy) * (self.size(u) + abs(primal))
        require_equal(primal, dual(u), allowed, ("the primal value", "the dual value"))

    def invariance(self, name: str, u: Array) -> None:
        moved = _MOVES[name](u)
        self._same(self.value(moved), self.value(u), self.size(u), (f"R of u's {name}", "R(u)"))
