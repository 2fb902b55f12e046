"""The piggyback iteration for denoising in jitted JAX and in `torch.compile`.

Filters are sums of shifted slices, which both compilers fuse and which beat their float64
convolutions. Each peer returns a function that runs k steps and gives the images u and U.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import refpiggy as rp

jax.config.update("jax_enable_x64", True)
Run = Callable[[int], tuple[Any, Any]]
_ROOT = 0.5**0.5


class _Filters:
    """The operator of TV or TGV on lists of batched planes, in JAX or PyTorch."""

    def __init__(self, xp: Any, taps: dict[str, Any]) -> None:
        self.xp, self.L = xp, [taps["xi"], taps["eta"]]
        self.K = [taps[name] for name in ("k11", "k22", "k12") if name in taps]

    def pad(self, a: Any, rows: int, columns: int) -> Any:
        if self.xp is torch:
            return torch.nn.functional.pad(a, (columns, columns, rows, rows))
        return jnp.pad(a, [(0, 0), (rows, rows), (columns, columns)])

    def interpolate(self, h: Any, p: Any, shape: tuple[int, ...]) -> Any:
        (_, R, C), (H, W) = h.shape, shape[-2:]
        p = self.pad(p, (H + R - 1 - p.shape[1]) // 2, (W + C - 1 - p.shape[2]) // 2)[:, None]
        return sum(
            h[:, a, b, None, None] * p[..., a : a + H, b : b + W] for a, b in np.ndindex(R, C)
        )

    def gather(self, h: Any, q: Any, shape: tuple[int, ...]) -> Any:
        (n, R, C), (H, W), (rows, columns) = h.shape, q.shape[-2:], shape[-2:]
        i, j = (H + R - 1 - rows) // 2, (W + C - 1 - columns) // 2
        return sum(
            h[k, a, b] * q[:, k, i - a : i - a + rows, j - b : j - b + columns]
            for k, a, b in np.ndindex(n, R, C)
        )

    def forward(self, x: list[Any]) -> list[Any]:
        def down(a: Any) -> Any:
            return a[:, 1:] - a[:, :-1]

        def across(a: Any) -> Any:
            return a[:, :, 1:] - a[:, :, :-1]

        def less(parts: list[Any], filters: list[Any], fields: list[Any]) -> list[Any]:
            return [
                d - self.gather(h, q, d.shape)
                for d, h, q in zip(parts, filters, fields, strict=True)
            ]

        w = less([down(x[0]), across(x[0])], self.L, x[-2:])
        if not self.K:
            return w
        return less([down(w[0]), across(w[1]), _ROOT * (across(w[0]) + down(w[1]))], self.K, x[1:4])

    def backward(self, p: list[Any], shape: tuple[int, ...]) -> list[Any]:
        def up(a: Any) -> Any:
            a = self.pad(a, 1, 0)
            return a[:, :-1] - a[:, 1:]

        def back(a: Any) -> Any:
            a = self.pad(a, 0, 1)
            return a[:, :, :-1] - a[:, :, 1:]

        w = [up(p[0]) + _ROOT * back(p[2]), back(p[1]) + _ROOT * up(p[2])] if self.K else p
        pairs = zip(self.K + self.L, p[: len(self.K)] + w, strict=True)
        return [up(w[0]) + back(w[1]), *(-self.interpolate(h, a, shape) for h, a in pairs)]


def _shrink(xp: Any, v: list[Any], V: list[Any], reach: float, scale: float) -> tuple[Any, Any]:
    norm = xp.sqrt(sum(a * a for a in v))
    on = norm > reach
    inverse = 1 / xp.where(on, norm, 1.0)
    slope = xp.where(on, scale * (1 - reach * inverse), 0.0)
    products = sum(a * b for a, b in zip(v, V, strict=True))
    radial = xp.where(on, scale * reach * inverse**3 * products, 0.0)
    return [slope * a for a in v], [slope * b + radial * a for a, b in zip(v, V, strict=True)]


def _step(xp: Any, constants: Any, keeps_Kx: bool, data: Any, state: Any) -> Any:
    """`keeps_Kx` extrapolates Kx in place of x; either form can be the faster one."""
    tau, sigma, omega, weights, smoothing = constants
    taps, noisy, target = data
    op, (x, X, y, Y, Kx, KX) = _Filters(xp, taps), state
    groups = [slice(1, 4), slice(4, 6)] if op.K else [slice(1, 3)]
    pulls = op.backward(y, x[1].shape), op.backward(Y, x[1].shape)
    loss_gradient = (x[0] - target) / (noisy.shape[1] * noisy.shape[2])
    new = [(x[0] - tau[0] * (pulls[0][0] - noisy)) / (1 + tau[0])]
    NEW = [(X[0] - tau[0] * (pulls[1][0] + loss_gradient)) / (1 + tau[0])]
    for group, t, weight in zip(groups, tau[1:], weights, strict=True):
        v, V = (
            [a - t * b for a, b in zip(old[group], pull[group], strict=True)]
            for old, pull in zip((x, X), pulls, strict=True)
        )
        v, V = _shrink(xp, v, V, t * weight, 1 / (1 + t * smoothing))
        new, NEW = new + v, NEW + V

    def extrapolate(now: Any, before: Any) -> list[Any]:
        return [a + omega * (a - b) for a, b in zip(now, before, strict=True)]

    def ascend(dual: Any, now: Any, before: Any, product: Any) -> tuple[Any, Any]:
        if keeps_Kx:
            earlier, product = product, op.forward(now)
            push = extrapolate(product, earlier)
        else:
            push = op.forward(extrapolate(now, before))
        return [
            (a + sigma * b) / (1 + sigma * smoothing) for a, b in zip(dual, push, strict=True)
        ], product

    (y, Kx), (Y, KX) = ascend(y, new, x, Kx), ascend(Y, NEW, X, KX)
    return new, NEW, y, Y, Kx, KX


def _set_up(xp: Any, model: Any, dataset: rp.data.Dataset, steps: rp.Steps) -> tuple[Any, Any, Any]:
    noisy = xp.asarray(np.array([task.image for task in dataset.tasks]))  # type: ignore[attr-defined]
    taps = {name: xp.asarray(np.array(a)) for name, a in model.parameters.items() if a.ndim}
    weights = [model.alpha0, model.alpha1] if "k11" in taps else [model.weight]
    op, (count, rows, columns) = _Filters(xp, taps), noisy.shape
    x = [
        noisy,
        *(xp.asarray(np.zeros((count, len(h), rows + 2, columns + 2))) for h in op.K + op.L),
    ]
    Kx = op.forward(x)
    X, y, Y, KX = ([0 * a for a in like] for like in (x, Kx, Kx, Kx))
    tau = np.resize(steps.tau, 1 + len(weights)).tolist()
    constants = tau, float(steps.sigma[0]), steps.omega, weights, model.smoothing
    return constants, (taps, noisy, xp.asarray(np.array(dataset.targets))), (x, X, y, Y, Kx, KX)


def _jax_loop(step: Callable[[Any, Any], Any], data: Any, start: Any) -> Callable[[int], Any]:
    @jax.jit
    def loop(data: Any, state: Any, count: int) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, now: step(data, now), state)

    return lambda count: jax.block_until_ready(loop(data, start, count))


def jax_filters(model: Any, dataset: rp.data.Dataset, steps: rp.Steps, keeps_Kx: bool) -> Run:
    constants, data, start = _set_up(jnp, model, dataset, steps)
    loop = _jax_loop(functools.partial(_step, jnp, constants, keeps_Kx), data, start)
    return lambda count: tuple(side[0] for side in loop(count)[:2])


def torch_filters(model: Any, dataset: rp.data.Dataset, steps: rp.Steps) -> Run:
    constants, data, start = _set_up(torch, model, dataset, steps)
    torch.compiler.reset()
    step = torch.compile(functools.partial(_step, torch, constants, True), dynamic=False)

    @torch.no_grad()
    def run(count: int) -> tuple[Any, Any]:
        state = start
        for _ in range(count):
            state = step(data, state)
        return state[0][0], state[1][0]

    return run


def jax_shearlet(model: Any, dataset: rp.data.Dataset, steps: rp.Steps) -> Run:
    """State and adjoint share each FFT call, and bands of weight 0 are left out."""
    noisy, target = dataset.tasks[0].image, dataset.targets[0]  # type: ignore[attr-defined]
    impulse = np.eye(1, noisy.size)[0]
    responses = (model.operator(noisy.shape) @ impulse).reshape(-1, *noisy.shape)
    symbols = np.fft.rfft2(responses[model.weights > 0])
    tau, sigma = float(steps.tau[0]), float(steps.sigma[0])
    c = sigma * model.smoothing

    def step(data: Any, state: Any) -> Any:
        (symbols, noisy, target), (x, y) = data, state
        pull = jnp.fft.irfft2((symbols.conj() * jnp.fft.rfft2(y)).sum(axis=1), noisy.shape)
        drive = jnp.stack([-noisy, (x[0] - target) / noisy.size])
        new = (x - tau * (pull + drive)) / (1 + tau)
        spectrum = jnp.fft.rfft2(sigma * (new + steps.omega * (new - x)))
        v, V = y + jnp.fft.irfft2(symbols * spectrum[:, None], noisy.shape)
        room = jnp.maximum(1 - jnp.abs(v) + c, 0)
        root = jnp.sqrt(c * c + 4 * room)
        u = jnp.minimum(2 * jnp.abs(v) / (2 + c + root), 1)
        return new, jnp.stack([jnp.sign(v) * u * (2 - u), V * 4 * room / (root * (root + c))])

    start = jnp.stack([noisy, 0 * noisy]), jnp.zeros((2, len(symbols), *noisy.shape))
    loop = _jax_loop(step, jax.device_put((symbols, noisy, target)), start)
    return lambda count: tuple(loop(count)[0])
