import dataclasses

import numpy as np
import pytest
import scipy.sparse as sparse
from helpers import ORACLES, load_oracle, noisy_pair, step_image
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy.checking import reference as references
from refpiggy.checking.candidate import read_gradients
from refpiggy.checking.verdict import judge
from refpiggy.functions import GroupBall, Quadratic

NOISY, CLEAN = noisy_pair((6, 7))
MODEL, TASK = rp.TV.example(smoothing=0.05), rp.Denoising(NOISY)


@pytest.fixture(scope="module")
def right():
    return rp.gradient(MODEL, TASK, CLEAN, tol=1e-11).grads


def check(candidate, **options):
    return rp.check(MODEL, TASK, CLEAN, candidate, **options)


def kinds(report):
    return {cause.kind for cause in report.causes}


def scaled_loss(scale):
    return lambda u, t: (scale * np.mean((u - t) ** 2) / 2, scale * (u - t) / u.size)


@pytest.mark.parametrize("name", sorted(path.stem for path in ORACLES.glob("tv_*.npz")))
def test_reference_files_pass(name):
    model, task, arrays = load_oracle(name)
    grads = {key: arrays[f"grad_{key}"] for key in model.PARAMETERS}
    rp.check(model, task, arrays["target"], grads).require_pass()


def test_a_default_gradient_passes_as_it_is():
    assert check(rp.gradient(MODEL, TASK, CLEAN)).verdict == "pass"


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_rounding_passes_and_one_percent_fails(right, dtype):
    report = check({"xi": right["xi"].astype(dtype)})
    assert report.verdict == "pass"
    assert report.comparisons["xi"].precision == np.dtype(dtype).name
    assert check({"xi": (1.01 * right["xi"]).astype(dtype)}).verdict == "fail"


def test_tolerance_follows_precision_unless_it_is_given(right):
    off = right["xi"] * (1 + 4e-4)
    assert check({"xi": off}).verdict == "fail"
    assert check({"xi": off.astype(np.float32)}).verdict == "pass"
    assert check({"xi": off}, tol=1e-3).verdict == "pass"


@pytest.mark.parametrize("scale", [1e-8, 1e-30, 1e12])
def test_there_is_no_absolute_floor(right, scale):
    loss = scaled_loss(scale)
    assert check({"xi": scale * right["xi"]}, loss=loss).verdict == "pass"
    report = check({"xi": 0 * right["xi"]}, loss=loss)
    assert (report.verdict, kinds(report)) == ("fail", {"zero"})


def test_underflow_in_the_candidate_decides_nothing(right):
    report = check({"xi": (1e-8 * right["xi"]).astype(np.float16)}, loss=scaled_loss(1e-8))
    assert report.verdict == "inconclusive"
    assert "too small for float16" in str(report)


def test_a_large_parameter_does_not_hide_a_small_one(rng):
    large, small = (rp.operators.Matrix(rng.normal(size=(3, 4)), name) for name in ("A", "B"))
    problem = rp.SaddlePoint(large + 1e-9 * small, Quadratic(rng.normal(size=4)), Quadratic())
    grads = rp.gradient(problem, np.ones(4), method="dense").grads
    assert rp.check(problem, np.ones(4), grads).verdict == "pass"
    report = rp.check(problem, np.ones(4), {**grads, "B": 1.01 * grads["B"]})
    assert [each.verdict for each in report.comparisons.values()] == ["pass", "fail"]


def test_a_gradient_that_is_zero_is_judged_by_the_scale_of_the_loss():
    task, zero = rp.Denoising(np.full((4, 4), 0.5)), np.zeros_like(MODEL.xi)
    for scale, value, verdict in ((1, 0, "pass"), (1, 1e-17, "pass"), (1e-20, 1e-23, "fail")):
        report = rp.check(MODEL, task, np.eye(4), {"xi": zero + value}, loss=scaled_loss(scale))
        assert report.verdict == verdict


