import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learning_helpers import assert_same_run, converged_loss, denoising, small_search

import refpiggy as rp
from refpiggy.learning import Optimizer
from refpiggy.learning.descent import batch_of
from refpiggy.learning.stages import OPTIMIZERS

DATA = denoising(2)
QUICK = {"steps": 2, "inner_iterations": 10, "validate_every": 100, "tol": 1e-2}


@dataclasses.dataclass(frozen=True)
class Scripted(Optimizer):
    """Multiplies the weight by one given factor a step."""

    factors: tuple = ()

    def changes(self, loss, grads, memory, step, steps):
        return {"weight": np.log(self.factors[step - 1])}


def scripted(*factors):
    return {"optimizer": Scripted(factors=factors), "steps": len(factors), "parameters": ["weight"]}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_finds_the_best_weight(name):
    data = denoising(1)
    weights = np.geomspace(0.03, 0.15, 15)
    best = min(converged_loss(rp.TV.forward(weight), data) for weight in weights)
    optimizer = OPTIMIZERS[name](rate=0.4, momentum=0.5)
    learned = rp.learn(
        rp.TV.forward(0.2, smoothing=1e-6),
        *data,
        parameters="weight",
        optimizer=optimizer,
        steps=40 if name == "inertial" else 16,  # its steps shrink with the gradient
    )
    assert learned.validation_losses[0] > 1.3 * best
    assert learned.loss < 1.01 * best


@pytest.mark.parametrize("start", [rp.TV.random(2), rp.TGV.random(1, 1)], ids=["TV", "TGV"])
def test_filters_improve_and_keep_their_sums(start):
    learned = rp.learn(start, *DATA, steps=8, inner_iterations=30, validate_every=8, tol=1e-3)
    assert learned.loss < 0.97 * learned.validation_losses[0]
    for name, taps in learned.model.parameters.items():
        assert not np.array_equal(taps, start.parameters[name])
        if taps.ndim:
            np.testing.assert_allclose(taps.sum(axis=(1, 2)), 1, atol=1e-12)


@pytest.mark.parametrize(
    ("symmetry", "count", "turn"), [("transpose", 3, np.transpose), ("quarter-turn", 4, np.rot90)]
)
def test_a_symmetric_model_commutes_with_its_symmetry(symmetry, count, turn):
    def mismatch(model):
        image = DATA.tasks[0].image
        plain, turned = (rp.solve(model, rp.Denoising(each)).image for each in (image, turn(image)))
        return np.abs(turn(plain) - turned).max()

    start = rp.TV.random(count)
    assert mismatch(rp.learn(start, *DATA, symmetry=symmetry, **QUICK).latest) < 1e-4
    assert mismatch(start) > 3e-3


def test_only_the_chosen_parameters_move():
    start = rp.TV.random(2)
    start = start.replace(eta=2 * start.eta)
    latest = rp.learn(start, *DATA, parameters=["xi"], **QUICK).latest
    assert not np.array_equal(latest.xi, start.xi)
    assert latest.replace(xi=start.xi) == start


@given(st.integers(1, 30), st.integers(1, 35), st.integers(0, 9), st.integers(0, 3))
def test_an_epoch_holds_each_sample_once(count, size, seed, epoch):
    length = math.ceil(count / size)
    batches = [batch_of(epoch * length + step + 1, count, size, seed) for step in range(length)]
    assert sorted(k for batch in batches for k in batch) == list(range(count))
    assert all(1 <= len(batch) <= size for batch in batches)


def test_a_step_sees_its_batch_and_goes_on_from_the_warm_start():
    model, (tasks, targets) = rp.TV.forward(), DATA
    learned = rp.learn(
        model, *DATA, batch_size=1, inner_iterations=3, seed=4, **scripted(1, 1, 1, 1)
    )
    rough = [rp.solve(model, task, tol=1e-3) for task in tasks]
    earlier, expected = [rp.State(each.x, each.y) for each in rough], []
    for step in range(1, 5):
        (k,) = batch_of(step, 2, 1, seed=4)
        earlier[k] = rp.gradient(model, tasks[k], targets[k], iterations=3, start=earlier[k])
        expected.append(earlier[k].loss)
    assert learned.training_losses == pytest.approx(expected, rel=1e-12)


def test_the_result_depends_on_the_seed_but_not_on_threads():
    first = small_search(threads=1)
    assert_same_run(first, small_search(threads=3))
    assert small_search(seed=1).latest != first.latest


