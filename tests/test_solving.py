import pickle

import numpy as np
import pytest
from helpers import noisy_pair, step_image
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy.solvers import engine, schedule

MODELS = [rp.TV.example(), rp.TV.random(5, radius=2), rp.TGV.example(), rp.TV.condat(smoothing=0.1)]


@pytest.mark.parametrize(("size", "weight"), [(64, 1.0), (192, 6.0)])
def test_default_solve_reaches_the_levels_of_a_step(size, weight):
    step = step_image(size)
    expected = 2 * weight / size + (1 - 4 * weight / size) * step
    assert np.abs(rp.solve(rp.TV.forward(weight), rp.Denoising(step)).image - expected).max() < 5e-4


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0.0), (255.0, 0.0), (1.0, 1e4)])
def test_accuracy_does_not_depend_on_the_scale_or_offset_of_intensities(scale, offset):
    noisy, _ = noisy_pair((20, 27))
    reference = rp.solve(rp.TV.condat(0.1), rp.Denoising(noisy), method="exact").image
    image = rp.solve(
        rp.TV.condat(0.1 * scale), rp.Denoising(scale * noisy + offset), tol=1e-4
    ).image
    assert np.sqrt(np.mean(((image - offset) / scale - reference) ** 2)) < 5e-4


def test_integer_types_give_one_result(rng):
    picture = rng.integers(0, 256, (7, 9), dtype=np.uint8)
    forms = picture, picture.astype(np.uint16) * 257, picture / 255
    images = [rp.solve(rp.TV.condat(), rp.Denoising(form), tol=1e-10).image for form in forms]
    np.testing.assert_allclose(images[:2], [images[2]] * 2, atol=1e-9)


@pytest.mark.parametrize("model", [rp.TGV.standard(), rp.TGV.condat(), rp.TGV.example()], ids=repr)
def test_tgv_leaves_a_ramp_alone(model):
    ramp = np.add.outer(0.03 * np.arange(6), 0.07 * np.arange(9))
    assert abs(model.value(ramp)) < 1e-12
    np.testing.assert_allclose(rp.solve(model, rp.Denoising(ramp)).image, ramp, atol=1e-12)


def test_forward_tv_has_the_textbook_value(rng):
    image = rng.random((6, 8))
    down, across = np.diff(image, axis=0, append=image[-1:]), np.diff(image, append=image[:, -1:])
    assert rp.TV.forward(0.5).value(image) == pytest.approx(np.hypot(down, across).sum() / 2, 1e-7)


@pytest.mark.parametrize("method", ["primal-dual", "exact"])
@pytest.mark.parametrize("model", [rp.TV.condat(), rp.TGV.condat()], ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 6), (5, 1), (2, 2)])
def test_thin_grids_keep_their_mean(model, shape, method, rng):
    image = rng.random(shape)
    restored = rp.solve(model, rp.Denoising(image), method=method).image
    assert restored.mean() == pytest.approx(image.mean(), abs=1e-6)


@pytest.mark.parametrize("method", ["primal-dual", "exact"])
@pytest.mark.parametrize(("weight", "is_flat"), [(0.0, False), (1e3, True)])
def test_extreme_weights(weight, is_flat, method):
    noisy, _ = noisy_pair((9, 11))
    image = rp.solve(rp.TV.condat(weight), rp.Denoising(noisy), method=method).image
    np.testing.assert_allclose(image, noisy.mean() if is_flat else noisy, atol=1e-4)


def test_a_missed_tolerance_raises_and_keeps_the_result():
    with pytest.raises(rp.NotConverged, match="saddle point has not converged after 20") as caught:
        rp.solve(rp.TV.forward(1.0), rp.Denoising(step_image(64)), max_iterations=20)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert not result.converged
    assert result.image.shape == (64, 64)


def test_a_fixed_budget_reports_truthfully():
    model, task = rp.TV.condat(smoothing=0.1), rp.Denoising(noisy_pair((8, 9))[0])
    assert not rp.solve(model, task, iterations=3).converged
    result = rp.solve(model, task, iterations=2000)
    assert result.converged
    assert result.iterations == 2000


def test_steps_that_are_too_long_are_reported():
    task = rp.Denoising(noisy_pair((8, 9))[0])
    with pytest.raises(rp.NotConverged, match="not finite"):
        rp.solve(rp.TV.condat(), task, steps=rp.Steps(50.0, 50.0))


def test_warm_start_callback_and_history():
    model, task, seen = rp.TV.condat(), rp.Denoising(noisy_pair((12, 9))[0]), []
    cold = rp.solve(model, task, tol=1e-6, every=10, callback=seen.append)
    assert [each[:2] for each in seen] == [each[:2] for each in cold.history]
    assert [each.iteration for each in seen] == list(range(10, cold.iterations + 1, 10))
    assert rp.solve(model, task, tol=1e-5, start=cold).iterations < cold.iterations / 4


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_backends_agree(model):
    noisy, clean = noisy_pair((11, 70))
    fast, plain = (
        rp.gradient(model, rp.Denoising(noisy), clean, iterations=30, backend=backend).state
        for backend in ("numba", "scipy")
    )
    for name in "xyXY":
        reference = getattr(plain, name)
        assert np.abs(getattr(fast, name) - reference).max() < 1e-12 * np.abs(reference).max()