def test_the_step_image_has_a_gradient_though_its_dual_is_not_unique():
    model, step = rp.TV.forward(0.5), step_image(8)
    for factor, verdict in ((1, "pass"), (1.01, "fail")):
        report = rp.check(model, rp.Denoising(step), step, {"weight": factor * 4 * 0.5 / 64})
        assert report.verdict == verdict


def test_an_image_that_is_not_unique_is_inconclusive():
    task = rp.Inpainting([[0.0, 0, 1]], [[True, False, True]])
    report = rp.check(rp.TV.forward(), task, [[0, 0.2, 1]], {"weight": 0.0})
    assert report.verdict == "inconclusive"
    assert "not unique" in str(report)


def projection(radius):
    """y is the projection of (3, 4) onto a ball, and the loss is y[0] + y[1]."""
    fixed = rp.functions.Box([3.0, 4.0], [3.0, 4.0])
    ball = GroupBall(radius, 2, smoothing=1.0).named(radius="radius")
    problem = rp.SaddlePoint(sparse.eye_array(2), fixed, ball)
    return problem, lambda x, y: (y.sum(), None, np.ones(2))


@pytest.mark.parametrize("slope", [0.0, 0.7, 1.4, -50.0])
def test_a_kink_gives_both_slopes_and_no_fail(slope):
    report = rp.check(*projection(5.0), {"radius": slope})
    assert report.verdict != "fail"
    assert report.slopes["radius"][:2] == pytest.approx((1.4, 0.0), abs=1e-5)
    assert "left slope is 1.4" in " ".join(str(report).split())


def test_near_a_kink_the_wrong_side_fails():
    assert rp.check(*projection(4.9), {"radius": 1.4}).verdict == "pass"
    assert rp.check(*projection(4.9), {"radius": 0.0}).verdict == "fail"


def test_a_loss_with_a_wrong_gradient_does_not_condemn_the_candidate(right):
    report = check({"xi": right["xi"]}, loss=lambda u, t: (np.mean((u - t) ** 2) / 2, u - t))
    assert report.verdict == "inconclusive"
    assert "finite differences" in str(report)


def test_piggyback_is_the_reference_where_exact_does_not_fit(right, monkeypatch):
    def gradient(*arguments, method="piggyback", **options):
        if method == "exact":
            raise rp.TooLarge("no room")
        return rp.gradient(*arguments, **options)

    monkeypatch.setattr(references, "gradient", gradient)
    report = check(right)
    assert report.verdict == "pass"
    assert "piggyback" in report.reference
    for candidate in (right, {"xi": 1.001 * right["xi"]}):
        report = check(candidate, max_iterations=10)
        assert report.verdict == "inconclusive"
        assert "not accurate enough" in str(report)


@pytest.fixture(scope="module")
def reference():
    subject = references.Subject(MODEL, TASK, CLEAN)
    return references.reference_from(subject, subject.best_gradient(["xi"]))


@given(st.floats(0, 3e-4), st.floats(0, 3e-4))
def test_a_verdict_holds_wherever_the_truth_lies_within_the_uncertainty(reference, error, doubt):
    xi = reference.grads["xi"]
    vague = dataclasses.replace(reference, uncertainty={"xi": doubt * np.linalg.norm(xi)})
    verdict = judge(vague, read_gradients(MODEL, {"xi": xi * (1 + error)})).verdict
    if min(abs(error + doubt - 1e-4), abs(error - doubt - 1e-4)) > 1e-12:
        assert (verdict == "pass") == (error + doubt < 1e-4)
        assert (verdict == "fail") == (error - doubt > 1e-4)


def test_callables_get_the_arguments_that_they_require(right):
    assert check(lambda model, task, target: rp.gradient(model, task, target, wrt="xi").grads)
    assert check(lambda model: rp.gradient(model, TASK, CLEAN))
    assert check(lambda: right)
    assert check({"xi": lambda xi: rp.gradient(MODEL.replace(xi=xi), TASK, CLEAN).grads["xi"]})