def test_the_model_is_chosen_by_converged_loss_on_the_validation_data():
    held_out, seen = denoising(1, seed=5), []
    learned = rp.learn(
        rp.TV.forward(0.01),
        *DATA,
        validation=held_out,
        validate_every=1,
        inner_iterations=1,
        callback=lambda run: seen.append((len(run.training_losses), run.step)),
        **scripted(7, 10, 2),
    )
    assert (learned.step, learned.model.weight) == (1, pytest.approx(0.07))
    assert learned.latest.weight == pytest.approx(1.4)
    assert learned.loss == pytest.approx(converged_loss(learned.model, held_out), rel=1e-12)
    assert seen == [(1, 1), (2, 1), (3, 1)]


def test_unconverged_validation_never_chooses_a_model():
    with pytest.raises(rp.NotConverged, match="no validation solve converged") as caught:
        rp.learn(rp.TV.condat(), *DATA, steps=1, inner_iterations=2, max_iterations=3)
    assert np.isnan(list(caught.value.result.validation_losses.values())).all()


def test_a_loss_of_the_users_own_is_trained_and_validated():
    def tripled(image, target):
        return 1.5 * np.mean((image - target) ** 2), 3 * (image - target) / image.size

    plain, own = (rp.learn(rp.TV.random(1), *DATA, loss=f, **QUICK) for f in (None, tripled))
    assert own.loss == pytest.approx(3 * plain.loss, rel=1e-4)
    assert own.training_losses == pytest.approx(3 * np.array(plain.training_losses), rel=1e-4)


def test_exact_gradients_and_exact_validation():
    data, start = denoising(1, 6), rp.TV.random(1, smoothing=1e-3)
    options = {"method": "exact", "validation_method": "exact", "validate_every": 6}
    learned = rp.learn(start, *data, optimizer="lbfgs", steps=6, **options)
    assert learned.training_losses[0] == pytest.approx(learned.validation_losses[0], rel=1e-8)
    assert learned.loss == pytest.approx(min(learned.training_losses), rel=1e-8)
    assert learned.loss < 0.95 * learned.validation_losses[0]


