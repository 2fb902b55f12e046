import pickle

import numpy as np
import pytest
import scipy.sparse as sparse
from helpers import noisy_pair, relative_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import refpiggy as rp

SHAPE = (5, 6)
MODELS = [name for name, kind in rp.MODELS.items() if kind.__module__.startswith("refpiggy.")]
KERNEL = np.array([[0.05, 0.6, 0.1], [0.0, 0.2, 0.05]])
MIXING = sparse.eye_array(30) + 0.3 * sparse.random_array((30, 30), density=0.05, rng=0)
KNOWN = np.arange(30).reshape(SHAPE) % 4 > 0
# Each makes a task from an image, with the factor by which a model's example must grow to matter.
TASKS = {
    "denoising": (rp.Denoising, 1),
    "inpainting": (lambda image, **axis: rp.Inpainting(image, KNOWN, **axis), 5),
    "deblurring": (lambda image, **axis: rp.Deblurring(image, KERNEL, **axis), 0.3),
    "linear": (lambda image, **axis: rp.LinearInverse(MIXING, image, SHAPE, **axis), 1),
    "l1": (rp.L1Denoising, 15),
    "poisson": (lambda image, **axis: rp.PoissonDenoising(np.abs(image), **axis), 1),
}


def log_cosh(image, target):
    return np.sum(np.log(np.cosh(3 * (image - target)))), 3 * np.tanh(3 * (image - target))


def has_effect(model, task):
    """Inpainting does not depend on a weight alone."""
    return model.PARAMETERS != ("weight",) or not isinstance(task, rp.Inpainting)


def example(model, task):
    (make, strength), (noisy, clean) = TASKS[task], noisy_pair(SHAPE)
    return rp.MODELS[model].example(smoothing=0.03).scaled(strength), make(noisy), clean


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", MODELS)
def test_gradient_of_a_users_loss_matches_differences(model, task, rng):
    model, task, clean = example(model, task)
    result = rp.gradient(model, task, clean, loss=log_cosh, tol=1e-8)
    steps = {
        name: 1e-5 * old * rng.normal(size=old.shape) for name, old in model.parameters.items()
    }
    losses = []
    for sign in (1, -1):
        moved = {name: old + sign * steps[name] for name, old in model.parameters.items()}
        image = rp.solve(model.replace(**moved), task, tol=1e-11).image
        losses.append(log_cosh(image, clean)[0])
    slope = sum(np.sum(result.grads[name] * step) for name, step in steps.items())
    assert (abs(slope) > 1e-10) == has_effect(model, task)
    assert slope == pytest.approx((losses[0] - losses[1]) / 2, rel=1e-3, abs=1e-12)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", MODELS)
def test_learning_lowers_the_loss_and_the_result_survives_saving(model, task, tmp_path):
    model, task, clean = example(model, task)
    run = rp.learn(model, task, clean, steps=2, optimizer=rp.Adam(0.002), inner_iterations=None)
    assert run.loss < run.validation_losses[0] or not has_effect(model, task)
    run.model.save(tmp_path / "model.npz")
    loaded = rp.load(tmp_path / "model.npz")
    assert loaded == run.model
    image = rp.solve(loaded, pickle.loads(pickle.dumps(task))).image
    assert np.mean((image - clean) ** 2) / 2 == pytest.approx(run.loss)


@pytest.mark.parametrize(("model", "task"), list(zip(MODELS * len(TASKS), TASKS, strict=False)))
@pytest.mark.parametrize("axis", [0, 2])
def test_channels_are_independent(model, task, axis):
    model, make = example(model, task)[0], TASKS[task][0]
    noisy, clean = zip(*(noisy_pair(SHAPE, seed) for seed in range(2)), strict=True)
    colour = make(np.stack(noisy, axis), channel_axis=axis)
    grey = [rp.solve(model, make(image)).image for image in noisy]
    assert np.array_equal(rp.solve(model, colour).image, np.stack(grey, axis))
    together = rp.gradient(model, colour, np.stack(clean, axis), tol=1e-7)
    apart = rp.gradient(model, [make(image) for image in noisy], clean, tol=1e-7)
    assert relative_error(together.grads, apart.grads) < 1e-5


