"""Every method against gradients that are known in closed form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import refpiggy as rp
from refpiggy.functions import Box, GroupBall, Quadratic

from ..examples import METHODS, distance
from ..findings import Finding, at_most


class Known(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    loss: float
    grads: dict[str, Any]


def _step(size: int, weight: float) -> Known:
    """Denoising moves both halves of a step towards each other by 2 · weight / size."""
    image = np.tile(np.arange(size) >= size // 2, (size, 1)).astype(float)
    arguments = rp.TV.forward(weight), rp.Denoising(image), image
    grads = {"weight": 4 * weight / size**2}
    return Known(f"TV of a {size}x{size} step", arguments, 2 * weight**2 / size**2, grads)


def _quadratic(rng: np.random.Generator) -> Known:
    """g = a/2 ‖x − z‖² and f* = b/2 ‖y‖² give y = Kx / b and (a + KᵀK / b) x = az."""
    K, z, a, b = rng.normal(size=(3, 4)), rng.normal(size=4), 1.3, 0.7
    by_x, by_y = rng.normal(size=4), rng.normal(size=3)
    system = a * np.eye(4) + K.T @ K / b
    x = np.linalg.solve(system, a * z)
    y, w = K @ x / b, np.linalg.solve(system, by_x + K.T @ by_y / b)
    rest = (by_y - K @ w) / b
    grads = {"K": np.outer(rest, x) - np.outer(y, w), "z": a * w, "a": w @ (z - x), "b": -rest @ y}
    g, f_star = Quadratic(z, a).named(center="z", weight="a"), Quadratic(0.0, b).named(weight="b")
    arguments = rp.SaddlePoint(K, g, f_star), lambda x, y: (by_x @ x + by_y @ y, by_x, by_y)
    return Known("a quadratic with a loss on x and y", arguments, float(by_x @ x + by_y @ y), grads)


def _soft_threshold(rng: np.random.Generator) -> Known:
    """With K = I and y in a box, x = z − clip(z, lower, upper)."""
    z, target = np.array([-2.0, -0.1, 0.3, 0.9, 1.7]), rng.normal(size=5)
    error = z - np.clip(z, -0.4, 0.6) - target
    grads = {"lower": -np.mean(error * (z < -0.4)), "upper": -np.mean(error * (z > 0.6))}
    box = Box(-0.4, 0.6).named(lower="lower", upper="upper")
    arguments = rp.SaddlePoint(np.eye(5), Quadratic(z), box), target
    return Known("soft thresholding", arguments, np.mean(error**2) / 2, grads)


def _group_shrinkage(rng: np.random.Generator) -> Known:
    """With K = I and y in discs, each pair of z moves towards 0 by the radius."""
    z, target = np.array([[3.0, 0.2, -1.0], [4.0, -0.3, 1.0]]), rng.normal(size=(2, 3))
    lengths = np.linalg.norm(z, axis=0)
    error = z * np.maximum(1 - 0.8 / lengths, 0) - target
    grads = {"radius": -np.mean(error * z / lengths * (lengths > 0.8))}
    problem = rp.SaddlePoint(np.eye(6), Quadratic(z), GroupBall(0.8).named(radius="radius"))
    return Known("group shrinkage", (problem, target), np.mean(error**2) / 2, grads)


def run(quick: bool) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    cases = [_step(4, 0.4), _quadratic(rng), _soft_threshold(rng), _group_shrinkage(rng)]
    for known in cases if quick else [*cases, _step(24, 1.0)]:
        errors = {}
        for method in METHODS:
            result = rp.gradient(*known.arguments, method=method, wrt=list(known.grads), tol=1e-9)
            grads = {k: v.toarray() if k == "K" else v for k, v in result.grads.items()}
            errors[method] = np.max(
                [distance(grads, known.grads), abs(result.loss / known.loss - 1)]
            )
        by_differences = errors.pop("finite-difference")
        yield at_most(f"{known.name}: adjoint methods", np.max(list(errors.values())), 1e-7)
        yield at_most(f"{known.name}: finite differences", by_differences, 1e-6)
