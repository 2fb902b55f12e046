import numpy as np
import pytest
import scipy.sparse as sparse
from helpers import load_oracle, step_image
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy.functions import Box, Quadratic
from refpiggy.gradients.directional import directional_derivative
from refpiggy.gradients.slopes import find_slopes

STEP = step_image(6)


def noisy_rise(function, noise):
    rng = np.random.default_rng(0)
    return lambda t: (function(t) - function(0.0) + rng.uniform(-noise, noise), noise)


@given(st.floats(-3, 3), st.floats(-14, -8))
def test_slopes_of_a_smooth_function_lie_within_their_error(rate, exponent):
    noise = 10**exponent
    slopes = find_slopes(noisy_rise(lambda t: np.exp(rate * t), noise), np.cbrt(noise))
    assert np.abs(np.array(slopes[:3]) - rate).max() <= 2 * slopes.error < 100 * noise ** (2 / 3)


def test_a_kink_gives_both_slopes_and_a_small_error():
    slopes = find_slopes(noisy_rise(lambda t: max(t, 3 * t) + t * t, 1e-13), 1e-4)
    assert slopes[:3] == pytest.approx((2, 1, 3), abs=1e-6)
    assert slopes.error < 1e-6


@pytest.mark.parametrize("distance", [5e-5, 1e-5, 2e-6])
def test_a_kink_inside_the_first_step_is_stepped_around(distance):
    slopes = find_slopes(noisy_rise(lambda t: abs(t - distance), 1e-13), 1e-4)
    assert slopes[:3] == pytest.approx((-1, -1, -1), abs=1e-5)


@pytest.mark.parametrize("length", [1e-9, 1.0, 1e9])
def test_a_direction_of_any_length_meets_the_reference(length, rng):
    model, task, arrays = load_oracle("tv_denoise_wide")
    direction = {name: length * rng.normal(size=arrays[name].shape) for name in model.PARAMETERS}
    expected = sum(np.sum(part * arrays[f"grad_{name}"]) for name, part in direction.items())
    slopes = directional_derivative(model, task, arrays["target"], direction)
    assert abs(slopes.central - expected) <= slopes.error <= 1e-5 * abs(expected)


def test_samples_are_averaged():
    tasks, targets = [rp.Denoising(STEP), rp.Denoising(step_image(8))], [STEP, step_image(8)]
    slopes = directional_derivative(rp.TV.forward(0.5), tasks, targets, {"weight": 1})
    assert slopes.central == pytest.approx((2 / 36 + 2 / 64) / 2, rel=1e-6)


def test_the_weight_at_which_a_step_vanishes_is_a_kink():
    slopes = directional_derivative(rp.TV.forward(1.5), rp.Denoising(STEP), STEP, {"weight": 1})
    assert slopes[:3] == pytest.approx((1 / 12, 1 / 6, 0), abs=1e-5)
    assert slopes.error < 1e-4


def test_the_edge_of_the_domain_has_one_slope():
    problem = rp.SaddlePoint([[1.0]], Quadratic(3.0, 0.0).named(weight="w"), Quadratic())
    slopes = directional_derivative(problem, [1.0], direction={"w": 1})  # x = 3w / (1 + w)
    assert np.isnan(slopes.left)
    assert slopes.central == slopes.right == pytest.approx(-3, abs=slopes.error)
    assert slopes.error < 1e-4


def test_a_direction_in_K_may_be_a_matrix_on_its_pattern():
    problem = rp.SaddlePoint(sparse.diags_array([2.0, 1.0]), Quadratic(1.0), Quadratic())
    for along in ([1, 0], np.diag([1, 0]), sparse.diags_array([1.0, 0.0])):
        slopes = directional_derivative(problem, [0, 0], direction={"K": along})
        assert slopes.central == pytest.approx(-2 / 125, rel=1e-6)  # x = 1 / (1 + K²)
    with pytest.raises(ValueError, match="outside the sparsity pattern"):
        directional_derivative(problem, [0, 0], direction={"K": np.ones((2, 2))})


@pytest.mark.parametrize(
    ("direction", "kind", "message"),
    [
        (None, TypeError, "direction must map"),
        ({}, ValueError, "names no parameter"),
        ({"wieght": 1}, ValueError, "each of direction"),
        ({"xi": np.ones((2, 3))}, ValueError, "has shape"),
        ({"weight": np.nan}, ValueError, "NaN"),
        ({"weight": 0}, ValueError, "direction is zero"),
    ],
)
def test_bad_directions_are_named(direction, kind, message):
    with pytest.raises(kind, match=message):
        directional_derivative(rp.TV.forward(), rp.Denoising(STEP), STEP, direction)


def test_a_direction_that_is_barred_both_ways_is_refused():
    fixed = Box(np.zeros(2), np.zeros(2)).named(lower="lower")
    problem = rp.SaddlePoint(np.eye(2), fixed, Quadratic())
    with pytest.raises(ValueError, match="both ways"):
        directional_derivative(problem, [1, 1], direction={"lower": [1, -1]})


def test_unconverged_solves_give_no_slope():
    model, task, arrays = load_oracle("tv_denoise")
    with pytest.raises(rp.NotConverged):
        directional_derivative(model, task, arrays["target"], {"weight": 1}, max_iterations=2)


def test_an_image_that_is_not_unique_gives_no_slope():
    task = rp.Inpainting([[0.0, 0.0, 1.0]], [[True, False, True]])
    with pytest.raises(rp.NotConverged, match="not unique"):
        directional_derivative(rp.TV.forward(), task, [[0.0, 0.1, 1.0]], {"weight": 1})
