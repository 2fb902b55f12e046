"""The blocks of an interior-point method: each keeps a pair (x, s) near the graph s ∈ ∂f(x).

All are in the units of `System`. `linearize` gives A and `offset` gives a, such that a step keeps
dx = A (dx + ds) + a. Functions with no barrier here are linearised through their prox.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arguments import Array
from ...functions import L1, Box, Function, GroupBall, GroupNorm, Poisson, SmoothAbsConjugate
from .jacobians import Jacobian


class Barrier:
    """No barrier: exact for affine prox maps, and a semismooth Newton step for others."""

    degree = 0

    def __init__(self, x: Array, prox: Callable[[Array], tuple[Array, Jacobian]]) -> None:
        self._prox = prox
        self.x = prox(x)[0]
        self.s = x - self.x

    def gap(self, length: float = 0.0) -> float:
        """The complementarity gap after a step of this length."""
        return 0.0

    def linearize(self) -> Jacobian:
        self._proximal, jacobian = self._prox(self.x + self.s)
        return jacobian

    def offset(self, target: float, correct: bool) -> Array:
        """Aim at a gap of `target` a degree; `correct` adds Mehrotra's term for the last step."""
        return self._proximal - self.x

    def longest_step(self, dx: Array, ds: Array) -> float:
        """Take a direction, and return how far it stays inside."""
        self._dx, self._ds = dx, ds
        return np.inf

    def advance(self, length: float) -> None:
        self.x, self.s = self.x + length * self._dx, self.s + length * self._ds


def _to_zero(values: Array, changes: Array) -> float:
    return 1 / max(float((-changes / values).max(initial=0.0)), 1e-300)


class Bounds(Barrier):
    """A smooth term, with `slopes` giving its derivatives, on lower ≤ x ≤ upper.

    `pull` adds −pull · log(x − lower), which a barrier treats as a gap that stays.
    """

    def __init__(
        self,
        x: Array,
        bounds: tuple[Array | float, Array | float],
        slopes: Callable[[Array], tuple[Array, Array | float]],
        gap: float,
        pull: Array | float = 0.0,
    ) -> None:
        lower, upper = (np.broadcast_to(each, x.shape) for each in bounds)
        self._fixed, self._slopes = lower == upper, slopes
        inset = np.minimum((upper - lower) / 2, gap**0.5)
        self.x = np.clip(x, lower + inset, upper - inset)
        low, high = (np.flatnonzero(np.isfinite(each) & ~self._fixed) for each in (lower, upper))
        self._entries = np.concatenate([low, high])
        self._signs = np.repeat([1.0, -1.0], [len(low), len(high)])
        self._slack = np.concatenate([(self.x - lower)[low], (upper - self.x)[high]])
        self._pull = np.concatenate([np.broadcast_to(pull, x.shape)[low], np.zeros(len(high))])
        self._force = (gap + self._pull) / self._slack
        self._dslack = self._dforce = np.zeros_like(self._slack)
        self.degree = len(self._entries)
        self.s = slopes(self.x)[0] - self._gather(self._signs * self._force)

    def _gather(self, values: Array) -> Any:
        return np.bincount(self._entries, values, len(self.x))

    def gap(self, length: float = 0.0) -> float:
        products = (self._slack + length * self._dslack) * (self._force + length * self._dforce)
        return float(np.abs(products - self._pull).sum())

    def linearize(self) -> Jacobian:
        self._gradient, curvature = self._slopes(self.x)
        stiffness = curvature + self._gather(self._force / self._slack)
        self._slope = np.where(self._fixed, 0.0, 1 / (1 + stiffness))
        return Jacobian.diagonal(self._slope)

    def offset(self, target: float, correct: bool) -> Array:
        self._aim = (target + self._pull - correct * self._dslack * self._dforce) / self._slack
        return self._slope * (self.s - self._gradient + self._gather(self._signs * self._aim))

    def longest_step(self, dx: Array, ds: Array) -> float:
        super().longest_step(dx, ds)
        self._dslack = self._signs * dx[self._entries]
        self._dforce = self._aim - self._force * (1 + self._dslack / self._slack)
        return min(_to_zero(self._slack, self._dslack), _to_zero(self._force, self._dforce))

    def advance(self, length: float) -> None:
        super().advance(length)
        self._slack = self._slack + length * self._dslack
        self._force = self._force + length * self._dforce


def _inner(a: Array, b: Array) -> Array:
    return np.einsum("dn,dn->n", a, b)


def _lorentz(a: Array, b: Array) -> Array:
    return a[0] * b[0] - _inner(a[1:], b[1:])


def _to_cone_boundary(point: Array, change: Array) -> float:
    size = _lorentz(point, point)
    linear, square = _lorentz(point, change) / size, _lorentz(change, change) / size
    worst = np.sqrt(np.maximum(linear * linear - square, 0)) - linear
    return 1 / max(float(worst.max(initial=0.0)), 1e-300)


