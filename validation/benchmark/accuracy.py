"""Time to a given accuracy. A peer is told how many steps it needs; we stop by our residuals."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import skimage.restoration

import refpiggy as rp

from .measuring import Row, fastest, gradient_error, photographs, ratio_row, require_agreement, rms

_GRADIENT_ERROR = 1e-4


def _least_steps(advance: Callable[[Any, int], tuple[Any, float]], error: float, block: int) -> int:
    """How many steps bring the error down, to within 5%."""
    result, done = None, 0
    while True:
        count = max(block, done // 20)
        (result, now), done = advance(result, count), done + count
        if now <= error or done > 400_000:
            return done


def _time_to_gradient(name: str, model: Any) -> Row:
    from .array_peers import jax_filters

    dataset = photographs(1, (60, 68))
    truth = rp.gradient(model, *dataset, method="exact").grads
    # The published rule, with both moduli equal to the smoothing.
    norm = model.problem(dataset.tasks[0]).K.norm_bound()
    steps = rp.Steps(1 / norm, 1 / norm, 1 / (1 + 2 * model.smoothing / norm))

    def advance(start: Any, count: int) -> tuple[Any, float]:
        result = rp.gradient(model, *dataset, iterations=count, steps=steps, start=start)
        return result, gradient_error(result.grads, truth)

    needed = _least_steps(advance, _GRADIENT_ERROR, 500)
    peers = [jax_filters(model, dataset, steps, keeps) for keeps in (True, False)]
    peer = min(fastest(*(functools.partial(run, 1000) for run in peers))) * needed / 1000
    times = {}
    for method, tols in (("piggyback", (1e-4, 3e-5, 1e-5)), ("exact", (1e-3, 1e-4, 1e-6))):
        for tol in tols:
            run = functools.partial(rp.gradient, model, *dataset, method=method, tol=tol)
            if gradient_error(run().grads, truth) <= _GRADIENT_ERROR:
                times[method] = fastest(run, rounds=2)[0]
                break
    method = min(times, key=times.__getitem__)
    label = f"{name} gradient within 1e-4, 60×68, ε = 1e-3"
    row = ratio_row(label, times[method], peer, f"JAX, {needed:,} steps", "s", 20)
    return row._replace(ours=", ".join(f"{time:.3g} s ({each})" for each, time in times.items()))


def gradients() -> Iterator[Row]:
    yield _time_to_gradient("TV (4)", rp.TV.random(4, smoothing=1e-3))
    yield _time_to_gradient("TGV (4 + 4)", rp.TGV.random(4, 4, smoothing=1e-3))


def exact() -> Iterator[Row]:
    """Both errors are against central differences of the loss. CVXPY's set-up is not timed."""
    cvxpy: Any = importlib.import_module("cvxpy")

    model, ((task,), (target,)) = rp.TV.random(4), photographs(1, (30, 34))
    F, noisy = model.operator(target.shape), task.image.ravel()  # type: ignore[attr-defined]
    taps = np.concatenate([model.xi.ravel(), model.eta.ravel()])
    theta = cvxpy.Parameter(len(taps), value=taps)
    u, q = cvxpy.Variable(noisy.size), cvxpy.Variable((2, F.shape[0] // 2))
    halves = np.eye(len(taps)).reshape(len(taps), 2, -1)
    units = [{"xi": a.reshape(-1, 2, 3), "eta": b.reshape(-1, 3, 2)} for a, b in halves]
    flat = cvxpy.vec(q, order="C")
    gathered = sum(
        theta[k] * (F.with_parameters(unit).tocsr().T @ flat) for k, unit in enumerate(units)
    )
    cost = cvxpy.sum_squares(u - noisy) / 2 + model.weight * cvxpy.sum(cvxpy.norm(q, axis=0))
    constraint = gathered == rp.operators.differences(target.shape).tocsr() @ u
    problem = cvxpy.Problem(cvxpy.Minimize(cost), [constraint])

    def peer() -> None:
        problem.solve(requires_grad=True, solve_method="CLARABEL")
        u.gradient, q.gradient = (u.value - target.ravel()) / noisy.size, np.zeros(q.shape)
        problem.backward()

    run = functools.partial(rp.gradient, model, task, target, wrt=["xi", "eta"])
    ours, theirs = fastest(functools.partial(run, method="exact"))[0], fastest(peer, rounds=1)[0]
    truth = run(method="finite-difference").grads
    peer_grads = dict(zip(("xi", "eta"), np.split(theta.gradient, 2), strict=True))
    errors = [gradient_error(each, truth) for each in (run(method="exact").grads, peer_grads)]
    label = f"Exact gradient, non-smooth TV (4), 30×34 (error {errors[0]:.0e})"
    row = ratio_row(label, ours, theirs, f"CVXPY with diffcp, error {errors[1]:.0e}", "s", 20)
    yield row._replace(is_met=row.is_met and errors[0] < errors[1])


def _ours(model: Any, task: Any) -> tuple[Callable[[], Any], Any, float]:
    """The default solve, a reference image, and the solve's RMS error."""
    solution = rp.solve(model, task)
    reference = rp.solve(model, task, tol=3e-6, start=solution).image
    require_agreement("the default solve", error := rms(solution.image, reference), 1e-3)
    return functools.partial(rp.solve, model, task), reference, error


def chambolle() -> Iterator[Row]:
    model = rp.TV.forward(0.1)
    for shape in ((250, 270), (560, 480), (1000, 1080)):
        task: Any = photographs(1, shape).tasks[0]
        run, reference, error = _ours(model, task)

        def peer(count: int, image: Any = task.image) -> Any:
            return skimage.restoration.denoise_tv_chambolle(image, 0.1, eps=0, max_num_iter=count)

        # Its error falls like 1 / steps; two short runs predict the count, the timed one checks.
        early, late = (rms(peer(count), reference) for count in (150, 600))
        needed, images = int(600 * (late / error) ** (np.log(4) / np.log(early / late))), []
        theirs = fastest(lambda: images.append(peer(needed)), rounds=1)[0]  # noqa: B023
        label = f"Forward TV denoising, {shape[0]}×{shape[1]} (RMS error {error:.0e})"
        name = f"scikit-image, error {rms(images[0], reference):.0e}"
        yield ratio_row(label, fastest(run)[0], theirs, name, "s", 15)


def _against_pyproximal(name: str, model: Any, groups: list[tuple[int, float]]) -> Row:
    import pylops
    import pyproximal
    from pyproximal.optimization.primaldual import PrimalDual

    task: Any = photographs(1, (180, 200)).tasks[0]
    run, reference, error = _ours(model, task)
    problem = model.problem(task)
    norm = problem.K.norm_bound() / 0.99

    def needs(ratio: float) -> int:
        def advance(start: Any, count: int) -> tuple[Any, float]:
            steps = rp.Steps(ratio / norm, 1 / ratio / norm)
            result = rp.solve(model, task, iterations=count, steps=steps, start=start)
            return result, rms(result.image, reference)

        return _least_steps(advance, error, 50)

    needed, ratio = min((needs(ratio), ratio) for ratio in (0.03, 0.1, 0.3, 1.0))
    norms = [pyproximal.L21(components, sigma=weight) for components, weight in groups]
    g = pyproximal.VStack([pyproximal.L2(b=task.image.ravel()), *norms], nn=list(problem.g.sizes))
    K, start, images = pylops.MatrixMult(problem.K.tocsr()), problem.cold_start().x, []

    def peer() -> None:
        x = PrimalDual(
            g, pyproximal.Box(0, 0), K, start, ratio / norm, 1 / ratio / norm, niter=needed
        )
        images.append(x[: reference.size].reshape(reference.shape))

    theirs = fastest(peer, rounds=1)[0]
    require_agreement("PyProximal", rms(images[0], reference), 1.2 * error)
    label = f"{name} denoising, 180×200 (RMS error {error:.0e})"
    return ratio_row(label, fastest(run)[0], theirs, f"PyProximal, {needed:,} steps", "s", 10)


def pyproximal() -> Iterator[Row]:
    """The peer gets the best of four ratios of its steps."""
    yield _against_pyproximal("Condat", rp.TV.condat(0.1), [(2, 0.1)])
    yield _against_pyproximal("TGV", rp.TGV.standard(0.075, 0.15), [(3, 0.15), (2, 0.075)])
