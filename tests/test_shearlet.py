import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import noisy_pair, relative_error, step_image
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import refpiggy as rp
from refpiggy.operators.fourier import fourier_bank

SHEARLAB = Path(__file__).parents[2] / "shared" / "oracles" / "shearlab_visible.npz"
BORDERS = st.sampled_from(["wrap", "reflect"])


def lopsided(scales, seed=0, **fields):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.5, 1, len(rp.Shearlet(scales=scales).bands))
    h1, P = rng.uniform(0, 0.7, 3), rng.normal(size=(3, 5))
    return rp.Shearlet(weights=weights, h1=h1, P=P, scales=scales, **fields)


def transform(model, image):
    return (model.operator(image.shape) @ image.ravel()).reshape(-1, *image.shape)


def upsampled(taps, factor, axis=0):
    lines = np.moveaxis(taps, axis, 0)
    spread = np.zeros((factor * (len(lines) - 1) + 1, *lines.shape[1:]))
    spread[::factor] = lines
    return np.moveaxis(spread, 0, axis)


def filter_by_shearing(model, cone, scale, k):
    """ShearLab's own route: build a wedge, refine it, slide its rows, and decimate."""
    h = model.h1
    H, G = [None, h], [None, h * (-1.0) ** np.arange(len(h))]
    for _ in range(3):
        H.append(np.convolve(h, upsampled(H[-1], 2)))
        G.append(np.convolve(h, upsampled(G[-1], 2)))
    if cone == 0:
        return np.outer(H[model.scales], H[model.scales])
    if cone == 2:
        return filter_by_shearing(model, 1, scale, -k).T
    d = (scale + 1) // 2
    q, fan = 2**d, model.P / np.abs(model.P).sum()
    wedge = signal.convolve2d(upsampled(fan, 2 * q), H[d + 1][:, None])
    fine = signal.convolve2d(upsampled(wedge, q, axis=1), H[d][None])
    fine = np.pad(fine, [(0, 0), (q * len(fine),) * 2])
    slid = [np.roll(row, -k * (a - len(fine) // 2)) for a, row in enumerate(fine)]
    smooth = signal.convolve2d(slid, H[d][None, ::-1])
    sheared = q * smooth[:, smooth.shape[1] // 2 % q :: q]
    return signal.convolve2d(sheared, G[model.scales - scale + 1][None, ::-1])


@pytest.mark.skipif(not SHEARLAB.exists(), reason="the ShearLab reference file is absent")
def test_matches_shearlab():
    known, model = np.load(SHEARLAB), rp.Shearlet(weights=np.ones(17))
    impulse, near = np.zeros((128, 128)), np.arange(15, -16, -1)
    impulse[0, 0] = 1
    filters, samples = transform(model, impulse), np.ix_(range(17), known["rows"], known["cols"])
    asymmetric = model.replace(h1=known["h1_asym"], P=known["P_asym"])
    computed = {
        "h1": model.h1,
        "P": model.P,
        "index": np.array(model.bands),
        "taps": filters[:, near[:, None], near],
        "norms": np.linalg.norm(filters, axis=(1, 2)),
        "coeffs": transform(model, known["image"])[samples],
        "coeffs_asym": transform(asymmetric, known["image"])[samples],
        "tiny_coeffs": transform(model, known["tiny_image"]),
    }
    for name, values in computed.items():
        np.testing.assert_allclose(values, known[name], rtol=0, atol=1e-12, err_msg=name)


def test_defaults():
    model = rp.Shearlet()
    assert np.count_nonzero(model.P) == 181
    assert model.P[8, 8] == pytest.approx(0.29948763738624, abs=1e-14)
    assert model.P[9, 8] == -model.P[8, 9] == pytest.approx(0.08935824791954, abs=1e-14)
    assert model.weights[-1] == rp.Shearlet(weights=0.3).weights[-1] == 0
    assert [len(rp.Shearlet(scales=scales).bands) for scales in (1, 2, 3, 4)] == [9, 17, 33, 49]
    assert rp.Shearlet(weights=np.ones(17)).operator((64, 64)).norm_bound() == pytest.approx(
        1, 0.01
    )


@pytest.mark.parametrize("scales", [1, 2, 3, 4])
@pytest.mark.parametrize(("border", "mode"), [("wrap", "wrap"), ("reflect", "symmetric")])
def test_transform_correlates_with_the_sheared_filters(scales, border, mode, rng):
    model, image = lopsided(scales, border=border), rng.random((7, 90))
    for weight, band, values in zip(
        model.weights, model.bands, transform(model, image), strict=True
    ):
        taps = weight * filter_by_shearing(model, *band)
        padded = np.pad(image, [(side // 2,) * 2 for side in taps.shape], mode)
        expected = signal.correlate(padded, taps, "valid", "fft")
        np.testing.assert_allclose(values, expected, rtol=0, atol=1e-12)


@given(st.integers(1, 2), st.integers(1, 7), st.integers(1, 7), BORDERS)
@settings(max_examples=15)
def test_fft_factors_and_matrix_agree(scales, rows, columns, border):
    model = lopsided(scales, rows, border=border)
    K = model.replace(weights=model.weights * (model.weights > 0.6)).operator((rows, columns))
    for operator in (K, K.T):
        matrix, rng = operator.tocsr(), np.random.default_rng(0)
        vector = through_factors = rng.normal(size=matrix.shape[1])
        for factor in reversed(operator.factors()):
            through_factors = factor @ through_factors
        np.testing.assert_allclose(operator @ vector, matrix @ vector, rtol=0, atol=1e-12)
        np.testing.assert_allclose(through_factors, matrix @ vector, rtol=0, atol=1e-12)
    norm = np.linalg.norm(K.toarray(), 2)
    assert norm <= K.norm_bound() <= norm * (1 + 1e-9 if border == "wrap" else 2.001) + 1e-15


@pytest.mark.parametrize("shape", [(12, 9), (3, 150)])
def test_reflection_keeps_the_norm_bound_of_symmetric_filters_tight(shape):
    K = rp.Shearlet(scales=1, border="reflect").operator(shape)
    columns = K @ np.eye(K.shape[1])
    norm = np.sqrt(np.linalg.eigvalsh(columns.T @ columns)[-1])
    assert norm <= K.norm_bound() < 1.15 * norm


@pytest.mark.parametrize("grid", [(16, 32), (45, 14), (11, 49), (3, 263), (168, 200)])
def test_fourier_bank_matches_numpy_on_any_number_of_threads(grid, rng):
    filters, image = rng.normal(size=(8, *grid)), rng.normal(size=grid)
    filters[2] = 0
    bank, spectra = fourier_bank(filters), np.fft.rfft2(filters)
    rows, columns = grid[0] - 1, grid[1] - 3
    expected = np.fft.irfft2(spectra.conj() * np.fft.rfft2(image), grid)[:, :rows, :columns]
    bands = np.full_like(filters, 7.0)[:, :rows, :columns]
    bank.correlate(image, bands, 3.0, False, 1)
    bank.correlate(image, bands, -2.0, True, 2)
    np.testing.assert_allclose(bands, expected, rtol=0, atol=1e-10)
    assert (bands.base[:, rows:] == 7).all()
    assert (bands.base[:, :, columns:] == 7).all()
    summed = np.fft.irfft2((spectra * np.fft.rfft2(bands, grid)).sum(axis=0), grid)
    assert np.abs(bank.transpose(bands, 0.5, 1) - summed / 2).max() < 1e-13 * np.abs(summed).max()
    assert np.array_equal(bank.transpose(bands, 1.0, 1), bank.transpose(bands, 1.0, 3))


@pytest.mark.parametrize("scales", [1, 2, 3, 4])
@pytest.mark.parametrize("border", ["wrap", "reflect"])
def test_pullback_matches_differences_also_at_zeros(scales, border, rng):
    model = lopsided(scales, border=border)
    P, weights = model.P.copy(), model.weights.copy()
    P[0, 1] = weights[3] = 0
    K = model.replace(P=P, weights=weights).operator((5, 6))
    left, right = rng.normal(size=(2, K.shape[0])), rng.normal(size=(2, 30))
    for name, gradient in K.pullback(left, right).items():
        step = 1e-7 * rng.normal(size=gradient.shape)
        moved = [K.with_parameters({name: K.parameters[name] + s}) for s in (step, -step)]
        rise = np.sum(left * (moved[0].apply(right) - moved[1].apply(right))) / 2
        assert np.sum(gradient * step) == pytest.approx(rise, rel=2e-6)


@pytest.mark.parametrize("method", ["piggyback", "exact", "unrolled", "finite-difference"])
def test_methods_agree_with_a_zero_weight_and_a_zero_tap(method):
    model = rp.Shearlet.example(smoothing=0.01)
    P, weights = model.P.copy(), model.weights.copy()
    P[0, 2] = weights[-1] = 0
    model, (noisy, clean) = model.replace(P=P, weights=weights), noisy_pair((5, 6))
    reference = rp.gradient(model, rp.Denoising(noisy), clean, method="dense", tol=1e-10)
    result = rp.gradient(model, rp.Denoising(noisy), clean, method=method, tol=1e-9)
    assert reference.grads["weights"][-1] == 0
    assert relative_error(result.grads, reference.grads) < 1e-4


def test_gradient_without_smoothing_matches_differences(rng):
    model, (noisy, clean) = rp.Shearlet.example().scaled(0.3), noisy_pair((5, 6))
    task = rp.Denoising(noisy)
    grads = rp.gradient(model, task, clean, tol=1e-10).grads
    for name, value in model.parameters.items():
        step = 1e-6 * np.abs(value).max() * rng.normal(size=value.shape)
        images = [
            rp.solve(model.replace(**{name: value + s}), task, tol=1e-12).image
            for s in (step, -step)
        ]
        rise = (np.mean((images[0] - clean) ** 2) - np.mean((images[1] - clean) ** 2)) / 4
        assert np.sum(grads[name] * step) == pytest.approx(rise, rel=1e-3)


@pytest.mark.parametrize("border", ["wrap", "reflect"])
def test_scipy_backend_takes_the_same_steps(border):
    model, task = lopsided(1, border=border).scaled(0.1), rp.Denoising(noisy_pair((6, 5))[0])
    fast, plain = (rp.solve(model, task, iterations=10, backend=b) for b in ("numba", "scipy"))
    np.testing.assert_allclose(fast.image, plain.image, rtol=0, atol=1e-12)


def test_reflection_leaves_no_trace_of_the_opposite_border():
    step = step_image(96)[:4]
    errors = {
        border: np.abs(rp.solve(rp.Shearlet(border=border), rp.Denoising(step)).image - step)
        for border in ("wrap", "reflect")
    }
    assert errors["reflect"][:, 0].max() < 1e-3
    assert errors["wrap"][:, 0].min() > 0.03


def test_constraints_keep_the_bands_blind_to_constants():
    model = lopsided(2).projected()
    bands = transform(model, np.ones((4, 5)))
    assert np.abs(bands[:-1]).max() < 1e-15
    assert np.allclose(bands[-1], model.weights[-1])
    assert np.abs(model.P).sum() == pytest.approx(1)
    assert relative_error(model.constrained(), model.parameters) < 1e-15


def test_zero_weights_change_nothing(rng):
    image = rng.random((5, 6))
    assert np.array_equal(rp.solve(rp.Shearlet(weights=0), rp.Denoising(image)).image, image)


def test_a_used_operator_survives_pickling(rng):
    K, image = lopsided(1).operator((9, 8)), rng.random(72)
    bands = K @ image
    assert np.array_equal(pickle.loads(pickle.dumps(K)) @ image, bands)


def test_huge_matrices_are_refused():
    K = rp.Shearlet().operator((1024, 1024))
    for build in (K.tocsr, K.factors):
        with pytest.raises(rp.TooLarge, match="entries"):
            build()


@pytest.mark.parametrize(
    "fields",
    [
        {"weights": np.ones(16)},
        {"weights": -np.ones(17)},
        {"h1": np.ones(4)},
        {"h1": [0, np.nan, 0]},
        {"P": np.zeros((3, 3))},
        {"P": np.ones(9)},
        {"scales": 5},
        {"smoothing": -1},
        {"border": "zero"},
    ],
)
def test_bad_fields_are_named(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        rp.Shearlet(**fields)


def denoise_on_two_threads():
    task = rp.Denoising(noisy_pair((128, 128))[0])
    return rp.solve(rp.Shearlet(), task, iterations=2, threads=2).image


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:Warning")  # Python and JAX warn of any live thread
def test_threads_work_after_a_fork():
    image = denoise_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(denoise_on_two_threads).get(120), image)
