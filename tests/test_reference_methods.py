"""The methods "dense", "unrolled" and "finite-difference"."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sparse
from helpers import load_oracle, noisy_pair, relative_error, step_image
from hypothesis import given, settings
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy.functions import Box, GroupNorm, Quadratic, Separable
from refpiggy.gradients import unrolled

each_method = pytest.mark.parametrize("method", ["dense", "unrolled", "finite-difference"])


class CoupledQuadratic:
    """½ ⟨x, Hx⟩ − ⟨c, x⟩ in plain NumPy; its prox Jacobian is a full matrix."""

    def __init__(self, size, rng):
        root = rng.normal(size=(size, size))
        self.H, self.c = root @ root.T / size + np.eye(size), rng.normal(size=size)

    def prox(self, v, step):
        return self.prox_jacobian(v, step, v + step * self.c)

    def prox_jacobian(self, v, step, direction):
        return np.linalg.solve(np.eye(len(v)) + step * self.H, direction)


def mixed_problem(seed):
    """Blocks, kinks, parameters on both sides and in K, and a loss on x and y."""
    rng = np.random.default_rng(seed)
    K = sparse.random_array((3, 6), density=0.4, rng=rng) + sparse.eye_array(3, 6, k=1)
    g = [Quadratic(rng.normal(size=2)).named(center="z"), GroupNorm(0.1, 2, 1).named(weight="w")]
    f_star = Box(-0.3, 0.4, rng.normal(size=3), 1.0).named(upper="top", linear="c")
    goal, pull = rng.normal(size=6), rng.normal(size=3)

    def loss(x, y):
        return np.sum((x - goal) ** 2) / 2 + np.sin(pull @ y), x - goal, np.cos(pull @ y) * pull

    return rp.SaddlePoint(K, Separable(g, [2, 4]), f_star), loss


def small_denoising(smoothing=0.05):
    noisy, clean = noisy_pair((4, 5))
    return rp.TV.example(smoothing), rp.Denoising(noisy), clean


@pytest.mark.parametrize(
    ("method", "name", "limit"),
    [
        ("dense", "tv_inpaint", 1e-9),
        ("dense", "tgv_denoise", 1e-9),
        ("dense", "tv_denoise_nonsmooth", 1e-5),
        ("unrolled", "tv_denoise_wide", 1e-6),
    ],
)
def test_reference_files_are_met(method, name, limit):
    model, task, arrays = load_oracle(name)
    result = rp.gradient(model, task, arrays["target"], method=method)
    reference = {key: arrays[f"grad_{key}"] for key in model.PARAMETERS}
    assert relative_error(result.grads, reference) < limit
    assert result.loss == pytest.approx(arrays["loss"], rel=1e-5)


@each_method
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_general_problems_agree_with_piggyback(method, seed):
    problem, loss = mixed_problem(seed)
    result = rp.gradient(problem, loss, method=method, tol=1e-8)
    assert relative_error(result.arrays, rp.gradient(problem, loss, tol=1e-11).arrays) < 1e-6
    assert np.array_equal(result.grads["K"].indices, problem.K.tocsr().indices)


@each_method
def test_users_functions_meet_the_closed_form(method, rng):
    g, f_star, K = CoupledQuadratic(3, rng), CoupledQuadratic(2, rng), rng.normal(size=(2, 3))
    system = np.block([[g.H, K.T], [-K, f_star.H]])
    x, y = np.split(np.linalg.solve(system, np.concatenate([g.c, f_star.c])), [3])
    X, Y = np.split(np.linalg.solve(system, np.concatenate([-x / 3, [0, 0]])), [3])
    result = rp.gradient(rp.SaddlePoint(K, g, f_star), np.zeros(3), method=method, tol=1e-9)
    assert result.grads["K"].toarray() == pytest.approx(np.outer(Y, x) + np.outer(y, X), abs=1e-8)
    if method != "finite-difference":
        assert [*result.state.X, *result.state.Y] == pytest.approx([*X, *Y], abs=1e-8)


@each_method
def test_a_dual_that_is_not_unique_is_no_obstacle(method):
    step = step_image(6)
    result = rp.gradient(rp.TV.forward(0.5), rp.Denoising(step), step, method=method, wrt="weight")
    assert result.grads == {"weight": pytest.approx(2 / 36, rel=1e-5)}


@each_method
def test_a_constant_image_has_a_zero_gradient(method):
    flat = np.full((4, 4), 0.5)
    result = rp.gradient(rp.TV.forward(), rp.Denoising(flat), flat + 0.1, method=method)
    assert max(np.abs(part).max() for part in result.grads.values()) < 1e-10


@each_method
def test_colour_samples_and_own_losses(method):
    pairs = [np.stack([noisy_pair((3, 4), seed + k) for k in (0, 1)], axis=-1) for seed in (0, 2)]
    tasks = [rp.Denoising(noisy, channel_axis=-1) for noisy, _ in pairs]
    arguments = rp.TV.example(0.1), tasks, [clean for _, clean in pairs]
    options = {"wrt": "weight", "loss": lambda u, t: (np.sum((u - t) ** 4), 4 * (u - t) ** 3)}
    result = rp.gradient(*arguments, method=method, threads=2, **options)
    assert relative_error(result.grads, rp.gradient(*arguments, tol=1e-10, **options).grads) < 1e-5


@each_method
def test_too_few_steps_never_pass_as_converged(method):
    options = {"method": method, "wrt": "weight"}
    assert not rp.gradient(*small_denoising(), iterations=3, **options).converged
    with pytest.raises(rp.NotConverged):
        rp.gradient(*small_denoising(), max_iterations=2, tol=1e-12, **options)


@each_method
def test_diverging_steps_are_reported(method):
    problem = rp.SaddlePoint(np.eye(2), Quadratic(1.0, 1e-6), Quadratic(0.0, 1e-6))
    result = rp.gradient(problem, [0, 0], method=method, steps=rp.Steps(50, 50), iterations=500)
    assert result.status is rp.Status.NON_FINITE
    assert np.isnan(result.arrays["K"]).all()


def test_dense_refuses_a_large_grid_before_allocating():
    image = np.zeros((512, 512))
    tracemalloc.start()
    with pytest.raises(rp.TooLarge, match=r"unknowns needs about [\d,.]+ GB"):
        rp.gradient(rp.TV.condat(), rp.Denoising(image), image, method="dense")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * image.nbytes


@each_method
def test_an_image_that_is_not_unique_has_no_gradient(method):
    task = rp.Inpainting([[0.0, 0.0, 1.0]], [[True, False, True]])
    with pytest.raises(rp.NotConverged, match="not unique") as failure:
        rp.gradient(rp.TV.forward(), task, [[0.0, 0.1, 1.0]], method=method, max_iterations=300)
    assert failure.value.result.status is rp.Status.ADJOINT_UNSETTLED


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize("omega", [1.0, 0.6])
def test_unrolled_is_the_derivative_of_exactly_k_steps(count, omega, rng):
    problem, loss = mixed_problem(1)
    start = rp.State(rng.normal(size=6), rng.normal(size=3))
    options = {"iterations": count, "steps": rp.Steps([0.3, 0.5], 0.4, omega), "start": start}
    result = rp.gradient(problem, loss, method="unrolled", **options)
    differences = rp.gradient(problem, loss, method="finite-difference", **options)
    assert relative_error(result.arrays, differences.arrays) < 1e-8
    assert relative_error(result.arrays, rp.gradient(problem, loss).arrays) > 1e-3
    assert np.array_equal(result.x, rp.solve(problem, **options).x)


@pytest.mark.parametrize("backend", ["numba", "scipy"])
def test_checkpoints_and_products_do_not_change_the_unrolled_gradient(backend, monkeypatch):
    options = {"method": "unrolled", "iterations": 151, "backend": backend}
    whole = rp.gradient(*small_denoising(0.0), **options)
    monkeypatch.setattr(unrolled, "_TAPE_BYTES", 1)
    monkeypatch.setattr(unrolled, "_SMALL_MATRIX_AREA", 0)
    split = rp.gradient(*small_denoising(0.0), **options)
    assert relative_error(split.grads, whole.grads) < 1e-11


def test_twenty_thousand_steps_are_unrolled_in_little_memory(monkeypatch):
    monkeypatch.setattr(unrolled, "_TAPE_BYTES", 1_000_000)
    noisy, clean = noisy_pair((8, 10))
    arguments = rp.TV.example(0.3), rp.Denoising(noisy), clean
    reference = rp.gradient(*arguments, tol=1e-11)
    tracemalloc.start()
    result = rp.gradient(*arguments, method="unrolled", iterations=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * (result.x.nbytes + result.y.nbytes) / 15
    assert result.converged
    assert relative_error(result.grads, reference.grads) < 1e-9


def test_unrolled_names_the_adjoint_when_only_it_is_unsettled():
    arguments = small_denoising()
    solved = rp.gradient(*arguments, tol=1e-10)
    result = rp.gradient(*arguments, method="unrolled", iterations=2, start=solved)
    assert result.status is rp.Status.ADJOINT_UNSETTLED


def test_a_callback_sees_each_unrolled_step_once():
    seen = []
    rp.gradient(*small_denoising(), method="unrolled", iterations=6, every=2, callback=seen.append)
    assert [progress.iteration for progress in seen] == [2, 4, 6]


@pytest.mark.parametrize("tol", [1e-1, 1e-3, 1e-7])
def test_finite_differences_know_their_error(tol):
    arguments = small_denoising()
    result = rp.gradient(*arguments, method="finite-difference", wrt=["xi", "weight"], tol=tol)
    reference = rp.gradient(*arguments, method="dense", wrt=["xi", "weight"])
    assert relative_error(result.grads, reference.grads) <= result.error < tol**0.5


def test_finite_differences_count_a_kink_as_error():
    step = step_image(6)
    arguments = rp.TV.forward(1.5), rp.Denoising(step), step
    result = rp.gradient(*arguments, method="finite-difference", wrt="weight")
    assert result.grads["weight"] == pytest.approx(1 / 12, rel=1e-3)
    assert result.error > 0.9


def test_finite_differences_are_one_sided_at_a_weight_of_zero():
    step = step_image(6)
    arguments = rp.TV.forward(0.0), rp.Denoising(step), np.full((6, 6), 0.5)
    result = rp.gradient(*arguments, method="finite-difference", wrt="weight")
    assert result.grads["weight"] == pytest.approx(-1 / 6, rel=1e-4)  # of ½ (½ − weight/3)²


def test_finite_differences_refuse_too_many_entries():
    problem = rp.SaddlePoint(sparse.eye_array(6000), Quadratic(1.0), Quadratic())
    with pytest.raises(ValueError, match=r"6,000 entries.*directional_derivative"):
        rp.gradient(problem, np.zeros(6000), method="finite-difference")
