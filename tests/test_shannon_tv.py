import numpy as np
import pytest
from helpers import noisy_pair
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp

sides, factors = st.integers(1, 7), st.integers(1, 3)


@given(sides, sides, factors)
def test_ffts_equal_the_explicit_factors_and_respect_the_norm_bound(rows, columns, factor):
    operator = rp.ShannonTV(oversampling=factor).operator((rows, columns))
    for each in (operator, operator.T):
        outer, inner = each.factors()
        dense = (outer @ inner).toarray()
        np.testing.assert_allclose(each @ np.eye(each.shape[1]), dense, atol=1e-13)
        assert np.linalg.norm(dense, 2) <= each.norm_bound() + 1e-14
    np.testing.assert_allclose(operator.T.toarray(), operator.toarray().T, atol=1e-13)


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_operator_differentiates_a_trigonometric_polynomial(factor):
    a, b = 2 * np.pi / 6, 4 * np.pi / 5
    i, j = np.indices((6, 5))
    image = np.sin(a * i + b * j) + np.cos(np.pi * i)  # the second term is at the Nyquist limit
    x, y = np.indices((6 * factor, 5 * factor)) / factor
    slopes = [a * np.cos(a * x + b * y) - np.pi * np.sin(np.pi * x), b * np.cos(a * x + b * y)]
    product = rp.ShannonTV(oversampling=factor).operator((6, 5)) @ image.ravel()
    np.testing.assert_allclose(product * factor**2, np.ravel(slopes), atol=1e-13)


def test_value_tends_to_the_total_variation_of_a_wave():
    wave = np.tile(np.sin(2 * np.pi * np.arange(8) / 8), (3, 1))
    assert rp.ShannonTV(weight=0.5, oversampling=16).value(wave) == pytest.approx(6, rel=1e-3)


@pytest.mark.parametrize("backend", ["numba", "scipy"])
def test_denoising_closes_the_duality_gap(backend):
    noisy, model = noisy_pair((6, 9))[0], rp.ShannonTV(weight=0.05)
    solution = rp.solve(model, rp.Denoising(noisy), tol=1e-7, backend=backend)
    primal = np.sum((solution.image - noisy) ** 2) / 2 + model.value(solution.image)
    push = model.operator(noisy.shape).toarray().T @ solution.y
    assert np.hypot(*solution.y.reshape(2, -1)).max() <= 0.05 * (1 + 1e-6)
    assert primal == pytest.approx(push @ noisy.ravel() - push @ push / 2, rel=1e-5)


def test_gradient_in_the_weight_matches_differences():
    (noisy, clean), model = noisy_pair((5, 6)), rp.ShannonTV.example(smoothing=0.05)
    low, middle, high = (
        rp.gradient(model.replace(weight=model.weight + h), rp.Denoising(noisy), clean, tol=1e-11)
        for h in (-1e-6, 0, 1e-6)
    )
    assert middle.grads["weight"] == pytest.approx((high.loss - low.loss) / 2e-6, rel=1e-5)


def test_threads_do_not_change_a_large_solve():
    task = rp.Denoising(noisy_pair((200, 180))[0])
    one, two = (rp.solve(rp.ShannonTV(), task, iterations=3, threads=n).image for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-13)


def test_bad_settings_and_huge_matrices_are_refused():
    with pytest.raises(ValueError, match="oversampling"):
        rp.ShannonTV(oversampling=0)
    with pytest.raises(TypeError, match="oversampling"):
        rp.ShannonTV(oversampling=1.5)
    with pytest.raises(rp.TooLarge, match="factors"):
        rp.ShannonTV().operator((1024, 1024)).tocsr()
    with pytest.raises(rp.TooLarge, match="oversampling"):
        rp.solve(rp.ShannonTV(oversampling=10**6), rp.Denoising(np.eye(4)))