class Cones(Barrier):
    """A group norm or a ball, plus smoothing/2 · ‖x‖², with Nesterov and Todd's scaling.

    Both join a point b of the ball to a normal c there, as the second-order cone pair
    ball = (radius, b) and normal = (t, −c). For a ball b is x; for a norm c is x − center.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        radius: float,
        smoothing: float,
        center: Array | None,
        gap: float,
    ) -> None:
        self._is_norm, self._smoothing, self.degree = center is not None, smoothing, shape[1]
        self._ball, self._normal, self._dball, self._dnormal = np.zeros((4, shape[0] + 1, shape[1]))
        self._ball[0], self._normal[0] = radius, gap / radius
        self.s = np.zeros(shape[0] * shape[1])
        self.x = self.s + (0.0 if center is None else center)

    def gap(self, length: float = 0.0) -> float:
        moved = self._ball + length * self._dball, self._normal + length * self._dnormal
        return float(np.einsum("dn,dn->", *moved))

    def _scale(self, vector: Array, sign: float = 1.0) -> Array:
        """W times a vector, or with sign −1 its inverse."""
        w, result = self._w, np.empty_like(vector)
        along = sign * _inner(w[1:], vector[1:])
        result[0] = w[0] * vector[0] + along
        np.multiply(w[1:], sign * (vector[0] + along / (1 + w[0])), out=result[1:])
        result[1:] += vector[1:]
        result *= self._eta if sign > 0 else 1 / self._eta
        return result

    def linearize(self) -> Jacobian:
        sizes = [np.sqrt(_lorentz(each, each)) for each in (self._ball, self._normal)]
        ball, normal = self._ball / sizes[0], self._normal / sizes[1]
        twice_gamma = np.sqrt(2 + 2 * _inner(ball, normal))
        ball[1:] *= -1
        self._w, self._eta = (normal + ball) / twice_gamma, np.sqrt(sizes[1] / sizes[0])
        self._lambda, self._determinant = self._scale(self._ball), sizes[0] * sizes[1]
        squares = _inner(self._w[1:], self._w[1:])
        directions = self._w[1:] / (np.sqrt(squares) + 1e-300)
        # dc = M db − aim
        M = Jacobian(self._eta**2, (self._eta**2 * (1 + 2 * squares))[None], directions[None])
        growth = 1 + self._smoothing
        if self._is_norm:
            self._response = M.mapped(lambda m: -1 / (1 + growth * m))
            return M.mapped(lambda m: m / (1 + growth * m))
        self._response = M.mapped(lambda m: 1 / (growth + m))
        return self._response

    def offset(self, target: float, correct: bool) -> Array:
        aim, self._gap_change = -self._normal, -_inner(self._ball, self._normal)
        if correct or target:
            wanted = np.zeros_like(self._ball)
            if correct:
                a, b = self._scale(self._dball), self._scale(self._dnormal, -1.0)
                wanted[0], wanted[1:] = -_inner(a, b), -(a[0] * b[1:] + b[0] * a[1:])
            wanted[0] += target
            self._gap_change += wanted[0]
            first = _lorentz(self._lambda, wanted) / self._determinant
            wanted[0], wanted[1:] = first, (wanted[1:] - first * self._lambda[1:]) / self._lambda[0]
            aim += self._scale(wanted)
        return self._response.times(aim[1:].ravel())

    def longest_step(self, dx: Array, ds: Array) -> float:
        super().longest_step(dx, ds)
        pair = [each.reshape(-1, self.degree) for each in (dx, ds - self._smoothing * dx)]
        db, dc = pair[::-1] if self._is_norm else pair
        self._dball[1:], self._dnormal[1:] = db, -dc
        # From the linearised gap: going through W would multiply rounding errors by 1 / gap.
        self._dnormal[0] = (
            self._gap_change + _inner(self._ball[1:], dc) - _inner(self._normal[1:], db)
        ) / self._ball[0]
        return min(
            _to_cone_boundary(self._ball, self._dball),
            _to_cone_boundary(self._normal, self._dnormal),
        )

    def advance(self, length: float) -> None:
        super().advance(length)
        self._ball += length * self._dball
        self._normal += length * self._dnormal


def barrier_for(function: Function, x: Array, step: float, gap: float) -> Barrier | None:
    """The barrier of a function near x, with about this gap a degree, if it has one."""
    unit = step**0.5
    match function:
        case GroupNorm(weight=weight, components=d) if weight and len(x):
            return Cones((d, len(x) // d), weight * unit, function.smoothing * step, 0 * x, gap)
        case GroupBall(radius=radius, components=d) if radius and len(x):
            return Cones((d, len(x) // d), radius / unit, function.smoothing * step, None, gap)
        case L1(center=center) if len(x):
            return Cones((1, len(x)), unit, 0.0, center.ravel() / unit, gap)
        case Box(lower=lower, upper=upper, linear=linear, smoothing=smoothing):
            bounds = lower.ravel() / unit, upper.ravel() / unit
            slope, stiffness = unit * linear.ravel(), step * smoothing
            return Bounds(x, bounds, lambda at: (slope + stiffness * at, stiffness), gap)
        case Poisson(counts=counts):
            return Bounds(x, (0.0, np.inf), lambda at: (0 * at + unit, 0.0), gap, counts.ravel())
        case SmoothAbsConjugate(smoothing=smoothing):

            def slopes(at: Array) -> tuple[Array, Array]:
                root = np.sqrt(np.maximum(1 - unit * np.abs(at), 1e-16))
                return smoothing * step * at / (1 + root), smoothing * step / (2 * root)

            return Bounds(x, (-1 / unit, 1 / unit), slopes, gap)
    return None
