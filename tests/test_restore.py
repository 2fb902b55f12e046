import gc
import shutil
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from batch_helpers import contents, run, save_noisy  # noqa: F401
from helpers import noisy_pair, step_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import refpiggy as rp
from refpiggy.batch import Dial, estimate_noise, restore
from refpiggy.batch.recipe import bytes_per_pixel
from refpiggy.catalog import model_names, named_model
from refpiggy.imagefiles import read_image
from refpiggy.locking import folder_lock

# ruff: noqa: F811
TV = ("--model", "tv", "-o", "out")


def grey(path):
    return read_image(path).grey()


def statuses(results):
    return [result.status for result in results]


def test_a_step_gets_its_known_levels_in_each_channel_and_alpha_stays(run, rng):
    step, alpha = step_image(16), rng.integers(0, 65536, (16, 16))
    samples = np.dstack([65535 * step, 65535 * step.T, 0 * step, alpha]).astype(np.uint16)
    Path("é step.PNG").write_bytes(imagecodecs.png_encode(samples))
    assert run("restore", "é step.PNG", *TV, "--weight", 1, "--tol", 1e-8)[0] == 0
    expected = np.dstack([8192 + 49151 * step, 8192 + 49151 * step.T, 0 * step, alpha])
    result = imagecodecs.png_decode(Path("out/é step.PNG").read_bytes())
    np.testing.assert_array_equal(result, expected.astype(np.uint16), strict=True)


@pytest.mark.parametrize("name", model_names())
def test_every_named_model_denoises_with_the_weight_it_picks(run, name):
    noisy, clean = noisy_pair((32, 32))
    np.save("a.npy", noisy)
    code, said = run("restore", "a.npy", "--model", name, "-o", "out", "--tol", 1e-3)
    assert (code, "for estimated noise 0.1" in said or "noise 0.09" in said) == (0, True)
    assert np.mean((np.load("out/a.npy") - clean) ** 2) < 0.4 * np.mean((noisy - clean) ** 2)


def test_the_result_does_not_depend_on_the_scale_of_intensities(tmp_path):
    samples = save_noisy(tmp_path / "in/8.png")
    Image.fromarray(samples.astype(np.uint16) * 257).save(tmp_path / "in/16.png")
    np.save(tmp_path / "in/1.npy", samples / 255)
    np.save(tmp_path / "in/255.npy", samples.astype(float))
    restore(tmp_path / "in", out := tmp_path / "out", "condat")
    for name, scale, step in [("8.png", 1, 1 / 255), ("16.png", 1, 1e-4), ("255.npy", 255, 1e-4)]:
        np.testing.assert_allclose(grey(out / name) / scale, grey(out / "1.npy"), atol=0.51 * step)


def test_a_stack_is_restored_page_by_page(tmp_path):
    pages = np.float32([noisy_pair((16, 20), 0, noise)[0] for noise in (0.02, 0.05, 0.2)])
    tifffile.imwrite(tmp_path / "a.tif", pages, imagej=True)
    (result,) = restore(tmp_path / "a.tif", tmp_path / "out", "tv")
    assert sorted(set(result.choices)) == list(result.choices)
    for page, found, choice in zip(
        pages, tifffile.imread(result.output), result.choices, strict=True
    ):
        expected = rp.solve(rp.TV.forward(choice.weight), rp.Denoising(page)).image
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("option", ["--mask", "--known"])
@pytest.mark.parametrize("mask", ["in/holes.png", "masks"])
def test_inpainting(run, option, mask):
    image, holes = noisy_pair((12, 14))[1], np.pad(np.ones((4, 6), bool), 4)
    for folder in ("in", "masks"):
        Path(folder).mkdir()
    np.save("in/a.npy", np.where(holes, np.nan, image))
    Image.fromarray(holes ^ (option == "--known")).save(mask if "." in mask else "masks/a.png")
    assert run("restore", "in", *TV, option, mask) == (0, "in/a.npy -> out/a.npy\n1 restored\n")
    expected = rp.solve(rp.TV.forward(), rp.Inpainting(image, ~holes)).image
    np.testing.assert_array_equal(np.load("out/a.npy"), expected)


