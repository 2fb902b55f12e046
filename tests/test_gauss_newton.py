import numpy as np
import pytest
from learning_helpers import denoising

import refpiggy as rp
from refpiggy.learning.coordinates import Coordinates
from refpiggy.learning.gauss_newton import free_directions, least_squares_terms
from refpiggy.learning.optimizers import flattened, shaped_like


def terms(model, data, names, gap, margin=None):
    coordinates = Coordinates(names, None)
    directions, nudged = free_directions(coordinates, model)
    ((loss, parts),) = least_squares_terms(model, *data, 1, nudged, gap, margin)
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


@pytest.mark.parametrize("channels", [None, 2])
def test_a_margin_hardly_changes_the_loss_on_edges_and_gives_its_slope(channels):
    (task,), (target,) = rp.data.edges(1, (26, 30), seed=3)
    if channels:
        target = np.stack([target, 1 - target / 2], axis=-1)
        task = rp.Inpainting(target, task.known, channel_axis=-1)
    # Condat's own filters sit at a kink.
    model, data = rp.TV.condat(1.0), ([task], [target])
    rng = np.random.default_rng(0)
    model = model.replace(
        xi=rng.normal(model.xi, 0.02), eta=rng.normal(model.eta, 0.02)
    ).projected()
    whole, band = (terms(model, data, ["xi", "eta"], 1e-7, margin) for margin in (None, 4))
    assert band[1] != whole[1]
    assert band[1] == pytest.approx(whole[1], rel=0.02)

    coordinates, _, slope, _ = band
    step = 1e-6 * slope / np.linalg.norm(slope)
    like = {"xi": model.xi, "eta": model.eta}
    moved = (coordinates.move(model, shaped_like(like, each)) for each in (step, -step))
    up, down = (terms(each, data, list(like), 1e-7, 4)[1] for each in moved)
    assert (up - down) / 2 == pytest.approx(slope @ step, rel=0.01)


@pytest.mark.parametrize("model", [rp.TGV.example(), rp.FilterBank.example(), rp.GraphTV.example()])
@pytest.mark.parametrize("contrast", [0, 1])
def test_a_margin_suits_other_models_and_flat_images(model, contrast):
    (task,), (target,) = rp.data.edges(1, 16)
    task, target = rp.Inpainting(contrast * target, task.known), contrast * target
    _, loss, slope, _ = terms(model, ([task], [target]), list(model.parameters), 1e-6, 2)
    assert loss < 0.02
    assert np.isfinite(slope).all()


def test_a_margin_needs_inpainting():
    with pytest.raises(ValueError, match="only if all tasks are Inpainting"):
        rp.learn(rp.TV.condat(), *denoising(1, 7), optimizer=rp.GaussNewton(margin=3))


def test_a_gap_out_of_range_is_refused():
    with pytest.raises(ValueError, match="gap must lie between"):
        rp.GaussNewton(gap=0.5)
