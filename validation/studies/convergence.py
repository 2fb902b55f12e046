"""The paper's findings on TV denoising: linear convergence, a lagging adjoint, and gradients that
stay usable as the smoothing goes to 0."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import refpiggy as rp

from ..examples import Example, distance, example
from ..findings import Finding, at_least, at_most, output_path

_SMOOTHING = 0.03
_FITTED_GAPS = 1e-12, 1e-6  # the active set has settled, and rounding does not show yet
_EVERY = 5


class _Gaps:
    """Primal minus dual energy, for smoothed TV denoising and for its quadratic adjoint problem."""

    def __init__(self, case: Example, solution: rp.State) -> None:
        model: Any = case.model
        self.K, self.z = model.problem(case.task).K.tocsr(), case.task.image.ravel()
        self.weight, self.smoothing = model.weight, model.smoothing
        u, q = self._split(solution.x)
        self.drive = (u - case.target.ravel()) / u.size
        # The Hessian of g is ε along each vector of q, larger across it, and infinite where q = 0.
        lengths = np.linalg.norm(q, axis=0)
        self.active = lengths > 1e-9
        self.along = q[:, self.active] / lengths[self.active]
        across = self.smoothing + self.weight / lengths[self.active]
        self.curvatures = np.stack([np.full_like(across, self.smoothing), across])

    def _split(self, x: Any) -> tuple[Any, Any]:
        return x[: self.z.size], x[self.z.size :].reshape(2, -1)

    def _coupling(self, x: Any, y: Any) -> float:
        return (np.sum((self.K @ x) ** 2) / self.smoothing + self.smoothing * (y @ y)) / 2

    def _turned(self, vectors: Any) -> Any:
        (a, b), (c, s) = vectors[:, self.active], self.along
        return np.stack([a * c + b * s, b * c - a * s])

    def saddle_point(self, state: Any) -> float:
        (u, q), (by_u, by_q) = self._split(state.x), self._split(self.K.T @ state.y)
        g = np.sum((u - self.z) ** 2 / 2) + self.weight * np.linalg.norm(q, axis=0).sum()
        g += self.smoothing / 2 * np.sum(q**2)
        excess = np.maximum(np.linalg.norm(by_q, axis=0) - self.weight, 0)
        conjugate = by_u @ (by_u / 2 - self.z) + excess @ excess / (2 * self.smoothing)
        return g + conjugate + self._coupling(state.x, state.y)

    def adjoint(self, state: Any) -> float:
        (U, Q), (by_U, by_Q) = self._split(state.X), self._split(self.K.T @ state.Y)
        g = U @ (U / 2 + self.drive) + np.sum(self.curvatures * self._turned(Q) ** 2) / 2
        conjugate = np.sum((by_U + self.drive) ** 2) + np.sum(
            self._turned(by_Q) ** 2 / self.curvatures
        )
        feasible = np.concatenate([U, (Q * self.active).ravel()])
        return g + conjugate / 2 + self._coupling(feasible, state.Y)


def _linear_convergence(shape: tuple[int, int], axes: Axes) -> Iterator[Finding]:
    case = example("TV", "Denoising", shape, _SMOOTHING)
    gaps = _Gaps(case, rp.solve(*case[:2], method="exact", tol=1e-12).state)
    mu = 2 * _SMOOTHING / case.model.problem(case.task).K.norm_bound()
    steps = rp.Steps(mu / (2 * _SMOOTHING), mu / (2 * _SMOOTHING), 1 / (1 + mu))
    states: list[rp.State] = []
    rp.gradient(
        *case,
        iterations=round(32 / mu),
        steps=steps,
        every=_EVERY,
        callback=lambda progress: states.append(progress.state()),
    )
    counts, needed = _EVERY * np.arange(1, len(states) + 1), []
    for name, gap in (("saddle point", gaps.saddle_point), ("adjoint", gaps.adjoint)):
        curve = np.array([gap(state) for state in states])
        curve /= curve[0]
        fitted = (curve > _FITTED_GAPS[0]) & (curve < _FITTED_GAPS[1])
        line = np.corrcoef(counts[fitted], np.log(curve[fitted]))[0, 1]
        rate = -np.polyfit(counts[fitted], np.log(curve[fitted]), 1)[0] / np.log1p(mu)
        needed.append(counts[fitted][-1])
        yield at_most(f"{name}: the gap vanishes", abs(curve[-1]), _FITTED_GAPS[0])
        yield at_least(f"{name}: log gap is a line (R²)", line**2, 0.97)
        yield at_least(f"{name}: rate over the proved rate", rate, 1.0)
        axes.semilogy(counts[curve > 1e-13], curve[curve > 1e-13], label=name)
    yield at_least(
        "the adjoint lags: ratio of steps to a gap of 1e-12", needed[1] / needed[0], 1.02
    )
    axes.semilogy(counts, steps.omega**counts, "k:", label="proved rate $ω^k$")
    axes.set(xlabel="iteration", ylabel="primal-dual gap, relative to its start", ylim=(1e-12, 10))
    axes.set_title(f"Smoothing {_SMOOTHING:g}")


def _vanishing_smoothing(shape: tuple[int, int], quick: bool, axes: Axes) -> Iterator[Finding]:
    smoothings = np.logspace(-1, -7, 3 if quick else 13)
    cases = [example("TV", "Denoising", shape, each) for each in (*smoothings, 0.0)]
    exact = [rp.gradient(*case, method="exact").grads for case in cases]
    bias = [distance(each, exact[-1]) for each in exact[:-1]]
    axes.loglog(smoothings, bias, "k:", label="exact gradient against that at ε = 0")
    yield at_most("the gradient at ε = 1e-7 is that at ε = 0", bias[-1], 1e-3)
    for budget, limit in ((1000, 0.25), (10_000, 0.01)):
        reached = [rp.gradient(*case, iterations=budget).grads for case in cases]
        errors = list(map(distance, reached, exact))
        (line,) = axes.loglog(smoothings, errors[:-1], ".-", label=f"piggyback, {budget:,} steps")
        axes.plot(smoothings[-1] / 5, errors[-1], "*", color=line.get_color())
        yield at_most(f"{budget:,} steps: largest error from ε = 0.1 to 0", np.max(errors), limit)
    axes.set(xlabel="smoothing ε (★: ε = 0)", ylabel="relative error of the gradient")
    axes.set(title="Smoothing going to 0", ylim=(1e-9, 3))
    axes.invert_xaxis()


def run(quick: bool) -> Iterator[Finding]:
    shape = (6, 8) if quick else (24, 32)
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2)
    yield from _linear_convergence(shape, left)
    yield from _vanishing_smoothing(shape, quick, right)
    if not quick:
        left.legend()
        right.legend(fontsize=8)
        figure.savefig(output_path("convergence.png"), dpi=100)
