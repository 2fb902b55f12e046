import csv
import itertools
import json
import multiprocessing
import os
import re
import shutil
import signal
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from learning_helpers import converged_loss
from run_helpers import TINY, command, contents, stand_in_report, write_pictures

import refpiggy as rp
from refpiggy.locking import folder_lock
from refpiggy.runs import folders
from refpiggy.runs.config import prepare
from refpiggy.runs.sweeps import variants

STORED = Path(__file__).parent / "stored"
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks the warm test process")


@pytest.fixture
def learn(tmp_path, monkeypatch):
    """Runs a config's text in `tmp_path`, and returns the exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("refpiggy.runs.running._Job._report", stand_in_report)

    def run(text=None, output="run"):
        if text is not None:
            Path("config.toml").write_text(text, encoding="utf-8")
        return command("learn", "config.toml", "-o", output)

    return run


def test_a_run_leaves_its_config_history_model_and_report(tmp_path, capsys):
    (config := tmp_path / "config.toml").write_text(TINY + "# <b>mine</b>\n")
    run = tmp_path / "new" / "run"
    assert command("learn", config, "-o", run) == 0
    printed = capsys.readouterr()
    assert "test MSE" in printed.out
    assert not printed.err

    model, notes = rp.load(run / "model.npz"), rp.load_notes(run / "model.npz")
    sets = prepare(tomllib.loads(TINY), tmp_path).sets
    for name in ("validation", "test"):
        assert notes[name]["mse"] == pytest.approx(2 * converged_loss(model, sets[name], tol=1e-2))
    assert (notes["noise"], notes["seed"], notes["data"]["source"]) == (0.05, 4, "cartoons")
    record = json.loads((run / "run.json").read_text())
    assert (record["seed"], record["versions"]["numpy"]) == (4, np.__version__)
    assert (run / "config.toml").read_text() == config.read_text()
    rows = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert len(rows) == 2 * 4
    assert min(float(row["validation_loss"]) for row in rows) == notes["validation"]["loss"]
    page = (run / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "&lt;b&gt;mine" in page


def test_a_finished_run_is_left_alone(learn):
    assert learn(TINY) == 0
    times = {path: path.stat().st_mtime_ns for path in Path("run").glob("[!.]*")}
    assert learn("# a comment changes nothing\n" + TINY + "checkpoint_every = 5") == 0
    assert {path: path.stat().st_mtime_ns for path in Path("run").glob("[!.]*")} == times


def test_a_changed_config_is_refused(learn, capsys):
    learn(TINY)
    before = contents(Path("run"))
    assert learn(TINY.replace("steps = 3", "steps = 4")) == 3
    assert "learn.steps was 3 and is now 4" in capsys.readouterr().err
    assert learn(TINY + "[sweep]\nseed = [1, 2]") == 3
    assert contents(Path("run")) == before


def test_changed_pictures_are_refused(learn, capsys):
    write_pictures(Path("images"), ["a.png"])
    assert learn('model.name = "tv"\ndata.folder = "images"\nlearn.steps = 1') == 0
    write_pictures(Path("images"), ["a.png"], seed=1)
    assert learn() == 3
    assert re.search(r"data has changed.*\[data\]", capsys.readouterr().err)


def test_two_runs_in_one_folder_are_refused(learn, capsys):
    with folder_lock("run"):
        assert learn(TINY) == 3
    assert "another refpiggy run is using the folder run" in capsys.readouterr().err


def test_the_users_own_files_are_not_overwritten(learn):
    Path("run").mkdir()
    Path("run/model.npz").write_text("mine")
    assert learn(TINY) == 3
    assert Path("run/model.npz").read_text() == "mine"
    assert learn(TINY, output=".") == 0  # the config itself may lie in the run's folder


def test_a_run_that_fails_keeps_its_best_model_and_says_so(learn, capsys):
    assert learn(TINY + "[[stage]]\n[[stage]]\nmax_iterations = 1\ntol = 1e-9") == 3
    assert "every start dropped out by stage 2" in capsys.readouterr().err
    notes = rp.load_notes("run/model.npz")
    assert notes["validation"]["loss"] > 0
    assert notes["test"] is None
    assert learn() == 3


def test_each_run_of_a_sweep_equals_the_run_on_its_own(learn):
    sweep = '[[stage]]\n[sweep]\nseed = [4, 5]\n"data.noise" = [0.1, 0.05]\nstage.1.rate = [0.01]'
    assert learn(TINY + sweep, "sweep") == 0
    assert learn(TINY, "single") == 0
    runs = json.loads(Path("sweep/result.json").read_text())["runs"]
    assert [(run["seed"], run["noise"]) for run in runs] == [
        (4, 0.1),
        (4, 0.05),
        (5, 0.1),
        (5, 0.05),
    ]
    models = [rp.load(Path("sweep", run["folder"], "model.npz")) for run in runs]
    assert [model == rp.load("single/model.npz") for model in models] == [False, True, False, False]


def test_a_mistake_in_the_last_run_of_a_sweep_stops_the_first(learn, capsys):
    assert learn(TINY + "[sweep]\nsteps = [1, 0]") == 3
    assert "run 2_steps=0: steps must be at least 1" in capsys.readouterr().err
    assert not Path("run").exists()


def test_swept_values_stay_inside_the_run_folder():
    (run,) = variants({"sweep": {"model": {"name": ["../../a b/c:\\d.npz"]}}})
    assert Path(run.name).parts == (run.name,)


def test_the_starter_config_is_valid_with_and_without_its_comments(learn):
    assert command("init") == 0
    text = Path("learn.toml").read_text()
    assert command("init") == 3
    head, tail = text.split("[learn]", 1)
    uncommented = head + "[learn]" + re.sub(r"^# (?=\[|[\w.]+ = )", "", tail, flags=re.M)
    for version, count in ((text, 1), (uncommented, 6)):
        runs = variants(tomllib.loads(version))
        assert len(runs) == count
        assert prepare(runs[-1].tables, Path()).starts == [rp.TV.condat(0.07)]


def test_a_run_folder_of_format_1_opens(tmp_path):
    shutil.copy(STORED / "run-1.json", tmp_path / "run.json")
    tables, inputs = {"learn": {"steps": 3}}, {"the starting model": "0"}
    folders.require_same_run(tmp_path, tables, inputs)
    with pytest.raises(ValueError, match="steps was 3"):
        folders.require_same_run(tmp_path, {"learn": {"steps": 4}}, inputs)


LONGER = (
    TINY.replace("steps = 3", "steps = 6")
    + "checkpoint_every = 0\nbatch_size = 1\n[[stage]]\nkeep = 1\n[[stage]]\ngrow = 1"
)


def exit_code_of_fork(function, argument):
    context = multiprocessing.get_context("fork")
    process = context.Process(target=lambda: sys.exit(function(argument)))
    process.start()
    process.join()
    return process.exitcode


@forks
@pytest.mark.parametrize(("name", "code"), [("SIGKILL", -9), ("SIGTERM", -15), ("SIGINT", 130)])
def test_a_run_killed_at_random_moments_ends_bit_for_bit(learn, rng, name, code):
    def learn_for(seconds):  # of CPU time, so that a busy machine changes nothing
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGPROF, lambda *_: os.kill(os.getpid(), getattr(signal, name)))
        signal.setitimer(signal.ITIMER_PROF, seconds)
        return learn()

    assert learn(LONGER, "whole") == 0
    limits = (0.03 * rng.uniform(0.5, 1.5) * 1.15**attempt for attempt in itertools.count())
    codes = list(itertools.islice(iter(lambda: exit_code_of_fork(learn_for, next(limits)), 0), 50))
    assert code in codes
    assert contents(Path("run")) == contents(Path("whole"))


@forks
def test_a_run_resumes_after_the_disk_was_full(learn, capfd):
    import resource

    def learn_within(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        return learn()

    assert learn(LONGER, "whole") == 0
    for size in (700, 6_000, 16_000):
        assert exit_code_of_fork(learn_within, size) == 3
        assert "Make room" in capfd.readouterr().err
    assert learn() == 0
    assert contents(Path("run")) == contents(Path("whole"))
