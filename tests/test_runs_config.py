import inspect
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from run_helpers import TINY, write_pictures

import refpiggy as rp
from refpiggy.runs.config import prepare
from refpiggy.runs.datasets import DataSpec
from refpiggy.runs.sweeps import variants
from refpiggy.runs.tables import flattened, read_toml

MODEL = 'model.name = "tv"\n'
DATA = 'data = {source = "cartoons", count = 1, size = 8}\n'


def setup_of(text, folder=Path()):
    return prepare(variants(tomllib.loads(text))[0].tables, folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + DATA + "learn.stpes = 3", r"\[learn\]: unknown key 'stpes'; did you mean 'steps'"),
        (MODEL + DATA + "learn.learning_rate = 3", "did you mean 'rate'"),
        (MODEL + DATA + "[valdation]", "did you mean 'validation'"),
        (MODEL + DATA + "[[stage]]\n[[stage]]\nkep = 1", r"\]\] 2.*did you mean 'keep'"),
        (MODEL + DATA + "test.Noise = 1", r"\[test\].*did you mean 'noise'"),
        (MODEL + DATA + "model.wieght = 1", "did you mean 'weight'"),
        (MODEL + DATA + "sweep.modle.weight = [1]", "did you mean 'model'"),
        (MODEL + DATA + "sweep.seed = 1", "must be a list"),
        (MODEL + DATA + "sweep.stage.1.steps = [1]", "names no"),
        (MODEL + DATA + "seed = 1", r"belongs under \[learn\]"),
        (MODEL + DATA + "learn.keep = 1", "belongs under"),
        (MODEL + DATA + "[stage]\nsteps = 1", "double brackets"),
        (MODEL + DATA + "model.starts = 2", "needs a class"),
        (MODEL + DATA + "learn.history = 2", "'block-adam' has no history"),
        (MODEL + DATA + "test.seed = 0", r"has the seed of \[data\]"),
        (MODEL + DATA + "test.peak = 3", "peak goes with .* 'poisson'"),
        (MODEL + 'data.source = "cartoon"', "did you mean 'cartoons'"),
        (MODEL + 'data.folder = "images\\train"', "is an escape"),
        (MODEL + 'data.folder = "nowhere"', "nowhere does not exist"),
        (MODEL + 'data = {source = "edges", size = 1000000}', "GB of memory"),
        (DATA + 'model.name = "condatt"', "did you mean 'condat'"),
        (DATA + 'model = {class = "TV", cuont = 2}', "did you mean 'count'"),
        (DATA, r"\[model\] is missing"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        setup_of(text)


KEYS = [*flattened(tomllib.loads(TINY)), "learn.parameters", "learn.optimizer", "learn.symmetry"]
KEYS += ["learn.rate", "data.corruption", "test.source", "test.folder", "model.scale", "model.xi"]


@given(st.sampled_from(KEYS), st.sampled_from(["x", "", -1, 0.5, True, [], [[]], {"a": 1}, np.nan]))
def test_any_value_is_taken_or_refused_with_a_message(key, value):
    tables, (table, name) = tomllib.loads(TINY), key.split(".")
    tables[table][name] = value
    try:
        outcome = prepare(tables, Path("nowhere")).starts
    except (ValueError, TypeError) as error:
        outcome = str(error)
    assert outcome


def test_a_config_saved_on_windows(tmp_path):
    (pictures,) = write_pictures(tmp_path, ["Bilder/schön hell/A.PNG"])
    text = MODEL + "[data]\nfolder = '.\\Bilder\\schön hell' # größer\n"
    (path := tmp_path / "a.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(prepare(read_toml(path)[1], tmp_path).sets["data"].targets, [pictures])
    for encoding in ("utf-16", "cp1252"):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(ValueError, match="save it with the encoding UTF-8"):
            read_toml(path)
    path.write_text('folder = "C:\\Users\\me"')
    with pytest.raises(ValueError, match=r"line 1.*single quotes"):
        read_toml(path)


def test_models_by_name_file_and_class(tmp_path):
    def starts(table):
        return setup_of(f"model = {{{table}}}\n" + DATA, tmp_path).starts

    rp.TV.random(2).save(tmp_path / "mine.npz")
    both = [rp.TV.condat(0.3), rp.TV.random(2, weight=0.3)]
    assert starts('name = ["condat", "mine.npz"], weight = 0.3') == both
    assert starts('class = "TGV.condat", scale = 2') == [rp.TGV.condat(0.15, 0.3)]
    first, second = starts('class = "TGV", count_K = 2, radius = 2, smoothing = 0.5, starts = 2')
    assert (first.k11.shape, first.smoothing) == ((2, 5, 5), 0.5)
    assert first != second
    assert starts('class = "GraphTV.uniform", cell = [2, 2]')[0].alpha.shape == (2, 2, 2, 2)


def test_every_model_class_of_the_package_can_be_named():
    for name, kind in rp.MODELS.items():
        if inspect.getmodule(kind).__name__.startswith("refpiggy.") and name != "GraphTV":
            assert type(setup_of(f'model.class = "{name}"\n' + DATA).starts[0]) is kind


def test_stages_inherit_from_learn_but_not_another_optimizers_rate():
    text = """
        learn = {rate = 0.5, batch_size = 1}
        stage = [{momentum = 0}, {optimizer = "lbfgs", batch_size = "all", data.size = 9}]
    """
    first, second = setup_of(MODEL + DATA + text).stages
    assert (first.optimizer, first.batch_size, first.data) == (rp.BlockAdam(0.5, 0), 1, None)
    assert (second.optimizer, second.batch_size) == (rp.LBFGS(), None)
    assert [task.shape for task in second.data.tasks] == [(9, 9)]


def test_a_stage_validates_on_held_out_images_of_its_own_size():
    text = "validation.count = 3\nstage = [{validation.size = 9}, {}]\n"
    setup = setup_of(MODEL + DATA + text)
    assert [task.shape for task in setup.stages[0].validation.tasks] == [(9, 9)] * 3
    assert setup.specs["stage.1.validation"].seed == setup.specs["validation"].seed
    assert setup.last_plan.validation[0] == setup.sets["validation"].tasks


@pytest.mark.parametrize(
    ("table", "task"),
    [
        ({"source": "edges", "frame": 1}, rp.Inpainting),
        ({"source": "disks", "weight": 0.2}, rp.Denoising),
        ({"source": "photographs", "split": "validation"}, rp.Denoising),
        ({"source": "piecewise-affine", "corruption": "blur", "kernel": 0.5}, rp.Deblurring),
        ({"source": "cartoons", "corruption": "mask", "missing": 0.2}, rp.Inpainting),
        ({"source": "cartoons", "corruption": "impulse"}, rp.L1Denoising),
        ({"source": "cartoons", "corruption": "poisson"}, rp.PoissonDenoising),
    ],
)
def test_sources_and_corruptions(table, task):
    tasks, _ = DataSpec.from_table({**table, "count": 2, "size": [8, 9]}).build()
    assert [(type(each), each.shape[0]) for each in tasks] == [
        (task, size) for size in (8, 8, 9, 9)
    ]


def test_a_set_is_the_one_that_python_makes():
    sets = setup_of(MODEL + 'data = {source = "edges", count = 2, size = 8}\n[test]').sets
    assert np.array_equal(sets["test"].targets, rp.data.edges(2, 8, seed=2).targets)


@pytest.mark.parametrize(
    "test", ["[test]", 'test.folder = "./images/"', 'test.folder = "images/z"']
)
def test_sets_share_no_picture_of_a_folder(tmp_path, test):
    pictures = write_pictures(tmp_path / "images", [*(f"{k}.png" for k in range(6)), "z/0.png"])
    (tmp_path / "images" / "notes.txt").write_text("stray")
    sets = setup_of(f'{MODEL}data.folder = "images"\nvalidation = {{}}\n{test}', tmp_path).sets
    used = sorted(target.tobytes() for each in sets.values() for target in each.targets)
    assert used == sorted(picture.tobytes() for picture in pictures)


def test_pairs_go_by_name_and_patches_are_cut_alike(tmp_path):
    clean = write_pictures(tmp_path, ["é.png", "b.tif"])
    (tmp_path / "noisy").mkdir()
    for name, picture in zip(("e\u0301", "b"), clean, strict=True):
        np.save(tmp_path / "noisy" / name, picture + 2)
    table = {"folder": ".", "corrupted": "noisy"}
    for extra, count in (({}, 2), ({"size": 4, "count": 5}, 5)):
        tasks, targets = DataSpec.from_table(table | extra, tmp_path).build()
        assert len(tasks) == count
        assert np.array_equal([task.image for task in tasks], np.add(targets, 2))

    np.save(tmp_path / "noisy" / "known", known := np.eye(10))
    masked = table | {"corruption": "mask", "masks": "noisy/known.npy"}
    assert np.array_equal(DataSpec.from_table(masked, tmp_path).build().tasks[1].known, known)
    np.save(tmp_path / "noisy" / "b", np.zeros((3, 3)))
    with pytest.raises(ValueError, match=r"b\.npy has shape \(3, 3\)"):
        DataSpec.from_table(table, tmp_path).build()
    (tmp_path / "noisy" / "b.npy").unlink()
    with pytest.raises(ValueError, match=r"b\.tif needs one image of its name"):
        DataSpec.from_table(table, tmp_path).build()


def test_a_folder_streams(tmp_path):
    for k in range(30):
        np.save(tmp_path / f"{k}", np.zeros((200, 200), np.uint8))
    tracemalloc.start()
    count = sum(1 for _ in DataSpec(folder=tmp_path).samples())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 30
    assert peak < 12 * 8 * 200**2