@given(
    st.tuples(st.integers(1, 5), st.integers(1, 5)),
    st.tuples(st.integers(1, 7), st.integers(1, 7)),
    st.sampled_from(["reflect", "mirror", "nearest", "wrap", "zero"]),
)
def test_deblurring_convolves_like_scipy(box, shape, border):
    rng = np.random.default_rng(0)
    kernel, image = rng.normal(size=box), rng.random(shape)
    blur = rp.Deblurring(image, kernel, border=border).operator
    expected = ndimage.convolve(image, kernel, mode="constant" if border == "zero" else border)
    np.testing.assert_allclose(blur @ image.ravel(), expected.ravel(), rtol=0, atol=1e-13)
    np.testing.assert_allclose(blur.T @ np.eye(image.size), blur.toarray().T, rtol=0, atol=1e-13)


def test_deblurring_is_a_linear_inverse_problem():
    model, task, _ = example("TV", "deblurring")
    general = rp.LinearInverse(task.operator.tocsr(), task.image.ravel(), SHAPE)
    images = [rp.solve(model, each, tol=1e-9).image for each in (task, general)]
    np.testing.assert_allclose(*images, rtol=0, atol=1e-7)


@pytest.mark.parametrize("convert", [sparse.coo_array, sparse.csc_matrix, np.array])
@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_a_weak_regularizer_leaves_least_squares(convert, scale, rng):
    matrix = scale * (np.eye(40, 30) + 0.1 * rng.normal(size=(40, 30)))
    data = matrix @ rng.random(30) + 0.01 * scale * rng.normal(size=40)
    task = rp.LinearInverse(convert(matrix), data, SHAPE)
    image = rp.solve(rp.TV.forward(1e-6 * scale**2), task, tol=1e-6).image
    np.testing.assert_allclose(image.ravel(), np.linalg.lstsq(matrix, data)[0], rtol=0, atol=1e-4)


def test_l1_removes_an_impulse_without_loss_of_contrast():
    clean = np.repeat([[0.2] * 4 + [0.7] * 4], 8, axis=0)
    spoiled = clean.copy()
    spoiled[3, 1] = 1
    image = rp.solve(rp.TV.forward(0.6), rp.L1Denoising(spoiled), tol=1e-8).image
    np.testing.assert_allclose(image, clean, rtol=0, atol=1e-6)


def test_poisson_levels_of_a_step_with_zero_counts():
    # Each row minimises 4 (a − 0) + 4 (b − 6 log b) + w (b − a) over a ≥ 0.
    counts = np.repeat([[0] * 4 + [6] * 4], 3, axis=0)
    image = rp.solve(rp.TV.forward(0.8), rp.PoissonDenoising(counts), tol=1e-9).image
    np.testing.assert_allclose(image, counts / (1 + 0.8 / 4), rtol=0, atol=1e-6)


def test_tasks_keep_their_own_copies():
    image, matrix = np.ones(SHAPE), sparse.eye_array(30, format="csr")
    tasks = [rp.Denoising(image), rp.LinearInverse(matrix, image, SHAPE)]
    image[:] = matrix.data[:] = 2
    assert all(np.allclose(rp.solve(rp.TV.forward(), task).image, 1) for task in tasks)


ONES, NAN = np.ones(SHAPE), np.where(KNOWN, 1, np.nan)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.Denoising(np.ones((3, 8, 3))), "channel_axis"),
        (lambda: rp.L1Denoising(NAN), r"NaN at \(0, 0\)"),
        (lambda: rp.PoissonDenoising(-ONES), "negative"),
        (lambda: rp.Inpainting(ONES, KNOWN.T), "known has shape"),
        (lambda: rp.Inpainting(ONES, 0 * ONES), "no pixel"),
        (lambda: rp.Inpainting(NAN, ~KNOWN), "NaN"),
        (lambda: rp.Deblurring(ONES, np.zeros((3, 3))), "kernel"),
        (lambda: rp.Deblurring(ONES, np.ones(3)), "kernel"),
        (lambda: rp.Deblurring(ONES, KERNEL, border="valid"), "border"),
        (lambda: rp.LinearInverse(MIXING, np.ones(29), SHAPE), "operator has shape"),
        (lambda: rp.LinearInverse(0 * MIXING, ONES, SHAPE), "operator is zero"),
        (lambda: rp.LinearInverse(np.nan * MIXING, ONES, SHAPE), "operator is not finite"),
        (lambda: rp.LinearInverse(1j * MIXING, ONES, SHAPE), "operator must hold real"),
        (lambda: rp.LinearInverse(MIXING, NAN, SHAPE), "data is NaN"),
        (lambda: rp.LinearInverse(MIXING, np.ones((0, 30)), SHAPE, channel_axis=0), "data has"),
        (
            lambda: rp.LinearInverse(MIXING, np.ones((5, 2, 6)), SHAPE, channel_axis=1),
            "channel_axis",
        ),
    ],
)
def test_bad_tasks_name_the_cause(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
