import numpy as np
import pytest
from learning_helpers import denoising

import refpiggy as rp
from refpiggy.learning.coordinates import Coordinates
from refpiggy.learning.gauss_newton import free_directions, least_squares_terms
from refpiggy.learning.optimizers import flattened


def terms(model, data, names, gap):
    coordinates = Coordinates(names, None)
    directions, nudged = free_directions(coordinates, model)
    ((loss, parts),) = least_squares_terms(model, *data, 1, nudged, gap)
    return coordinates, loss, parts["gradient"] @ directions, parts["curvature"]


@pytest.mark.parametrize("model", [rp.TV.example(0.01), rp.TGV.example(0.01), rp.TV.example()])
def test_a_small_gap_gives_the_exact_gradient(model):
    data = denoising(1, 7)
    coordinates, loss, slope, curvature = terms(model, data, list(model.parameters), 1e-10)
    exact = rp.gradient(model, *data, method="exact")
    expected = flattened(coordinates.tangent(model, exact.grads))
    assert loss == pytest.approx(exact.loss, rel=1e-4)
    assert np.linalg.norm(slope - expected) < 0.01 * np.linalg.norm(expected)
    assert np.linalg.eigvalsh(curvature).min() > -1e-12 * curvature.max()


def test_the_constraints_take_away_directions():
    model = rp.TV.random(4).projected("quarter-turn")
    directions, nudged = free_directions(Coordinates(["xi", "eta"], "quarter-turn"), model)
    assert directions.shape == (10, 48)  # two filters of six taps, each with a fixed sum
    assert np.allclose(nudged[3].xi, nudged[3].projected("quarter-turn").xi, rtol=0, atol=1e-14)


def test_few_steps_learn_to_inpaint_at_any_thread_count():
    options = {"parameters": ["xi", "eta"], "validation_method": "exact", "tol": 1e-3}
    options |= {"optimizer": rp.GaussNewton(gap=1e-4), "steps": 8, "validate_every": 8}
    start, edges = rp.TV.random(2, weight=1.0, seed=1), rp.data.edges(2, 10, stratified=True)
    one, two = (rp.learn(start, *edges, threads=count, **options) for count in (1, 2))
    assert one.loss < 0.5 * one.validation_losses[0]
    assert one.model == two.model


def test_a_gap_out_of_range_is_refused():
    with pytest.raises(ValueError, match="gap must lie between"):
        rp.GaussNewton(gap=0.5)