def test_deblurring(run):
    kernel, clean = np.array([[0.0, 1, 3, 2, 2]]), rp.data.cartoons(1, 32)
    (task,), _ = rp.data.blurred(clean, kernel / 8, 0.002)
    np.save("a.npy", task.image)
    np.save("kernel.npy", kernel)
    assert run("restore", "a.npy", *TV, "--kernel", "kernel.npy")[0] == 0
    assert np.std(np.load("out/a.npy") - clean[0]) < 0.3 * np.std(task.image - clean[0])


def test_bad_files_are_named_and_the_others_finished(run):
    save_noisy(Path("in/good.png"))
    Path("in/cut.png").write_bytes(Path("in/good.png").read_bytes()[:100])
    np.save("in/nan.npy", np.pad([[np.nan]], 3))
    code, said = run("restore", "in", "absent.png", *TV)
    assert code == 3
    for words in ("cut.png cannot be read", "nan.npy: the image is NaN at (3, 3)", "absent.png"):
        assert words in said
    assert [path.name for path in Path("out").glob("[!.]*")] == ["good.png"]


def test_an_unconverged_result_is_not_written(tmp_path):
    save_noisy(path := tmp_path / "a.png")
    (result,) = restore(path, tmp_path / "out", "condat", max_iterations=2)
    assert "not converged" in result.error
    assert not result.output.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["in", "-m", "conda"], "did you mean 'condat'"),
        (["in", "-w", "0,1"], "neither a number"),
        (["in", "-w", "nan"], "weight is NaN"),
        (["in", "-w", "-1"], "must not be negative"),
        (["in", "-w", "0", "--blur", "1"], "must be positive"),
        (["in", "-w", "1", "--noise", "1"], "goes with no weight"),
        (["in", "--mask", "small.png", "--blur", "1"], "at most one"),
        (["in", "--mask", "small.png"], "20 × 16 pixels, but its mask has 5 × 4"),
        (["in", "--mask", "black.png"], "white in some places"),
        (["in", "--mask", "none"], "one mask named like it, but has 0"),
        (["in", "--kernel", "black.png"], "positive sum"),
        (["in", "-o", "in"], "never overwritten"),
        (["in/a.png", "-o", "link"], "never overwritten"),
        (["none"], "hold no PNG"),
    ],
)
def test_mistakes_end_in_a_message(run, arguments, words):
    save_noisy(Path("in/a.png"))
    save_noisy(Path("small.png"), (4, 5))
    Image.new("L", (20, 16)).save("black.png")
    Path("none").mkdir()
    Path("link").symlink_to("in")
    before = contents(Path("in"))
    code, said = run("restore", *TV, *arguments)
    assert (code, contents(Path("in"))) == (3, before)
    assert words in said


def test_only_what_has_changed_is_done_again(tmp_path):
    for seed, name in enumerate("abc"):
        save_noisy(tmp_path / f"in/{name}.png", seed=seed)
    folders = tmp_path / "in", tmp_path / "in/out"
    first = restore(*folders, "tv")
    assert statuses(first) == ["restored"] * 3
    skipped = [each._replace(status="skipped") for each in first]
    assert restore(*folders, "tv", max_iterations=2) == skipped
    save_noisy(first[0].source, seed=9)
    first[1].output.unlink()
    assert statuses(restore(*folders, "tv")) == ["restored", "restored", "skipped"]
    for settings in ({"weight": 0.1}, {"weight": 0.2}, {"weight": 0.2, "tol": 1e-3}):
        assert statuses(restore(*folders, "tv", **settings)) == ["restored"] * 3
    assert statuses(restore(*folders, "condat", **settings)) == ["restored"] * 3
    moved = folders[0].rename(tmp_path / "moved")
    assert statuses(restore(moved, moved / "out", "condat", **settings)) == ["skipped"] * 3


def test_a_record_of_format_1_is_understood(tmp_path):
    shutil.copytree(Path(__file__).parent / "formats/restore-1", out := tmp_path / "out")
    save_noisy(tmp_path / "a.png")
    (result,) = restore(tmp_path / "a.png", out, "tv")
    assert (result.status, result.output.parent.name) == ("restored", tmp_path.name)


