import numpy as np
import pytest
import scipy.sparse as sparse
from helpers import noisy_pair, relative_error, step_image

import refpiggy as rp
from refpiggy.functions import Box, Conjugate, GroupBall, GroupNorm, Quadratic, Separable

BOTH = pytest.mark.parametrize("method", ["piggyback", "exact"])


@BOTH
def test_step_has_its_closed_form_although_the_dual_is_not_unique(method):
    size, weight = 16, 1.5
    step = step_image(size)
    result = rp.gradient(rp.TV.forward(weight), rp.Denoising(step), step, method=method)
    assert result.loss == pytest.approx(2 * weight**2 / size**2, rel=1e-8)
    assert result.grads["weight"] == pytest.approx(4 * weight / size**2, rel=1e-8)
    assert result.unique


def test_one_adjoint_step_is_not_converged():
    model, step = rp.TV.forward(1.0), step_image(16)
    settled = rp.solve(model, rp.Denoising(step), tol=1e-12)
    result = rp.gradient(model, rp.Denoising(step), step, start=settled, iterations=1)
    assert result.status is rp.Status.ADJOINT_UNSETTLED
    assert result.error > 0.5
    with pytest.raises(rp.NotConverged, match="the adjoint has not"):
        rp.gradient(model, rp.Denoising(step), step, start=settled, max_iterations=1)


@BOTH
@pytest.mark.parametrize("model", [rp.TV.condat(), rp.TGV.example()], ids=repr)
def test_a_constant_image_has_zero_gradient(model, method, rng):
    result = rp.gradient(
        model, rp.Denoising(np.full((4, 4), 0.3)), rng.random((4, 4)), method=method
    )
    assert max(np.abs(part).max() for part in result.grads.values()) < 1e-12


def test_gradients_add_up(rng):
    task, first, second = rp.Denoising(rng.random((6, 6))), rng.random((6, 6)), rng.random((6, 6))

    def both(image, _):
        errors = np.array([image - first, image - second])
        return np.sum(errors**2) / 72, errors.sum(axis=0) / 36

    model = rp.TV.example()
    a, b = (rp.gradient(model, task, target).grads for target in (first, second))
    summed = rp.gradient(model, task, first, loss=both).grads
    assert relative_error(summed, {name: a[name] + b[name] for name in a}) < 1e-9


def test_a_batch_of_mixed_sizes_is_the_mean_at_any_thread_count():
    pairs = [noisy_pair(shape, seed) for seed, shape in enumerate([(6, 9), (11, 7), (6, 9)])]
    tasks, targets = [rp.Denoising(noisy) for noisy, _ in pairs], [clean for _, clean in pairs]
    model = rp.TV.example(0.01)
    singles = [rp.gradient(model, *pair).grads for pair in zip(tasks, targets, strict=True)]
    one, three = (rp.gradient(model, tasks, targets, threads=count).grads for count in (1, 3))
    assert relative_error(one, three) == 0
    assert relative_error(one, {n: np.mean([g[n] for g in singles], axis=0) for n in one}) < 1e-14


@BOTH
def test_a_non_unique_image_is_reported(method):
    task = rp.Inpainting([[0, np.nan, 1]], [[True, False, True]])
    assert not rp.solve(rp.TV.forward(), task).unique
    with pytest.raises(rp.NotConverged, match="not unique"):
        rp.gradient(rp.TV.forward(), task, [[0, 0.2, 1]], method=method, max_iterations=2000)
    assert rp.solve(rp.TV.forward(smoothing=0.01), task).unique


def test_a_kink_is_reported():
    """The two levels of the step meet at weight size / 4."""
    step = step_image(8)
    at, before = (
        rp.gradient(rp.TV.forward(weight), rp.Denoising(step), step, wrt="weight", method="exact")
        for weight in (2.0, 1.9)
    )
    assert at.kink
    assert not before.kink


@pytest.mark.parametrize("steps", [3, 100, 3000])
def test_the_error_estimate_follows_the_true_error(steps):
    (noisy, clean), model = noisy_pair((9, 12)), rp.TGV.example(0.003)
    truth = rp.gradient(model, rp.Denoising(noisy), clean, method="dense").grads
    result = rp.gradient(model, rp.Denoising(noisy), clean, iterations=steps)
    assert result.error == pytest.approx(relative_error(result.grads, truth), rel=0.1, abs=1e-9)


