import shutil
from pathlib import Path

import numpy as np
import pytest
from learning_helpers import assert_same_run, denoising, small_search

import refpiggy as rp
from refpiggy.learning.checkpoints import Checkpoint, Pace
from refpiggy.locking import InUse

STORED = Path(__file__).parent / "stored"


class Stop(Exception):
    pass


def stop(run):
    raise Stop


def tiny(path, **changes):
    data = denoising(1, 6)
    arguments = {"model": rp.TV.forward(), "tasks": data.tasks, "targets": data.targets}
    settings = {"steps": 2, "inner_iterations": 3, "tol": 1e-2, "checkpoint_every": 0}
    return rp.learn(**{**arguments, **settings, **changes}, checkpoint=path)


@pytest.mark.parametrize("optimizer", ["block-adam", "lbfgs", "gauss-newton"])
def test_a_run_stopped_after_every_step_ends_as_an_unbroken_one(tmp_path, optimizer):
    options = {"optimizer": optimizer, "batch_size": 2 if optimizer == "block-adam" else None}
    whole = small_search(checkpoint=tmp_path / "whole.npz", **options)
    options |= {"checkpoint": tmp_path / "broken.npz", "checkpoint_every": 0, "callback": stop}
    for _ in range(12):
        with pytest.raises(Stop):
            small_search(**options)
    assert_same_run(small_search(**options), whole)
    assert (tmp_path / "broken.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


def doubled(image, target):
    return np.mean((image - target) ** 2), 2 * (image - target) / image.size


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 3}, "settings"),
        ({"optimizer": rp.BlockAdam(rate=0.02)}, "settings"),
        ({"seed": 1}, "seed"),
        ({"model": rp.TV.forward(0.2)}, "starting models"),
        ({"targets": [np.zeros((6, 6))]}, "training data"),
        ({"validation": denoising(1, 7)}, "validation data"),
        ({"loss": doubled}, "loss"),
    ],
)
def test_another_run_is_refused_and_the_file_stays(tmp_path, change, named):
    tiny(path := tmp_path / "run.npz")
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"a run with other {named}"):
        tiny(path, **change)
    assert path.read_bytes() == before


def test_a_deblurring_task_stays_the_same_data_once_it_has_been_used(tmp_path):
    tasks, targets = rp.data.blurred(rp.data.cartoons(1, 6), 0.5)
    runs = [tiny(tmp_path / "run.npz", tasks=tasks, targets=targets) for _ in range(2)]
    assert_same_run(*runs)


def test_two_runs_cannot_share_a_checkpoint(tmp_path):
    with pytest.raises(InUse, match="another refpiggy run"):
        tiny(tmp_path / "run.npz", callback=lambda run: tiny(tmp_path / "run.npz"))


def test_other_files_are_not_overwritten(tmp_path):
    rp.TV.condat().save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not a refpiggy checkpoint"):
        tiny(tmp_path / "model.npz")
    assert rp.load(tmp_path / "model.npz") == rp.TV.condat()


def test_a_slow_chore_is_done_less_often(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("refpiggy.learning.checkpoints.time.monotonic", lambda: clock[0])
    for cost, expected in ((0.0, 500), (1.0, 20)):
        pace, done = Pace(2.0, share=0.02), []

        def chore(cost=cost, done=done):
            clock[0] += cost
            done.append(clock[0])

        for _ in range(1000):
            clock[0] += 1
            pace.when_due(chore)
        assert len(done) == expected


def test_a_checkpoint_of_format_1_opens(tmp_path):
    path = shutil.copy(STORED / "checkpoint-1.npz", tmp_path)
    (trial,), states = Checkpoint(path, {"seed": "0"}, None).load()
    assert (len(trial.training_losses), trial.finished) == (1, False)
    assert trial.memory["mean/xi"].shape == trial.latest.xi.shape == (1, 2, 3)
    assert rp.TV.forward().problem(denoising(1, 6).tasks[0]).checked(states[0]).X.any()
