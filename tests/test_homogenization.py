import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import refpiggy as rp
from refpiggy import homogenization as hom
from refpiggy.cli import main


@st.composite
def models(draw, zeros=0.0):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    shape = 2, 2, draw(st.integers(1, 3)), draw(st.integers(1, 4))
    return rp.GraphTV(alpha=rng.uniform(0.1, 1, shape) * (rng.random(shape) >= zeros))


def tension_by_definition(alpha, normal):
    """The least mean cost, as a linear program in the periodic function and each edge's cost."""
    rows, columns = alpha.shape[2:]
    pixels, constraints, limits = rows * columns, [], []
    for edge, (axis, i, j) in enumerate(np.ndindex(2, rows, columns)):
        for weight in alpha[axis, :, i, j] * [1, -1]:
            row = np.zeros(3 * pixels)
            row[(i + 1 - axis) % rows * columns + (j + axis) % columns] += weight
            row[i * columns + j] -= weight
            row[pixels + edge] = -1
            constraints.append(row)
            limits.append(-weight * normal[axis])
    costs = np.repeat([0, 1, 1], pixels) / pixels
    return linprog(costs, constraints, limits, bounds=(None, None)).fun


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code or 0


@given(models(zeros=0.1), st.floats(0, 1))
def test_both_methods_agree_with_the_definition(model, offset):
    normals = hom.directions(3, offset)
    expected = [tension_by_definition(model.alpha, normal) for normal in normals]
    for method in ("linear-program", "primal-dual"):
        tension = hom.surface_tension(model, normals, method=method)
        np.testing.assert_allclose(tension.values, expected, atol=1e-6)
        by_weights = np.sum(tension.gradients * model.alpha, axis=(1, 2, 3, 4))
        np.testing.assert_allclose(by_weights, expected, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, *({"method": "primal-dual", "smoothing": each, "tol": 1e-11} for each in (0, 0.1))],
)
def test_optimal_value_gradient_matches_differences(options, rng):
    model, normals = rp.GraphTV.example().scaled(15), hom.directions(5, 0.3)
    change = 1e-5 * rng.normal(size=model.alpha.shape)
    (low, _), (_, gradient), (high, _) = (
        hom.isotropy_loss(model.replace(alpha=model.alpha + k * change), normals, **options)
        for k in (-1, 0, 1)
    )
    assert np.sum(gradient * change) == pytest.approx((high - low) / 2, rel=1e-4)


def test_piggyback_through_the_cell_problem_gives_the_mean_flow_gradient(rng):
    model, normal = rp.GraphTV.example().scaled(15), np.array([0.8, 0.6])
    problem = hom.cell_problem(model, normal, smoothing=0.2)
    assert isinstance(problem, rp.SaddlePoint)
    result = rp.gradient(problem, lambda x, y: (y.sum(), None, np.ones_like(y)), tol=1e-10)
    change, options = rng.normal(size=model.alpha.shape), {"smoothing": 0.2, "tol": 1e-12}
    low, high = (
        hom.surface_tension(model.replace(alpha=alpha), normal, method="primal-dual", **options)
        for alpha in (model.alpha - 1e-6 * change, model.alpha + 1e-6 * change)
    )
    slope = 6 * np.sum(high.mean_flows - low.mean_flows) / 2e-6
    assert np.sum(result.grads["alpha"] * change) == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("weight", [1e-12, 1.0, 1e12])
def test_uniform_weights_give_a_square(weight):
    model = rp.GraphTV.uniform(weight)
    assert hom.anisotropy(model) == pytest.approx(2**0.5)
    assert hom.surface_tension(model, [3, -4]).values / weight == pytest.approx(7)
    np.testing.assert_allclose(np.abs(hom.wulff_shape(model)), np.full((4, 2), weight))


@given(models(zeros=0.3))
def test_the_wulff_shape_supports_the_tension(model):
    normals = hom.directions(30, 0.2)
    phi = hom.surface_tension(model, normals).values
    np.testing.assert_allclose((normals @ hom.wulff_shape(model).T).max(axis=1), phi, atol=1e-8)
    assert hom.anisotropy(model) == np.inf or phi.max() <= hom.anisotropy(model) * phi.min() + 1e-8


@given(models())
def test_the_unit_ball_has_tension_one_along_its_sides(model):
    corners = hom.unit_ball(model)
    points = np.vstack([corners, (corners + np.roll(corners, 1, axis=0)) / 2])
    np.testing.assert_allclose(hom.surface_tension(model, points).values, 1, atol=1e-7)


def test_free_edges_have_no_unit_ball():
    model = rp.GraphTV(alpha=np.reshape([1, 1, 0, 0], (2, 2, 1, 1)))
    assert hom.anisotropy(model) == hom.anisotropy(model.scaled(0)) == np.inf
    with pytest.raises(ValueError, match="unbounded"):
        hom.unit_ball(model)


@pytest.mark.parametrize(("size", "limit"), [(2, 1.085), (4, 1.03), (8, 1.015)])
def test_shipped_weights_are_isotropic(size, limit):
    name = f"graph-{size}x{size}"
    model, notes = rp.load(name), rp.load_notes(name)
    phi = hom.surface_tension(model, hom.directions(360, 0.37)).values
    assert model.cell == (size, size)
    assert phi.max() / phi.min() <= hom.anisotropy(model) <= limit
    assert phi.mean() == pytest.approx(1, abs=1e-3)
    assert notes["anisotropy"] == pytest.approx(hom.anisotropy(model))
    assert notes["command"].startswith(f"refpiggy learn-graph {size} {name}.npz")


@pytest.mark.parametrize(
    ("cell", "options"),
    [(2, {"polish": False}), (2, {"symmetry": "transpose"}), ((2, 4), {"symmetry": None})],
)
def test_learning_finds_the_octagon(cell, options):
    assert hom.anisotropy(hom.learn(cell, starts=6, steps=150, **options)) < 1.085


def test_the_noted_command_makes_the_model_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("learn-graph", 2, "my cell.npz", "--starts", 3, "--steps", 30, "--seed", 4) == 0
    first, command = rp.load("my cell.npz"), shlex.split(rp.load_notes("my cell.npz")["command"])
    assert run(*command[1:]) == 3
    assert "--force" in capsys.readouterr().err
    assert run(*command[1:], "--force") == 0
    assert rp.load("my cell.npz") == first


def test_the_tension_command_prints_and_draws(tmp_path, capsys):
    assert run("tension", "graph-2x2", "--figure", tmp_path / "shapes.png") == 0
    assert "1.0824" in capsys.readouterr().out
    assert (tmp_path / "shapes.png").read_bytes().startswith(b"\x89PNG")
    rp.TV.condat().save(tmp_path / "tv.npz")
    assert run("tension", tmp_path / "tv.npz") == 3
    assert "not a GraphTV" in capsys.readouterr().err


def test_bad_arguments_are_named():
    model = rp.GraphTV.example()
    with pytest.raises(TypeError, match="GraphTV"):
        hom.anisotropy(rp.TV.condat())
    with pytest.raises(ValueError, match="normals"):
        hom.surface_tension(model, [1, 0, 0])
    with pytest.raises(ValueError, match="primal-dual"):
        hom.surface_tension(model, [1, 0], smoothing=0.1)
    with pytest.raises(ValueError, match="square"):
        hom.learn((2, 3))
    with pytest.raises(ValueError, match="at most"):
        hom.learn(1000)
    with pytest.raises(rp.TooLarge):
        hom.learn(8, starts=10**9)