def test_torch_tensors_of_every_precision(right):
    torch = pytest.importorskip("torch")
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        xi = torch.tensor(right["xi"][:, None], dtype=dtype, requires_grad=True)
        report = check({"xi": xi})
        assert (report.verdict, f"torch.{report.comparisons['xi'].precision}") == (
            "pass",
            str(dtype),
        )
    assert check({"xi": 1.1 * xi}).verdict == "fail"
    problem, target, K_gradient = sparse_problem()
    assert rp.check(problem, target, torch.tensor(K_gradient.toarray()).to_sparse())


def test_jax_arrays_of_every_precision(right):
    jnp = pytest.importorskip("jax.numpy")
    for dtype in ("float32", "float16", "bfloat16"):
        report = check({name: jnp.asarray(value, dtype) for name, value in right.items()})
        assert (report.verdict, report.comparisons["weight"].precision) == ("pass", dtype)


def sparse_problem():
    """A quadratic problem and its closed-form gradient on the pattern of K."""
    rng = np.random.default_rng(1)
    K, (z, target) = sparse.random_array((6, 6), density=0.6, rng=rng), rng.normal(size=(2, 6))
    system = np.eye(6) + (K.T @ K).toarray()
    x = np.linalg.solve(system, z)
    X = -np.linalg.solve(system, (x - target) / 6)
    gradient = (np.outer(K @ X, x) + np.outer(K @ x, X)) * (K.toarray() != 0)
    return rp.SaddlePoint(K, Quadratic(z), Quadratic()), target, sparse.csr_array(gradient)


def test_a_gradient_in_a_sparse_matrix_in_every_form():
    problem, target, gradient = sparse_problem()
    dense = gradient.toarray()
    off_pattern = np.where(dense == 0, 7.0, dense)
    for form in (gradient, sparse.csc_matrix(gradient), off_pattern, dense.tolist(), gradient.data):
        assert rp.check(problem, target, {"K": form})
    assert rp.check(problem, loss=target, candidate=gradient.astype(np.float32))
    assert rp.check(problem, target, lambda problem, loss: rp.gradient(problem, loss))
    assert kinds(rp.check(problem, target, gradient.T)) == {"transposed"}
    assert kinds(rp.check(problem, target, gradient.tocsc().data)) == {"column-major"}
    row, column = np.argwhere(dense)[5]
    dense[row, column] += 1
    assert f"K[{row}, {column}] is" in str(rp.check(problem, target, dense))


def test_a_report_reads_well_in_pytest(right):
    report = check({"xi": -right["xi"], "eta": right["eta"]})
    assert not report
    assert repr(report) == "<FAIL: xi (relative error 2.0e+00). xi: the sign is wrong.>"
    assert str(report).isascii()
    with pytest.raises(AssertionError, match=r"(?s)FAIL: xi.*eta +pass.*the sign is wrong"):
        report.require_pass()


@pytest.mark.parametrize(
    ("candidate", "error", "message"),
    [
        (None, TypeError, "candidate is missing"),
        ({}, ValueError, "names no parameter"),
        ({"zeta": 1.0}, ValueError, "'zeta'"),
        ({"xi": None}, TypeError, "is None"),
        ({"xi": 1.0}, ValueError, r"has shape \(\), but xi has \(2, 2, 3\)"),
        ({"xi": MODEL.eta}, ValueError, "eta's shape, or its shape transposed"),
        ({"xi": MODEL.xi + 0j}, TypeError, "real numbers"),
        (MODEL.xi, TypeError, "must map some of xi, eta, weight"),
    ],
)
def test_bad_candidates_are_named(candidate, error, message):
    with pytest.raises(error, match=message):
        check(candidate)


def test_a_tolerance_that_zero_would_meet_is_refused(right):
    with pytest.raises(ValueError, match="below 1"):
        check(right, tol=1.0)
