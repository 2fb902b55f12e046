import numpy as np
import pytest
from helpers import noisy_pair, step_image
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp

sides, seeds = st.integers(1, 6), st.integers(0, 1000)


def edge_terms(alpha, u):
    """Each edge's two weights and difference, straight from the definition."""
    for i, j in np.ndindex(u.shape):
        for axis, (a, b) in enumerate([(i + 1, j), (i, j + 1)]):
            if a < u.shape[0] and b < u.shape[1]:
                yield *alpha[axis, :, i % alpha.shape[2], j % alpha.shape[3]], u[a, b] - u[i, j]


@given(sides, sides, seeds)
def test_value_follows_the_definition(rows, columns, seed):
    model, u = rp.GraphTV.example(seed=seed), np.random.default_rng(seed).random((rows, columns))
    costs = [up * max(d, 0) + down * max(-d, 0) for up, down, d in edge_terms(model.alpha, u)]
    assert model.value(u) == pytest.approx(sum(costs))
    assert model.scaled(3).value(u) == pytest.approx(3 * sum(costs))


def test_denoising_agrees_with_an_interior_point_solver():
    cp = pytest.importorskip("cvxpy")
    model, noisy = rp.GraphTV.example(), noisy_pair((5, 7))[0]
    u = cp.Variable(noisy.shape)
    cost = sum(cp.maximum(up * d, -down * d) for up, down, d in edge_terms(model.alpha, u))
    cp.Problem(cp.Minimize(cp.sum_squares(u - noisy) / 2 + cost)).solve("CLARABEL")
    solution = rp.solve(model, rp.Denoising(noisy), tol=1e-8)
    np.testing.assert_allclose(solution.image, u.value, atol=1e-5)


def test_a_rising_step_feels_only_the_rising_weight():
    alpha = np.ones((2, 2, 1, 1))
    alpha[1, 0] = 0.5
    step = step_image(8)
    result = rp.gradient(rp.GraphTV(alpha=alpha), rp.Denoising(step), step)
    np.testing.assert_allclose(result.image, np.where(step, 0.875, 0.125), atol=1e-5)
    np.testing.assert_allclose(result.grads["alpha"].ravel(), [0, 0, 2 / 64, 0], atol=1e-6)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_gradient_matches_differences(smoothing, rng):
    (noisy, clean), model = noisy_pair((7, 8)), rp.GraphTV.example(smoothing)
    change = 1e-7 * rng.normal(size=model.alpha.shape)
    low, middle, high = (
        rp.gradient(model.replace(alpha=alpha), rp.Denoising(noisy), clean, tol=1e-12)
        for alpha in (model.alpha - change, model.alpha, model.alpha + change)
    )
    slope = np.sum(middle.grads["alpha"] * change)
    assert slope == pytest.approx((high.loss - low.loss) / 2, rel=1e-4, abs=0)


def test_a_problem_takes_new_weights():
    task, first, second = rp.Denoising(np.eye(4)), *(rp.GraphTV.example(seed=k) for k in (0, 1))
    changed = first.problem(task).with_parameters(second.parameters)
    np.testing.assert_allclose(rp.solve(changed).x, rp.solve(second, task).x, atol=1e-3)


@pytest.mark.parametrize(
    ("symmetry", "move"), [("transpose", np.transpose), ("quarter-turn", np.rot90)]
)
def test_symmetric_weights_give_an_invariant_cost(symmetry, move, rng):
    model, u = rp.GraphTV(alpha=rng.random((2, 2, 3, 3))), rng.random((7, 7))
    symmetric = model.projected(symmetry)
    assert symmetric.value(move(u)) == pytest.approx(symmetric.value(u))
    assert model.value(move(u)) != pytest.approx(model.value(u))
    np.testing.assert_allclose(symmetric.projected(symmetry).alpha, symmetric.alpha)


def test_learning_from_images_lowers_the_loss():
    noisy, clean = noisy_pair((10, 10))
    model = rp.GraphTV.uniform(0.01, (2, 2))
    run = rp.learn(model, [rp.Denoising(noisy)], [clean], steps=8, inner_iterations=30)
    assert run.loss < run.validation_losses[0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1)])
def test_thin_images_and_zero_weights(shape, rng):
    image = rng.random(shape)
    result = rp.gradient(rp.GraphTV.uniform(0.0, (2, 2)), rp.Denoising(image), image)
    np.testing.assert_allclose(result.image, image)
    np.testing.assert_allclose(result.grads["alpha"], np.zeros((2, 2, 2, 2)), atol=1e-12)


@pytest.mark.parametrize(
    ("alpha", "message"),
    [
        (np.ones((2, 2, 3)), "shape"),
        (np.ones((2, 1, 3, 3)), "shape"),
        (np.ones((2, 2, 0, 3)), "shape"),
        (-np.ones((2, 2, 1, 1)), "negative"),
        (np.full((2, 2, 1, 1), np.nan), "NaN"),
    ],
)
def test_bad_weights_are_named(alpha, message):
    with pytest.raises(ValueError, match=f"alpha .*{message}"):
        rp.GraphTV(alpha=alpha)


def test_symmetry_needs_a_square_cell():
    with pytest.raises(ValueError, match="square"):
        rp.GraphTV.example().projected("transpose")
