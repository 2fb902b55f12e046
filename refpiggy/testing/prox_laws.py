"""Laws of prox maps and their Jacobians."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from hypothesis import strategies as st

from .._arguments import Array, as_numpy, positive, whole_number
from ..functions import Conjugate, Separable
from .counter_examples import Case
from .frameworks import Form
from .laws import (
    ROUNDINGS,
    Law,
    Search,
    apply_laws,
    least_eps,
    require,
    require_equal,
    require_true,
)
from .strategies import Strategy, generators, vectors

_STEPS = (1.0, 0.5, 2.0, 0.1, 10.0)
_MAGNITUDES = (1.0, 0.1, 10.0)
_LARGEST_BASIS = 24


def check_prox(
    function: Any,
    *,
    size: int | None = None,
    like: Any = None,
    value: Callable[[Any], Any] | None = None,
    jacobian: Callable[[Any, float, Any], Any] | None = None,
    conjugate: Any = None,
    scale: float = 1.0,
    tol: float | None = None,
    **search: Unpack[Search],
) -> tuple[str, ...]:
    """Apply the prox laws, and return their names; raise `BrokenLaws` if any fails.

    `function` is `prox(v, step)`, or an object with that method and perhaps `value` and
    `prox_jacobian`. It takes float64 vectors of a `size`, or arrays like the example `like`, whose
    entries are typically of size `scale`. PyTorch and JAX supply a missing `jacobian(v, step,
    direction)`. `conjugate` is the prox of f*, worked out without Moreau's identity. `tol` is the
    prox's relative accuracy, where that is coarser than its dtype.
    """
    __tracebackhide__ = True
    if (size is None) == (like is None):
        raise TypeError("give either size, or an example input as like")
    if _is_derived(function, conjugate) or _is_derived(conjugate, function):
        raise ValueError("conjugate comes from Moreau's identity, so it cannot test that identity")
    form = Form.of_input(np.zeros(whole_number("size", size)) if like is None else like)
    if value is None and _has_value(function):
        value = function.value
    jacobian = jacobian or getattr(function, "prox_jacobian", None)
    f = _ProxLaws(_prox_of("function", function), form, positive("scale", scale), least_eps(tol))

    laws = [
        Law("finiteness", f.extremes(), f.finiteness),
        Law("firm non-expansiveness", f.cases(direction=True), f.firmness),
    ]
    if value is not None:
        laws.append(Law("optimality", f.cases(True), functools.partial(f.optimality, value)))
    if conjugate is not None:
        moreau = functools.partial(f.moreau, _prox_of("conjugate", conjugate))
        laws.append(Law("Moreau's identity", f.cases(), moreau))
    if jacobian is not None or form.framework != "numpy":
        J = functools.partial(f.product, jacobian)
        laws += [
            Law("Jacobian finiteness", f.extremes(), functools.partial(f.finite_product, J)),
            Law("Jacobian differences", f.cases(True, False), functools.partial(f.differences, J)),
            Law("Jacobian symmetry", f.cases(), functools.partial(f.symmetry, J), 50),
            Law("Jacobian eigenvalues", f.cases(), functools.partial(f.eigenvalues, J), 50),
        ]
    return apply_laws(laws, search, examples=30)


def _prox_of(name: str, function: Any) -> Callable[[Any, float], Any]:
    if not callable(prox := getattr(function, "prox", function)):
        raise TypeError(f"{name} must be prox(v, step) or have that method, got {function!r}")
    return prox


def _is_derived(function: Any, source: Any) -> bool:
    if not isinstance(function, Conjugate):
        return False
    return source in (function.function, getattr(function.function, "function", function))


def _has_value(function: Any) -> bool:
    if isinstance(function, Separable):
        return all(map(_has_value, function.functions))
    return hasattr(function, "value") and not isinstance(function, Conjugate)


Product = Callable[[Array, float, Array], Array]


class _ProxLaws:
    def __init__(
        self, prox: Callable[[Any, float], Any], form: Form, scale: float, eps: float
    ) -> None:
        self._prox, self.form, self.scale = prox, form, scale
        result = Form("the result of prox", prox(form.native(np.full(form.shape, scale)), 1.0))
        self.eps = max(eps, form.eps, result.eps)

    def prox(self, v: Array, step: float) -> Array:
        return self.form.read("the result of prox", self._prox(self.form.native(v), step))

    def product(self, jacobian: Any, v: Array, step: float, direction: Array) -> Array:
        if jacobian is None:
            result = self.form.backpropagate(lambda x: self._prox(x, step), v, direction)
        else:
            result = jacobian(self.form.native(v), step, self.form.native(direction))
        return self.form.read("the result of jacobian", result)

    def cases(self, direction: bool = False, kinks: bool = True) -> Strategy[Case]:
        def build(step: float, v: Array | None, magnitude: float, rng: Any) -> Case:
            noise, other = rng.normal(size=(2, *self.form.shape))
            v = self.scale * (magnitude * noise if v is None else v)
            return {"step": step, "v": np.asarray(v), **({"d": other} if direction else {})}

        points = st.none() | vectors(self.form.shape) if kinks else st.none()
        steps, magnitudes = st.sampled_from(_STEPS), st.sampled_from(_MAGNITUDES)
        return st.builds(build, steps, points, magnitudes, generators())

    def extremes(self) -> Strategy[Case]:
        """Zero, and entries whose squares underflow or overflow."""
        huge = 1e200 if self.eps < 1e-10 else 1e25
        ones = np.ones(self.form.shape)
        alone = np.eye(1, ones.size).reshape(ones.shape)
        points = [0 * ones, alone / huge, ones / huge, alone * huge, ones * huge, -ones * huge]
        return st.sampled_from(points).map(lambda v: {"step": 1.0, "v": v})

    def rounding(self, *arrays: Array) -> float:
        """The error that one entry of a right prox may have."""
        return ROUNDINGS * self.eps * (self.scale + sum(np.abs(each).max() for each in arrays))

    def finiteness(self, step: float, v: Array) -> None:
        require_true(np.isfinite(self.prox(v, step)).all(), "prox(v) is not finite")

    def finite_product(self, J: Product, step: float, v: Array) -> None:
        require_true(np.isfinite(J(v, step, np.ones_like(v))).all(), "J(v) is not finite")

    def firmness(self, step: float, v: Array, d: Array) -> None:
        p = self.prox(v, step)
        for t in self.scale * np.array([1, 0.01]):
            q = self.prox(v + t * d, step)
            square, inner = np.sum((q - p) ** 2), t * np.sum((q - p) * d)
            error = self.rounding(v, t * d, p)
            allowed = error * np.sum(t * np.abs(d) + np.abs(q - p) + error)
            finding = f"with Δ = prox(v + {t:g} d) − prox(v), ‖Δ‖² is {square:.9g}"
            require(square - inner, allowed, f"{finding}, above ⟨Δ, {t:g} d⟩ = {inner:.9g}")

    def optimality(self, value: Callable[[Any], Any], step: float, v: Array, d: Array) -> None:
        def f(x: Array) -> float:
            return float(as_numpy("the result of value", value(self.form.native(x))))

        p = self.prox(v, step)
        if f(p) == np.inf:  # rounding may leave a right projection just outside its set
            p = p + ROUNDINGS / 4 * self.eps * (self.prox(0 * v, step) - p)
        at_p, slope = f(p), (v - p) / step
        require_true(np.isfinite(at_p), f"f(prox(v)) is {at_p}")
        for t in (1.0, -1.0, 0.03, -0.03, 0.001, -0.001):
            move = t * self.scale * d
            rivals = {f"prox(v + {t * self.scale:g} d)": self.prox(v + move, step)}
            # These leave the range of a prox that projects onto too small a set. They keep well
            # clear of the slack that `value` may grant.
            if np.abs(t * (v - p)).max() > 0.01 * self.scale:
                rivals[f"p + {t:g} (v − p)"] = p + t * (v - p)
            for name, z in rivals.items():
                if (at_z := f(z)) == np.inf:
                    continue
                tangent = at_p + np.sum(slope * (z - p))
                lever = np.sum(np.abs(slope) + np.abs(z - p) / step + self.eps * self.scale)
                allowed = self.rounding(v, p, z) * lever
                allowed += ROUNDINGS * self.eps * (abs(at_p) + abs(at_z) + self.scale * v.size)
                finding = (
                    f"with p = prox(v) and z = {name}, f(z) is {at_z:.9g}, "
                    f"below f(p) + ⟨v − p, z − p⟩ / step = {tangent:.9g}"
                )
                require(tangent - at_z, allowed, finding)

    def moreau(self, conjugate: Callable[[Any, float], Any], step: float, v: Array) -> None:
        returned = conjugate(self.form.native(v / step), 1 / step)
        p, dual = self.prox(v, step), step * self.form.read("the result of conjugate", returned)
        coarser = max(1.0, Form("the result of conjugate", returned).eps / self.eps)
        allowed = coarser * self.rounding(v, p, dual) * max(step, 1)
        require_equal(p + dual, v, allowed, ("prox(v, step) + step · prox*(v/step, 1/step)", "v"))

    def differences(self, J: Product, step: float, v: Array, d: Array) -> None:
        h = self.eps ** (1 / 3) * (np.abs(v).max() or self.scale) / 4
        trials = []
        # A wrong branch is wrong at three nearby points, while kinks spoil only some.
        for point in (v, v + 3 * h * d, v - 3 * h * d):
            behind, here, ahead = (self.prox(point + t * d, step) for t in (-h, 0, h))
            bend = np.abs(ahead - 2 * here + behind) / h
            allowed = bend + self.rounding(v, here) / (4 * h)
            trials.append((J(point, step, d), (ahead - behind) / (2 * h), allowed))
        products, quotients, allowed = np.swapaxes(trials, 0, 1)
        wrong = ~(np.abs(products - quotients) <= allowed).any(axis=0)
        sides = "J(v) d", "the central difference"
        require_equal(products[0], np.where(wrong, quotients[0], products[0]), allowed[0], sides)

    def _matrix(self, J: Product, step: float, v: Array) -> Array:
        """The Jacobian; a large one on a Krylov space, where its extreme eigenvalues show."""
        if v.size <= _LARGEST_BASIS:
            columns = [J(v, step, unit.reshape(v.shape)).ravel() for unit in np.eye(v.size)]
            return np.transpose(columns)
        rng, basis, columns = np.random.default_rng(0), np.zeros((v.size, 0)), []
        following = rng.normal(size=v.size)
        while len(columns) < _LARGEST_BASIS:
            unit = np.linalg.qr(np.column_stack([basis, following]))[0][:, -1]
            basis = np.column_stack([basis, unit])
            columns.append(J(v, step, unit.reshape(v.shape)).ravel())
            following = np.nan_to_num(columns[-1]) + 1e-6 * rng.normal(size=v.size)
        return basis.T @ np.transpose(columns)

    def symmetry(self, J: Product, step: float, v: Array) -> None:
        matrix = self._matrix(J, step, v)
        name = "J(v)" if v.size <= _LARGEST_BASIS else "J(v) on a subspace"
        require_equal(matrix, matrix.T, 4 * ROUNDINGS * self.eps, (name, "its transpose"))

    def eigenvalues(self, J: Product, step: float, v: Array) -> None:
        matrix = self._matrix(J, step, v)
        require_true(np.isfinite(matrix).all(), "J(v) is not finite")
        low, high = np.linalg.eigvalsh((matrix + matrix.T) / 2)[[0, -1]]
        finding = f"the eigenvalues of J(v) reach from {low:.9g} to {high:.9g}"
        require(max(-low, high - 1), 4 * ROUNDINGS * self.eps, finding)
