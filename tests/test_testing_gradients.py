import numpy as np
import pytest
from broken_laws import broken_laws
from helpers import relative_error
from hypothesis import find, given, settings
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy import testing

MODEL = rp.TV.example(smoothing=0.1)
FEW = settings(max_examples=6)


def changed(change):
    def method(model, task, target):
        grads = rp.gradient(model, task, target, tol=1e-9).grads
        return {name: change(part) for name, part in grads.items()}

    return method


@pytest.mark.parametrize("models", [testing.tv_models, testing.tgv_models])
def test_piggyback_obeys_the_laws(models):
    tasks = rp.Denoising, rp.Inpainting
    applied = testing.check_gradient(models(smoothing=0.05), tasks=tasks, examples=4)
    assert applied == ("agreement with exact", "additivity")


def test_tolerances_follow_the_dtype():
    testing.check_gradient(MODEL, changed(lambda part: np.float32(1.0001 * part)), examples=1)
    fault = changed(lambda part: 1.0001 * part)
    found = broken_laws(testing.check_gradient, MODEL, fault, examples=1)
    assert list(found) == ["agreement with exact"]
    assert found["agreement with exact"].inputs["target"].shape == (3, 3)
    assert "task.image = [[" in str(found["agreement with exact"])


@pytest.mark.parametrize("fault", [np.zeros_like, lambda part: part * np.nan])
def test_gradients_of_zero_or_nan_are_rejected(fault):
    assert broken_laws(testing.check_gradient, MODEL, changed(fault), only="agreement with exact")


def test_clipped_gradients_do_not_add_up():
    fault = changed(lambda part: np.clip(part, -0.01, 0.01))
    assert broken_laws(testing.check_gradient, MODEL, fault, only="additivity")


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        ("adjoint", ValueError, "method"),
        (lambda *problem: {}, TypeError, "mapping"),
        (lambda *problem: {"w": 1.0}, ValueError, "'weight'"),
        (lambda *problem: {"xi": np.zeros(12)}, ValueError, "xi has shape"),
    ],
)
def test_bad_methods_are_named(method, error, message):
    with pytest.raises(error, match=message):
        testing.check_gradient(MODEL, method)


@FEW
@given(testing.problems(tasks=(rp.Denoising, rp.Inpainting, rp.PoissonDenoising)))
def test_problems_are_well_posed(problem):
    assert rp.gradient(*problem, method="exact").unique


@FEW
@given(testing.saddle_points())
def test_piggyback_agrees_with_exact_on_saddle_points(problem):
    mine, exact = (
        rp.gradient(problem, np.ones(1), method=method, tol=tol).arrays
        for method, tol in [("piggyback", 1e-10), ("exact", 1e-6)]
    )
    assert relative_error(mine, exact) < 1e-7


@given(testing.masks(), testing.images())
def test_masks_and_images_are_valid(known, image):
    assert known.dtype == bool
    assert known.any()
    assert 0 <= image.min() <= image.max() <= 1


@pytest.mark.parametrize(
    ("strategy", "condition", "smallest"),
    [
        (testing.grids(), lambda shape: shape[0] > shape[1], (2, 1)),
        (testing.grids(), lambda shape: min(shape) % 2 == 0 and shape[1] % 2, (2, 3)),
        (testing.images(), lambda u: np.diff(u).any(), [[0, 1]]),
        (testing.masks(), lambda known: not known.all(), [[True, False]]),
        (testing.vectors(st.integers(1, 9)), lambda v: v.min() < 0, [-1]),
        (testing.filters(count=1).map(lambda taps: taps["xi"]), np.any, [[[0, 0, 0], [0, 1, 0]]]),
    ],
)
def test_strategies_shrink_to_small_examples(strategy, condition, smallest):
    found = find(strategy, condition, settings=settings(max_examples=200))
    assert np.shape(found) == np.shape(smallest)
    assert sorted(np.ravel(found)) == sorted(np.ravel(smallest))