def test_the_iteration_is_the_published_one(rng):
    """A direct transcription, with a loss on both x and y."""
    K = sparse.random_array((8, 6), density=0.5, rng=rng, format="csr")
    g, f_star = Quadratic(rng.normal(size=6)), GroupBall(0.2, 2, smoothing=0.1)
    tau, sigma, omega = 0.3, 0.4, 0.9
    x, X, y, Y = np.zeros(6), np.zeros(6), np.zeros(8), np.zeros(8)

    def loss(x, y):
        return np.sum(np.sin(x)) + np.sum(y**3), np.cos(x), 3 * y**2

    for _ in range(9):
        _, by_x, by_y = loss(x, y)
        v, V = x - tau * (K.T @ y), X - tau * (K.T @ Y + by_x)
        new, NEW = g.prox(v, tau), g.prox_jacobian(v, tau, V)
        w = y + sigma * (K @ (new + omega * (new - x)))
        W = Y + sigma * (K @ (NEW + omega * (NEW - X)) + by_y)
        x, X, y, Y = new, NEW, f_star.prox(w, sigma), f_star.prox_jacobian(w, sigma, W)
    problem = rp.SaddlePoint(K, g, f_star)
    result = rp.gradient(problem, loss, iterations=9, steps=rp.Steps(tau, sigma, omega))
    expected = (np.outer(Y, x) + np.outer(y, X)) * (K.toarray() != 0)
    np.testing.assert_allclose(result.grads["K"].toarray(), expected, atol=1e-14)
    np.testing.assert_array_equal(result.grads["K"].indices, K.indices)


class NumPyBall:
    """A user's projection of pairs onto the disk of radius 0.2, silent about its groups."""

    def prox(self, v, step):
        v /= np.tile(np.maximum(np.hypot(*v.reshape(2, -1)) / 0.2, 1), 2)  # may alter its input
        return v

    def prox_jacobian(self, v, step, direction):
        pairs, moves = v.reshape(2, -1), direction.reshape(2, -1)
        norms = np.maximum(np.hypot(*pairs), 0.2)
        across = moves - (norms > 0.2) * pairs * np.sum(pairs * moves, axis=0) / norms**2
        return (0.2 / norms * across).ravel()


@BOTH
@pytest.mark.parametrize("f_star", [NumPyBall(), Conjugate(GroupNorm(0.2))], ids=["user", "moreau"])
def test_other_forms_of_a_function_give_the_same_gradient(f_star, method, rng):
    K, target = sparse.random_array((10, 12), density=0.4, rng=rng), rng.normal(size=12)
    g = Separable([Quadratic(rng.normal(size=7)), Box(-0.3, 0.4, rng.normal(size=5), 0.5)], [7, 5])
    expected = rp.gradient(rp.SaddlePoint(K, g, GroupBall(0.2)), target, method="dense").arrays
    found = rp.gradient(rp.SaddlePoint(K, g, f_star), target, method=method).arrays
    assert relative_error(found, expected) < 1e-8


def test_the_linear_rate_rule_is_used_where_both_moduli_exist():
    problem = rp.SaddlePoint(sparse.eye_array(3) * 4, Quadratic(1.0, 2.0), Quadratic(weight=0.5))
    steps, mu = rp.solve(problem, iterations=1).steps, 2 * np.sqrt(2.0 * 0.5) / 4
    assert [*steps.tau, *steps.sigma, steps.omega] == pytest.approx([mu / 4, mu, 1 / (1 + mu)])


@pytest.mark.parametrize("model", [rp.TV.random(3, 2), rp.TGV.example(), rp.TV.condat()], ids=repr)
def test_chosen_steps_are_safe(model):
    task = rp.Deblurring(noisy_pair((9, 8))[0], np.ones((2, 3)))
    problem = model.problem(task)
    for result in (rp.solve(model, task, iterations=1), rp.solve(model, task)):
        tau, sigma = result.steps.by_entry(problem)
        assert np.linalg.norm(np.sqrt(np.outer(sigma, tau)) * problem.K.toarray(), 2) <= 1


def test_exact_refuses_a_large_grid_with_the_size():
    image = np.zeros((1024, 1024))
    with pytest.raises(rp.TooLarge, match="operations"):
        rp.gradient(rp.TV.condat(), rp.Denoising(image), image, method="exact")
