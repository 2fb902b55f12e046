from pathlib import Path

import numpy as np
import pytest

import refpiggy as rp
from refpiggy.storage import atomic_write

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("kind", ["TV", "TGV", "Shearlet", "FilterBank", "GraphTV", "ShannonTV"])
def test_models_survive_saving_under_exactly_their_path(kind, tmp_path):
    model, path = rp.MODELS[kind].example(0.01), tmp_path / "mön del"
    model.save(path, notes={"noise": 0.1})
    assert rp.load(path) == model
    assert rp.load_notes(path) == {"noise": 0.1}
    assert list(tmp_path.iterdir()) == [path]


def test_format_1_still_opens():
    assert rp.load(STORED / "model-1.npz") == rp.TGV.condat(0.05, 0.2, smoothing=0.001)


@pytest.mark.parametrize("name", rp.shipped_models())
def test_shipped_models_meet_their_constraints(name):
    model = rp.load(name)
    for key, value in model.constrained().items():
        np.testing.assert_allclose(model.parameters[key], value, atol=1e-10)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 99}, "version 99.*upgrade"),
        ({"format": "other"}, "not a refpiggy model"),
        ({"model": "Unheard"}, "class Unheard"),
        ({"alpha0": -1.0}, "alpha0 must not be negative"),
        ({"xi": np.array([print], dtype=object)}, "not a readable .npz"),
    ],
)
def test_damaged_files_name_the_cause(changes, cause, tmp_path):
    with np.load(STORED / "model-1.npz") as stored:
        np.savez(tmp_path / "bad.npz", **{**stored, **changes})
    with pytest.raises(ValueError, match=cause):
        rp.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("length", [0, 40, 700])
def test_a_cut_file_is_named(length, tmp_path):
    (tmp_path / "cut.npz").write_bytes((STORED / "model-1.npz").read_bytes()[:length])
    with pytest.raises(ValueError, match=r"cut\.npz is not a readable"):
        rp.load(tmp_path / "cut.npz")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(FileNotFoundError, match="graph-2x2"):
        rp.load("grahp-2x2")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("old")

    def fail():
        with atomic_write(path) as file:
            file.write(b"new")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
