import numpy as np
import pytest
from broken_laws import broken_laws

import refpiggy as rp
from refpiggy.testing import check_discretization
from refpiggy.testing.continuum import bump, bump_variation

BOTH = ("transpose", "quarter-turn")


def forward_tv(u, norm=np.hypot):
    down, across = (np.diff(u, axis=axis, append=u.take([-1], axis)) for axis in (0, 1))
    return norm(down, across).sum()


def hessian_norm(u):
    mixed = np.diff(np.diff(u, axis=0), axis=1)[:-1, :-1]
    pure = np.diff(u, 2, axis=0)[:, 1:-1] ** 2 + np.diff(u, 2, axis=1)[1:-1] ** 2
    return np.sqrt(pure + 2 * mixed**2).sum()


@pytest.mark.parametrize(
    ("model", "symmetries"),
    [
        (rp.TV.forward(smoothing=0.1), "transpose"),
        (rp.TV.raviart_thomas(), BOTH),
        (rp.TV.condat(), BOTH),
        (rp.TV.random(3).projected("transpose"), "transpose"),
        (rp.TGV.random(4, 4).projected("quarter-turn"), "quarter-turn"),
    ],
)
def test_our_models_obey_every_law(model, symmetries):
    options = {"symmetries": symmetries, "grids": (3, 4), "examples": 1, "finest": 24}
    assert {"tap sums", "duality", "refinement"} < set(check_discretization(model, **options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_obey_every_law(dtype):
    like = np.zeros((2, 2), dtype)
    check_discretization(forward_tv, like=like, symmetries="transpose")
    assert "affine images" in check_discretization(hessian_norm, like=like, order=2)


def test_a_model_defines_the_dual_value_of_a_function():
    options = {"dual": rp.TV.forward(1.0), "only": "duality", "examples": 2}
    check_discretization(forward_tv, **options)
    assert broken_laws(check_discretization, lambda u: 1.0001 * forward_tv(u), **options)


def test_pytorch_functions():
    torch = pytest.importorskip("torch")

    def value(u):
        down, across = torch.diff(u, dim=-2)[..., :-1], torch.diff(u, dim=-1)[..., :-1, :]
        return torch.hypot(down, across).sum()

    check_discretization(value, like=torch.zeros(1, 1, 4, 4), examples=2)


@pytest.mark.parametrize(
    ("law", "fault"),
    [
        ("homogeneity", lambda u: forward_tv(u, lambda a, b: np.sqrt(a**2 + b**2 + 1e-8) - 1e-4)),
        ("convexity", lambda u: forward_tv(u, lambda a, b: np.sqrt(abs(a * b)))),
        ("constants", lambda u: forward_tv(np.pad(u, 1))),
        ("transpose", lambda u: forward_tv(u[::-1])),
        ("quarter-turn", forward_tv),
        ("refinement", lambda u: forward_tv(u, lambda a, b: abs(a) + abs(b))),
        ("refinement", lambda u: 0.98 * forward_tv(u)),
        ("refinement", lambda u: forward_tv(u) * len(u) / 32 * 0.8),
    ],
)
def test_each_law_finds_its_planted_fault(law, fault):
    assert list(broken_laws(check_discretization, fault, symmetries=BOTH, only=law)) == [law]


def test_a_tgv_that_penalises_ramps_at_the_border_is_rejected():
    def padded(u):
        return hessian_norm(np.pad(u, 1, mode="edge"))

    found = broken_laws(check_discretization, padded, order=2)
    assert list(found) == ["affine images"]
    assert found["affine images"].inputs["u"].tolist() == np.zeros((3, 3)).tolist()


@pytest.mark.parametrize(
    ("model", "names", "limit"),
    [
        (rp.TV.condat(), ("xi", "eta"), "∫|∇u|"),
        (rp.TGV.standard(), ("xi", "eta"), "∫|∇u|"),
        (rp.TGV.standard(), ("k11", "k22", "k12"), "∫|∇²u|"),
    ],
)
def test_filter_sums_that_are_equal_but_not_1_are_rejected(model, names, limit):
    faulty = model.replace(**{name: 0.95 * model.parameters[name] for name in names})
    found = broken_laws(check_discretization, faulty, only=["tap sums", "refinement"], finest=24)
    assert found["tap sums"].finding.startswith(f"{names[0]}'s sum is 0.95 at [0]")
    assert found["refinement"].inputs == {"limit": limit}


def test_tap_sums_follow_the_type_that_the_filters_came_in():
    model = rp.TV.random(3)
    check_discretization(
        model.replace(xi=np.float32(model.xi), eta=np.float32(model.eta)), only="tap sums"
    )
    assert broken_laws(check_discretization, model.replace(xi=model.xi + 1e-9), only="tap sums")


def test_the_continuous_values_of_the_bump():
    slopes = np.gradient(bump(400))
    assert np.hypot(*slopes).sum() / 400 == pytest.approx(bump_variation(1), rel=1e-3)
    assert hessian_norm(bump(400)) == pytest.approx(bump_variation(2), rel=1e-3)


@pytest.mark.parametrize(
    ("subject", "options", "error", "message"),
    [
        (np.ones((1, 2, 3)), {}, TypeError, "model or a function"),
        (np.abs, {}, ValueError, "one number"),
        (forward_tv, {"symmetries": "mirror"}, ValueError, "symmetries"),
        (forward_tv, {"order": 3}, ValueError, "order"),
        (forward_tv, {"only": "duality"}, ValueError, "only"),
    ],
)
def test_bad_arguments_are_named(subject, options, error, message):
    with pytest.raises(error, match=message):
        check_discretization(subject, **options)
