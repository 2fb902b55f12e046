import functools

import numpy as np
import pytest
from helpers import noisy_pair

import refpiggy as rp
from refpiggy.checking.candidate import read_gradients
from refpiggy.checking.diagnosis import diagnose
from refpiggy.checking.reference import Subject, reference_from

NOISY, CLEAN = noisy_pair((6, 7))
TASK = rp.Denoising(NOISY)
MODELS = {
    "tv": rp.TV.random(3, weight=0.06, smoothing=0.05),
    "tgv": rp.TGV.random(2, 1, alpha1=0.06, alpha0=0.03, smoothing=0.05),
}


@functools.cache
def reference(key):
    subject = Subject(MODELS[key], TASK, CLEAN)
    return reference_from(subject, subject.best_gradient(MODELS[key].PARAMETERS))


def only_cause(key, candidate):
    arrays = {name: each.array for name, each in read_gradients(MODELS[key], candidate).items()}
    (cause,) = diagnose(reference(key), arrays, dict.fromkeys(arrays, 1e-4), (), False)
    assert cause.names == tuple(candidate)
    return cause


@pytest.mark.parametrize(
    ("factor", "kind", "text"),
    [
        (-1, "sign", "the sign is wrong"),
        (2, "factor", "lacks its 1/2"),
        (0.5, "factor", "a 1/2 too many"),
        (42, "factor", "a sum over the 42 pixels"),
        (1 / 42, "factor", "a mean over the 42 pixels"),
        (-84, "factor", "the sign is wrong, and the loss lacks its 1/2 and a sum"),
        (1.01, "factor", "a constant factor of 1.01"),
    ],
)
def test_factors_are_named_for_all_parameters_at_once(factor, kind, text):
    cause = only_cause("tv", {name: factor * g for name, g in reference("tv").grads.items()})
    assert cause.kind == kind
    assert text in cause.text


def test_one_number_is_no_evidence_of_an_odd_factor():
    assert only_cause("tv", {"weight": 1.37 * reference("tv").grads["weight"]}).kind == "entries"


def test_a_sum_over_a_batch():
    pairs = [noisy_pair((5, 6), seed) for seed in range(3)]
    batch = MODELS["tv"], [rp.Denoising(z) for z, _ in pairs], [t for _, t in pairs]
    xi = rp.gradient(*batch).grads["xi"]
    assert rp.check(*batch, {"xi": xi})
    assert "a sum over the 3 samples" in rp.check(*batch, {"xi": 3 * xi}).causes[0].text


@pytest.mark.parametrize(
    ("key", "name", "slip", "kind", "text"),
    [
        ("tv", "xi", lambda g: g[:, ::-1, ::-1], "flipped", "both axes"),
        ("tv", "xi", lambda g: g[:, ::-1], "flipped", "upside down"),
        ("tv", "xi", lambda g: -g[:, :, ::-1], "flipped", "right; also the sign"),
        ("tv", "xi", lambda g: g.swapaxes(1, 2).reshape(g.shape), "transposed", "transposed"),
        ("tgv", "k11", lambda g: g.swapaxes(1, 2), "transposed", "transposed"),
        ("tv", "xi", lambda g: g.ravel().reshape(g.shape, order="F"), "column-major", "order"),
        ("tv", "eta", lambda g: g[[2, 0, 1]], "order", "entries 2, 0, 1"),
        ("tv", "eta", lambda g: np.where(g == g.max(), np.nan, g), "not-finite", "in 1 of 18"),
        ("tv", "xi", lambda g: g + (np.arange(18) == 8).reshape(g.shape), "entries", "xi[1, 0, 2]"),
    ],
)
def test_slips_are_named_even_in_a_sloppy_candidate(key, name, slip, kind, text, rng):
    right = reference(key).grads[name]
    cause = only_cause(key, {name: slip(right * rng.normal(1, 1e-3, right.shape))})
    assert cause.kind == kind
    assert text in cause.text


def test_a_swap_is_seen_though_the_other_parameter_is_not_checked():
    candidate = {"xi": reference("tv").grads["eta"].swapaxes(1, 2)}
    (cause,) = rp.check(MODELS["tv"], TASK, CLEAN, candidate).causes
    assert cause.kind == "swapped"
    assert "gradient in eta" in cause.text


@pytest.mark.parametrize(
    ("key", "kind", "names", "sources", "move"),
    [
        ("tv", "flipped", ("xi", "eta"), ("xi", "eta"), lambda a: a[:, ::-1, ::-1]),
        ("tv", "swapped", ("xi", "eta"), ("eta", "xi"), lambda a: a.swapaxes(1, 2)),
        ("tgv", "transposed", ("k11", "k22", "k12"), ("k11", "k22", "k12"), lambda a: a.mT),
    ],
)
def test_filters_misread_in_the_solver_are_named(key, kind, names, sources, move):
    def moved(arrays):
        return {name: move(arrays[source]) for name, source in zip(names, sources, strict=True)}

    model = MODELS[key]
    grads = rp.gradient(model.replace(**moved(model.parameters)), TASK, CLEAN).grads
    cause = only_cause(key, moved(grads))
    assert cause.kind == kind
    assert "gradient of the problem with" in cause.text


def test_each_missing_outer_product_is_named():
    K, state = MODELS["tv"].problem(TASK).K, rp.gradient(MODELS["tv"], TASK, CLEAN).state
    for left, right, missing in ((state.Y, state.x, "y X^T"), (state.y, state.X, "Y x^T")):
        cause = only_cause("tv", K.pullback(left[None], right[None]))
        assert cause.kind == "missing-term"
        assert f"the term {missing}" in cause.text


@pytest.mark.parametrize(
    ("key", "count", "steps"),
    [("tv", 5, None), ("tv", 33, None), ("tgv", 60, None), ("tv", 100, rp.Steps(0.2, 0.3))],
)
def test_too_few_iterations_are_named(key, count, steps):
    early = rp.gradient(MODELS[key], TASK, CLEAN, wrt=["xi", "eta"], iterations=count, steps=steps)
    cause = only_cause(key, early.grads)
    assert cause.kind == "iterations"
    assert steps or f"after {count} steps" in cause.text


def test_one_number_that_a_replay_hits_is_named_too():
    early = rp.gradient(MODELS["tv"], TASK, CLEAN, wrt="weight", iterations=12)
    assert "after 12 steps" in only_cause("tv", early.grads).text


def test_an_adjoint_that_stopped_early_is_named():
    solved = rp.solve(MODELS["tv"].problem(TASK), tol=1e-10)
    early = rp.gradient(MODELS["tv"], TASK, CLEAN, wrt="xi", iterations=3, start=solved)
    assert "of the adjoint alone" in only_cause("tv", early.grads).text


@pytest.mark.parametrize("size", [0.01, 0.3, 3.0])
def test_random_errors_get_no_invented_cause(size, rng):
    right = reference("tv").grads["xi"]
    noise = rng.normal(0, size * right.std(), right.shape)
    assert only_cause("tv", {"xi": right + noise}).kind == "entries"