def test_files_of_others_are_kept_unless_overwriting_is_allowed(tmp_path):
    save_noisy(source := tmp_path / "a.png")
    (result,) = restore(source, tmp_path / "out", "tv")
    result.output.write_bytes(b"retouched")
    assert "--overwrite" in restore(source, tmp_path / "out", "condat")[0].error
    assert result.output.read_bytes() == b"retouched"
    assert statuses(restore(source, tmp_path / "out", "tv", overwrite=True)) == ["restored"]
    result.output.unlink()
    result.output.symlink_to(source)
    assert "overwrite the input" in restore(source, tmp_path / "out", "tv", overwrite=True)[0].error


def test_equal_names_never_collide(run):
    names = ["2020/img/x.png", "2021/img/x.png", "later/x.png", "last/x.png"]
    pictures = [save_noisy(Path(name), seed=seed) for seed, name in enumerate(names)]
    for inputs in (["2020/img", "2021/img/x.png"], ["later"], ["last"]) * 2:
        assert run("restore", *inputs, *TV, "-w", 0)[0] == 0
    assert len(list(Path("out").rglob("*.png"))) == 4
    for name, picture in zip([*names[:2], "x.png", names[3]], pictures, strict=True):
        np.testing.assert_array_equal(grey(Path("out", name)), picture / 255)


def test_two_runs_cannot_share_a_folder(run):
    save_noisy(Path("a.png"))
    with folder_lock("out"):
        code, said = run("restore", "a.png", *TV)
    assert (code, "another refpiggy run" in said) == (3, True)


def test_what_cannot_fit_is_refused_before_any_work(tmp_path, monkeypatch):
    save_noisy(tmp_path / "in/a.png")
    Image.new("1", (4000, 3000)).save(tmp_path / "in/b.png")
    monkeypatch.setattr("refpiggy.memory.available_bytes", lambda: 10**9)
    restore(tmp_path / "in", tmp_path / "out", "condat", callback=(order := []).append)
    assert statuses(order) == ["failed", "restored"]
    assert "b.png needs about" in order[0].error


def peak_bytes(function, *arguments, **options):
    gc.collect()
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["tv", "condat", "tgv", "filters", "filters-natural", "shearlet"])
def test_the_memory_estimate_is_near_the_peak(name):
    model, task = named_model(name), rp.Denoising(noisy_pair((400, 400))[0])
    rp.solve(model, rp.Denoising(task.image[:8, :8]))
    peak = peak_bytes(rp.solve, model, task, tol=1e-2)
    assert 1 < bytes_per_pixel(model, deblurs=False) * 400**2 / peak < 1.7


def test_folders_stream(tmp_path):
    for count in (2, 20):
        for number in range(count):
            save_noisy(tmp_path / f"{count}/{number}.png", (128, 128), number)
    options = {"model": "tv", "weight": 0.01, "tol": 1e-2, "threads": 1}
    restore(tmp_path / "2", tmp_path / "warm", **options)
    few, many = (
        peak_bytes(restore, tmp_path / name, tmp_path / f"out{name}", **options)
        for name in ("2", "20")
    )
    assert many - few < 18 * 128**2 / 2


@given(st.floats(0.005, 0.3), st.integers(0, 99), st.sampled_from([0, 60]))
def test_noise_is_estimated_despite_edges_and_padding(noise, seed, padding):
    noisy = np.pad(noisy_pair((96, 96), seed, noise)[0], padding)
    assert estimate_noise(noisy) == pytest.approx(noise, rel=0.12)


def test_clean_and_tiny_images_have_no_noise():
    assert estimate_noise(rp.data.disk(64, 20)) == estimate_noise(np.eye(2)) == 0


def test_a_model_keeps_its_weight_at_the_noise_it_was_trained_for(tmp_path):
    (model := rp.TGV.condat(0.03, 0.09)).save(path := tmp_path / "m.npz", {"noise": 0.05})
    dial = Dial.of(path)
    assert dial.at(dial.weight_for(0.05)) == model
    assert dial.weight_for(0.02) < 0.03 < dial.weight_for(0.1)
    assert dial.at(0.06).alpha0 == pytest.approx(0.18)