class TestSearch:
    def test_only_the_best_go_on(self):
        starts = [rp.TV.forward(weight) for weight in (0.5, 0.07, 0.001, 0.2)]
        stages = [rp.Stage(keep=2, **scripted(1)), rp.Stage(**scripted(0.99, 0.99))]
        learned = rp.learn(starts, *DATA, stages=stages, **QUICK)
        ranking = np.argsort([converged_loss(each, DATA, tol=1e-2) for each in starts])
        assert [trial.start for trial in learned.trials[4:]] == list(ranking[:2])
        assert learned.loss == min(trial.loss for trial in learned.trials)
        assert len(learned.training_losses) == 3
        assert learned.validation_losses[learned.step] == learned.loss

    def test_a_stage_goes_on_from_the_best_step_and_cannot_spoil_it(self):
        stages = [rp.Stage(**scripted(7, 30)), rp.Stage(**scripted(10))]
        learned = rp.learn(rp.TV.forward(0.01), *DATA, stages=stages, validate_every=1)
        assert learned.latest.weight == pytest.approx(0.7)
        assert (learned.step, learned.model.weight) == (1, pytest.approx(0.07))

    def test_the_last_stage_s_validation_data_picks_the_winner(self):
        easy = rp.data.noisy(DATA.targets, noise=1e-3)
        stages = [rp.Stage(validation=easy, **scripted(1)), rp.Stage(**scripted(100))]
        learned = rp.learn(rp.TV.forward(0.001), *DATA, stages=stages, **QUICK)
        assert learned.model.weight == pytest.approx(0.1)
        assert learned.loss == pytest.approx(converged_loss(learned.model, DATA, tol=1e-2))

    @pytest.mark.parametrize("start", [rp.TV.random(2), rp.TGV.random(1, 1)])
    def test_widening_keeps_the_solution_and_frees_the_new_taps(self, start):
        options = {"validation_method": "exact", "tol": 1e-4, "steps": 1}
        learned = rp.learn(start, *DATA, stages=[rp.Stage(widen=1)], **options)
        before = converged_loss(start, DATA, method="exact")
        assert learned.validation_losses[0] == pytest.approx(before, rel=1e-4)
        assert learned.latest.xi.shape[1:] == (4, 5)
        assert learned.latest.xi[:, 0].all()

    def test_growth_differs_between_tries(self):
        trials = small_search().trials
        assert [len(trial.latest.xi) for trial in trials] == [1, 1, 2, 2]
        assert trials[2].parent == trials[3].parent == np.argmin([each.loss for each in trials[:2]])
        assert trials[2].validation_losses[0] != trials[3].validation_losses[0]

    def test_a_stages_smoothing_and_data_are_for_training_only(self):
        model, own = rp.TV.forward(), denoising(1, 10, seed=3)
        stage = rp.Stage(smoothing=0.1, data=own, inner_iterations=None, **scripted(1))
        learned = rp.learn(model, *DATA, stages=[stage])
        smooth = rp.gradient(model.replace(smoothing=0.1), *own).loss
        assert learned.training_losses == [pytest.approx(smooth, rel=1e-12)]
        assert learned.model.smoothing == learned.latest.smoothing == 0
        assert learned.loss == pytest.approx(converged_loss(model, DATA), rel=1e-12)

    def test_a_loose_early_tolerance_does_not_set_the_score(self):
        data = rp.data.edges(1, 12)
        stages = [rp.Stage(tol=0.3), rp.Stage(tol=1e-5)]
        for weight in (0.1, 1.0):
            learned = rp.learn(rp.TV.forward(weight), *data, stages=stages, **scripted(1))
            assert learned.loss == pytest.approx(converged_loss(learned.model, data, tol=1e-5))

    def test_a_diverging_start_drops_out(self):
        class Unstable(Optimizer):
            def changes(self, loss, grads, memory, step, steps):
                return {"weight": np.array(1e4 if grads["weight"] < 0 else -0.1)}

        starts = [rp.TV.forward(0.01), rp.TV.forward(0.2)]
        stages = [rp.Stage(), rp.Stage()]
        learned = rp.learn(
            starts, *DATA, stages=stages, optimizer=Unstable(), parameters="weight", **QUICK
        )
        outcomes = [(trial.start, bool(trial.failure)) for trial in learned.trials]
        assert outcomes == [(0, True), (1, False), (1, False)]
        assert learned.latest.weight == pytest.approx(0.2 * np.exp(-0.4))

    def test_a_start_whose_solves_fail_drops_out(self):
        starts = [rp.TV.condat(1.0), rp.TV.forward(0.01, smoothing=0.1)]
        options = {"inner_iterations": None, "gradient_tol": 1e-9, "max_iterations": 300}
        learned = rp.learn(starts, *DATA, **{**QUICK, **options})
        assert [bool(trial.failure) for trial in learned.trials] == [True, False]

    def test_when_all_drop_out_the_error_carries_the_best_so_far(self):
        model = rp.TV.forward(0.01)
        with pytest.raises(rp.NotConverged, match=r"in step 1.*lower the rate") as caught:
            rp.learn(model, *DATA, parameters="weight", optimizer=rp.Adam(rate=1e5), steps=3)
        assert caught.value.result.model == model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": []}, "empty"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"optimizer": "sgd"}, "optimizer must be one of"),
        ({"optimizer": "lbfgs", "batch_size": 1}, "no batch_size"),
        ({"optimizer": "gauss-newton", "batch_size": 1}, "no batch_size"),
        ({"optimizer": "gauss-newton", "loss": print}, "takes no loss"),
        ({"optimizer": "gauss-newton", "model": rp.TV.random(200)}, "up to 2,000 entries"),
        ({"stages": [rp.Stage(widen=1)], "model": rp.GraphTV.example()}, "no filters to widen"),
        ({"parameters": ["zeta"]}, "each of parameters"),
        ({"validation": DATA.tasks[0]}, "validation must be a pair"),
        ({"validation_method": "piggyback"}, "validation_method must be one of"),
        ({"client": "tcp://head:8786"}, "client must be"),
        ({"stages": []}, "at least one Stage"),
        ({"stages": [{"steps": 3}]}, "refpiggy.Stage"),
        ({"stages": [rp.Stage(), rp.Stage(tries=2)]}, "in stage 2, tries.*needs grow"),
        ({"stages": [rp.Stage(), rp.Stage(symmetry="quarter-turn")]}, "in stage 2.*multiple of 4"),
        ({"stages": [rp.Stage(grow=1, tries=10**6)]}, "the limit is 10,000"),
    ],
)
def test_bad_arguments_are_refused_before_any_step(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rp.learn(
            **{"model": rp.TV.condat(), **arguments},
            tasks=DATA.tasks,
            targets=DATA.targets,
            callback=pytest.fail,
        )


def test_work_that_cannot_fit_is_refused_before_any_step(monkeypatch):
    large = rp.data.noisy([np.zeros((600, 600))])
    stages = [rp.Stage(), rp.Stage(data=large)]
    monkeypatch.setattr("refpiggy.memory.available_bytes", lambda: 10**7)
    with pytest.raises(rp.TooLarge, match=r"in stage 2, learning needs about 0\.1 GB"):
        rp.learn(rp.TV.condat(), *DATA, stages=stages, callback=pytest.fail)
