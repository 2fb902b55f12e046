import numpy as np
import pytest
from helpers import noisy_pair, relative_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import refpiggy as rp

SIDES = st.integers(1, 7)


@given(st.integers(1, 4), st.integers(2, 5), SIDES, SIDES, st.sampled_from(["reflect", "wrap"]))
def test_operator_correlates_with_centred_filters(height, width, rows, columns, border):
    rng = np.random.default_rng(height + rows)
    filters, image = rng.normal(size=(2, height, width)), rng.random((rows, columns))
    K = rp.FilterBank(filters=filters, border=border).operator(image.shape)
    expected = [ndimage.correlate(image, taps - taps.mean(), mode=border) for taps in filters]
    np.testing.assert_allclose(K @ image.ravel(), np.ravel(expected), rtol=0, atol=1e-13)
    np.testing.assert_allclose(K.T @ np.eye(K.shape[0]), K.toarray().T, rtol=0, atol=1e-13)
    assert np.linalg.norm(K.toarray(), 2) <= K.norm_bound() + 1e-14


def test_cosines_are_orthogonal_and_their_norm_bound_is_tight():
    model = rp.FilterBank.dct(5)
    rows = model.filters.reshape(24, 25)
    assert np.allclose(rows @ rows.T / np.sum(rows[0] ** 2), np.eye(24))
    K = model.operator((9, 8))
    assert K.norm_bound() == pytest.approx(np.linalg.norm(K.toarray(), 2), rel=0.001)
    assert rp.FilterBank() == rp.FilterBank.dct()


def test_a_mean_in_the_filters_has_no_effect():
    model, task = rp.FilterBank.example(0.01), rp.Denoising(noisy_pair((6, 7))[0])
    shifted = model.replace(filters=model.filters + 0.3)
    assert np.allclose(rp.solve(shifted, task).image, rp.solve(model, task).image)
    assert np.allclose(shifted.projected().filters, model.filters)


@pytest.mark.parametrize("method", ["piggyback", "exact", "unrolled", "finite-difference"])
def test_methods_agree(method):
    model, (noisy, clean) = rp.FilterBank.example(smoothing=0.01), noisy_pair((5, 6))
    reference = rp.gradient(model, rp.Denoising(noisy), clean, method="dense", tol=1e-10)
    result = rp.gradient(model, rp.Denoising(noisy), clean, method=method, tol=1e-9)
    assert relative_error(result.grads, reference.grads) < 1e-5


def test_scaling_the_image_and_the_model_scales_the_solution():
    model, noisy = rp.FilterBank.dct(smoothing=0), noisy_pair((6, 7))[0]
    once = rp.solve(model, rp.Denoising(noisy), tol=1e-8).image
    assert np.allclose(rp.solve(model.scaled(3), rp.Denoising(3 * noisy), tol=1e-8).image, 3 * once)


def test_growing_keeps_the_old_filters_and_adds_weak_ones():
    model = rp.FilterBank.random(4, 5, seed=1)
    grown = model.grown(3).filters
    assert np.array_equal(grown[:4], model.filters)
    norms = np.linalg.norm(grown, axis=(1, 2))
    assert np.allclose(norms[4:], 0.1 * norms[0])
    assert np.abs(grown.sum(axis=(1, 2))).max() < 1e-15


@pytest.mark.parametrize("shape", [(3, 3), (0, 3, 3), (2, 1, 1), (1, 33, 3)])
def test_bad_filters_are_named(shape):
    with pytest.raises(ValueError, match="filters"):
        rp.FilterBank(filters=np.ones(shape))