@given(
    model=st.sampled_from(MODELS),
    blurred=st.booleans(),
    rows=st.integers(8, 70),
    strip_bytes=st.sampled_from([3000, 20_000, 90_000]),
    threads=st.integers(1, 4),
    steps=st.sampled_from([1, 7, 50]),
)
def test_strips_and_threads_change_no_bit(model, blurred, rows, strip_bytes, threads, steps):
    noisy, clean = noisy_pair((rows, 10))
    task = rp.Deblurring(noisy, np.arange(6).reshape(3, 2) / 15) if blurred else rp.Denoising(noisy)

    def results(threads):
        gradient = rp.gradient(model, task, clean, iterations=steps, threads=threads)
        solution = rp.solve(model, task, tol=3e-2, threads=threads)
        return [gradient.state.X, gradient.residual, *gradient.grads.values(), solution.image]

    whole = results(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "_STRIP_BYTES", strip_bytes)
        patch.setattr(schedule, "_LEAST_BYTES_FOR_THREAD", strip_bytes)
        patch.setattr(engine, "_SMALLEST_SHARED_BYTES", 0)
        for expected, found in zip(whole, results(threads), strict=True):
            np.testing.assert_array_equal(found, expected)


@given(steps=st.integers(1, 90), strips=st.integers(1, 70), threads=st.integers(1, 4))
def test_a_sweep_visits_each_strip_after_those_that_it_needs(steps, strips, threads):
    visits = []
    schedule.sweep(lambda *pair: visits.append(pair), steps, strips, threads)
    assert sorted(visits) == list(np.ndindex(steps, strips))
    times = np.argsort(np.ravel_multi_index(np.transpose(visits), (steps, strips)))
    times = times.reshape(steps, strips)
    assert (times[:, 1:] > times[:, :-1]).all()
    assert (times[1:, :-1] > times[:-1, 1:]).all()
    assert (times[1:, -1] > times[:-1, -1]).all()


def test_unknown_pixels_are_ignored_and_known_ones_kept():
    image, known = noisy_pair((7, 8))[1], np.indices((7, 8)).sum(axis=0) % 3 == 0
    clean, spoilt = (
        rp.solve(rp.TV.condat(), rp.Inpainting(np.where(known, image, filler), known)).image
        for filler in (0.0, np.nan)
    )
    np.testing.assert_array_equal(clean, spoilt)
    np.testing.assert_array_equal(clean[known], image[known])


def with_nan():
    image = np.zeros((5, 5))
    image[3, 3] = np.nan
    return image


FLAT = np.zeros((4, 4))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rp.Denoising(with_nan()), r"image is NaN at \(3, 3\)"),
        (lambda: rp.Denoising(np.zeros((3, 8, 3))), "channel_axis"),
        (lambda: rp.Denoising(np.zeros((0, 3))), "image is empty"),
        (lambda: rp.Denoising(FLAT + 1j), "image must hold real numbers"),
        (lambda: rp.Inpainting(with_nan(), np.ones((5, 5))), r"NaN at \(3, 3\)"),
        (lambda: rp.Inpainting(FLAT, FLAT), "known is an empty mask"),
        (lambda: rp.Inpainting(FLAT, np.ones((4, 5))), "known has shape"),
        (lambda: rp.TV.condat(weight=-1), "weight must not be negative"),
        (lambda: rp.TV.condat(smoothing=np.nan), "smoothing is NaN"),
        (lambda: rp.TV(xi=np.ones((2, 3, 3)), eta=np.ones((2, 3, 2))), "xi must be"),
        (lambda: rp.TV(xi=np.ones((2, 2, 3)), eta=np.ones((1, 3, 2))), "eta must be"),
        (lambda: rp.TGV.standard(alpha0=-0.1), "alpha0 must not be negative"),
        (lambda: rp.solve(rp.TV.condat(), FLAT), "task must be a task"),
        (lambda: rp.solve(rp.TV.condat(), rp.Denoising(FLAT), tol=0), "tol must be positive"),
        (lambda: rp.solve(rp.TV.condat(), rp.Denoising(FLAT), iterations=2.5), "iterations"),
        (lambda: rp.solve(rp.TV.condat(), rp.Denoising(FLAT), backend="cuda"), "backend"),
        (lambda: rp.gradient(rp.TV.condat(), rp.Denoising(FLAT), FLAT[1:]), "target has shape"),
        (lambda: rp.gradient(rp.TV.condat(), [rp.Denoising(FLAT)], []), "1 tasks, but 0 targets"),
        (lambda: rp.gradient(rp.TV.condat(), rp.Denoising(FLAT), FLAT, wrt=["x"]), "wrt"),
        (lambda: rp.gradient(rp.TV.condat(), rp.Denoising(FLAT), FLAT, method="magic"), "method"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
