import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
from batch_helpers import run, save_noisy  # noqa: F401
from helpers import step_image
from hypothesis import given
from hypothesis import strategies as st

import refpiggy as rp
from refpiggy.batch import Evaluation, as_csv, as_json, evaluate

# ruff: noqa: F811


def test_scores_are_means_of_the_known_ones():
    steps = [step_image(16), step_image(32)]
    data = [rp.Denoising(step) for step in steps], steps
    (row,) = evaluate({"mine": rp.TV.forward(1.0)}, data, tol=1e-8)
    errors = np.array([2 / 16, 2 / 32]) ** 2
    assert row[:5] == pytest.approx(("mine", 1, 2, errors.mean(), -10 * np.log10(errors).mean()))
    assert 0 < row.ssim < 1
    assert evaluate({"mine": rp.TV.forward(1.0)}, data, tol=1e-8, threads=2) == [row]


def test_names_follow_the_noise_and_files_keep_their_weight(run):
    rp.TV.forward().save("mine.npz")
    common = "evaluate", "cartoons", "--count", 2, "--size", 24, "--noise", 0.02, "--format", "json"
    name, file = json.loads(run(*common, "-m", "tv", "-m", "mine.npz")[1])
    assert name["weight"] < 0.02 < file["weight"] == 0.1
    assert name["psnr"] > file["psnr"]
    own, given = json.loads(run(*common, "-m", "tv", "-w", "own", "-w", name["weight"])[1])
    assert (own["mse"], given) == (file["mse"], name)


@pytest.mark.parametrize(
    "corruption", [[], ["--blur", 0.7], ["--missing", 0.3], ["--corrupted", "noisy"]]
)
def test_the_three_formats_agree(run, corruption):
    for seed, folder in enumerate(["clean", "noisy"]):
        save_noisy(Path(folder, "a.png"), seed=seed)
    common = "evaluate", "clean", *corruption, "-m", "tv", "--tol", 1e-3
    code, table = run(*common, "-o", "scores.CSV")
    (row,) = csv.DictReader(io.StringIO(Path("scores.CSV").read_text()))
    (entry,) = json.loads(run(*common, "--format", "json")[1])
    assert (code, row) == (0, {key: str(value or "") for key, value in entry.items()})
    assert table.split()[-2:] == [f"{entry['psnr']:.2f}", f"{entry['ssim']:.4f}"]


def test_a_config_saved_on_windows_gives_its_test_set(run):
    text = '[data]\nsource = "edges"\nsize = 12\ncount = 5\n[test]\ncount = 2\n'
    Path("a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (entry,) = json.loads(run("evaluate", "a.toml", "-m", "tv", "--format", "json")[1])
    assert entry == evaluate("tv", rp.data.edges(2, 12, seed=2))[0]._asdict()


def test_an_unconverged_solve_gives_no_score(run):
    code, said = run("evaluate", "cartoons", "--count", 1, "-m", "condat", "--max-iterations", 2)
    assert code == 3
    assert said.splitlines()[1].split()[-3:] == ["-"] * 3
    assert "condat failed on image 1" in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["edge"], "did you mean 'edges'"),
        (["a.toml", "--noise", 1], "drop --noise"),
        (["cartoons", "--blur", 1, "--missing", 0.5], "either"),
        (["cartoons", "-o", "model.npz"], "no name for scores"),
        (["cartoons", "-o", "absent/a.csv"], "does not exist"),
    ],
)
def test_mistakes_end_in_a_message(run, arguments, words):
    code, said = run("evaluate", "-m", "tv", *arguments)
    assert (code, words in said) == (3, True)


@given(st.text('=+-@\t\r\n,;" a1é', min_size=1))
def test_labels_stay_text(label):
    rows = [Evaluation(label, 0.1, 1, 0.0, math.inf, math.nan)]
    _, (cell, *_) = csv.reader(io.StringIO(as_csv(rows), newline=""))
    assert cell.removeprefix("'") == label
    assert not cell.lstrip().startswith(tuple("=+-@"))
    (entry,) = json.loads(as_json(rows), parse_constant=pytest.fail)
    assert (entry["model"], entry["psnr"]) == (label, None)
