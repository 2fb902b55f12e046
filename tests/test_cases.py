import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sparse
from helpers import noisy_pair

import refpiggy as rp
from refpiggy.cases import check_result, load_case, make_case
from refpiggy.cli import main

FILES = Path(__file__).parent / "cases"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(each) for each in arguments])
    output = capsys.readouterr()
    return stop.value.code or 0, " ".join((output.out + output.err).split())


@pytest.fixture(scope="module")
def case_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "case.npz"
    with pytest.raises(SystemExit):
        main(["case", str(path), "--size", "8x9", "--iterates", "12"])
    return path


@pytest.fixture(scope="module")
def stored(case_file):
    return dict(np.load(case_file))


@pytest.fixture(scope="module")
def case(case_file):
    return load_case(case_file)


def iterate(c, change_K=lambda K: K, sigma_factor=1.0, adjoint_sees_v=False, dtype=np.float64):
    """The iteration as the case's readme states it, from the file's entries alone."""
    K = change_K(
        sparse.lil_array(
            sparse.coo_array((c["K_value"], (c["K_row"], c["K_column"])), shape=tuple(c["K_shape"]))
        )
    )
    K, n = K.tocsr().astype(dtype), c["target"].size
    c = {name: v.astype(dtype) if v.dtype.kind == "f" else v for name, v in c.items()}
    tau, sigma, omega = c["tau"], sigma_factor * c["sigma"], c["omega"]
    x, y, X, Y = c["x0"], c["y0"], 0 * c["x0"], 0 * c["y0"]
    rows = []
    for _ in range(len(c["trace_x"])):
        v, V = x - tau * (K.T @ y), X - tau * (K.T @ Y)
        V[:n] -= tau[:n] * ((v if adjoint_sees_v else x)[:n] - c["target"].ravel()) / n
        t = tau[0] * c["g0_weight"]
        u, U = (v[:n] + t * c["g0_center"]) / (1 + t), V[:n] / (1 + t)
        q, Q, radius = v[n:].reshape(2, -1), V[n:].reshape(2, -1), tau[n] * c["g1_weight"]
        size = np.maximum(np.hypot(*q), radius)
        Q = Q * (1 - radius / size) + (size > radius) * radius * q * (q * Q).sum(0) / size**3
        q, Q = (a.ravel() / (1 + tau[n] * c["g1_smoothing"]) for a in (q * (1 - radius / size), Q))
        xn, Xn = np.concatenate([u, q]), np.concatenate([U, Q])
        y = (y + sigma * (K @ (xn + omega * (xn - x)))) / (1 + sigma * c["f0_weight"])
        Y = (Y + sigma * (K @ (Xn + omega * (Xn - X)))) / (1 + sigma * c["f0_weight"])
        x, X = xn, Xn
        rows.append((x, X, y, Y))
    traces = map(np.array, zip(*rows, strict=True))
    return {f"trace_{name}": trace for name, trace in zip("xXyY", traces, strict=True)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_file_alone_suffices_to_reproduce_its_iterates(case, stored, dtype):
    report = check_result(case, iterate(stored, dtype=dtype))
    report.require_pass()
    assert report.comparisons["trace_Y"].precision == np.dtype(dtype).name


def test_the_stored_state_is_a_saddle_point_with_the_stored_gradient(case, stored):
    moved = iterate({**stored, "x0": stored["x"], "y0": stored["y"]})
    assert np.abs(moved["trace_x"][-1] - stored["x"]).max() < 1e-9
    dense = rp.gradient(case.model, case.task, case.target, method="dense")
    assert stored["loss"] == pytest.approx(dense.loss)
    assert stored["solution"] == pytest.approx(dense.image)
    assert stored["grad_xi"] == pytest.approx(dense.grads["xi"], rel=1e-6)


def doubled_row(row):
    def change(K):
        K[row] *= 2
        return K

    return change


@pytest.mark.parametrize(
    ("bug", "kind", "name", "text"),
    [
        ({"change_K": doubled_row(4)}, "border", "trace_y", "(top)"),
        ({"change_K": doubled_row(3 * 9 + 8)}, "border", "trace_y", "(right)"),
        ({"change_K": doubled_row(3 * 9 + 4)}, "interior", "trace_y", "row 3, column 4"),
        ({"sigma_factor": 1.001}, "interior", "trace_y", "iterate 1 is the first"),
        ({"adjoint_sees_v": True}, "interior", "trace_X", "iterate 2 is the first"),
    ],
)
def test_the_first_difference_is_found(case, stored, bug, kind, name, text):
    report = check_result(case, iterate(stored, **bug))
    assert report.verdict == "fail"
    assert [cause[:2] for cause in report.causes] == [(kind, (name,))]
    assert text in report.causes[0].text


def test_a_late_nan_is_found(case, stored):
    trace = stored["trace_x"].copy()
    trace[6:, 0] = np.nan
    assert "iterate 7 is" in check_result(case, {"trace_x": trace}).causes[0].text


def test_traces_as_people_save_them(case, stored):
    x, y = stored["trace_x"], stored["trace_y"]
    images = x[:, :72].reshape(-1, 8, 9)
    for result in (
        {"trace_x": x.T, "trace_y": y[:3].T},
        {"trace_y": y[0]},
        {"trace_y": y[0][:, None]},
        {"trace_image": images},
        {"trace_image": np.moveaxis(images[:8], 0, -1)},
        {"trace_x": np.vstack([stored["x0"], x]), "trace_y": np.vstack([stored["y0"], y[:5]])},
    ):
        check_result(case, result).require_pass()
    assert not check_result(case, {"trace_y": y[1:]})
    assert not check_result(case, {"trace_y": 0 * y[:2]})
    assert "only the case's 12" in str(check_result(case, {"trace_y": np.vstack([y, y])}))


def test_column_major_planes_are_named_and_can_be_declared(case, stored):
    parts = [
        stored["trace_y"][:, start : start + m * n].reshape(-1, m, n).mT.reshape(-1, m * n)
        for _, start, m, n in stored["y_planes"].astype(int)
    ]
    result = {"trace_y": np.hstack(parts)}
    assert "add the option --column-major" in check_result(case, result).causes[0].text
    assert check_result(case, result, column_major=True)
    plain = {"trace_y": stored["trace_y"]}
    assert "drop the option" in check_result(case, plain, column_major=True).causes[0].text


def test_a_wrong_solution_fails(case, stored):
    assert check_result(case, {"solution": stored["solution"].astype(np.float32)})
    assert check_result(case, {"solution": stored["image"]}).causes[0].kind == "solution"


def save_v73(path, entries):
    """HDF5 behind MATLAB's header, with axes reversed, as MATLAB and Julia's MAT.jl write it."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in entries.items():
            file[name] = np.atleast_2d(value).T
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


SAVERS = {
    "r.npz": lambda path, entries: np.savez(path, **entries),
    "r.mat": scipy.io.savemat,
    "struct.mat": lambda path, entries: scipy.io.savemat(path, {"result": entries, "note": "x"}),
    "v73.MAT": save_v73,
}


@pytest.mark.parametrize("name", SAVERS)
def test_exit_codes_and_positions_in_every_format(capsys, tmp_path, case_file, stored, name):
    path, xi = tmp_path / name, stored["grad_xi"].astype(np.float32)
    SAVERS[name](path, {"grad_xi": xi, "grad_weight": stored["grad_weight"] * (1 + 1e-6)})
    code, text = run(capsys, "check", case_file, path)
    assert (code, "float32" in text, "bit for bit" in text) == (0, True, False)
    xi[1, 0, 2] += 1
    SAVERS[name](path, {"grad_xi": xi})
    code, text = run(capsys, "check", case_file, path)
    assert code == 1
    assert ("xi[1, 0, 2] is" if name == "r.npz" else "xi(2, 1, 3) is") in text


def test_a_kink_exits_with_2(capsys, tmp_path):
    path, result = tmp_path / "case.mat", tmp_path / "result.mat"
    assert "kink" in run(capsys, "case", path, "--model", "raviart-thomas", "--size", "5x6")[1]
    scipy.io.savemat(result, {"grad_xi": 1.01 * scipy.io.loadmat(path)["grad_xi"]})
    code, text = run(capsys, "check", path, result)
    assert (code, "left slope" in text) == (2, True)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"xi": 1.0}, "holds xi, but none of grad_xi"),
        ({"grad_weight": 1.0, "grad_Xi": 1.0}, "holds grad_Xi; this case has grad_xi"),
        ({"grad_xi": np.ones((3, 2, 2))}, "grad_xi has shape (3, 2, 2), but xi has (2, 2, 3)"),
        ({"grad_weight": "high"}, "must hold real numbers"),
        ({"grad_weight": 1j}, "must hold real numbers"),
        ({"grad_weight": np.array([{}, 2], dtype=object)}, "object"),
        ({"trace_y": np.ones((3, 5))}, "needs (k, 127) or (127, k)"),
        ({"trace_y": np.ones((0, 127))}, "needs (k, 127)"),
    ],
)
@pytest.mark.parametrize("name", ["r.npz", "r.mat"])
def test_malformed_results_exit_with_3(capsys, tmp_path, case_file, name, entries, message):
    SAVERS[name](tmp_path / name, entries)
    code, text = run(capsys, "check", case_file, tmp_path / name)
    assert code == 3
    assert message.lower() in text.lower()


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("kept", [0, 20, 150, -30])
def test_truncated_files_exit_with_3(capsys, tmp_path, case_file, stored, name, kept):
    path = tmp_path / name
    SAVERS[name](path, {"grad_xi": stored["grad_xi"]})
    path.write_bytes(path.read_bytes()[:kept])
    code, text = run(capsys, "check", case_file, path)
    assert (code, "is not a readable" in text) == (3, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "is not a refpiggy case"),
        ({"format_version": 99}, "upgrade refpiggy"),
        ({"trace_x": np.ones(3)}, "damaged case"),
        ({"task": "np"}, "there is no task np"),
        ({"grad_xi": None}, "lacks the entry 'grad_xi'"),
    ],
)
def test_malformed_cases_exit_with_3(capsys, tmp_path, case_file, stored, change, message):
    np.savez(tmp_path / "c.npz", **{n: v for n, v in (stored | change).items() if v is not None})
    code, text = run(capsys, "check", tmp_path / "c.npz", case_file)
    assert (code, message in text) == (3, True)


def test_writing_a_case_loses_no_other_file(capsys, tmp_path, case_file):
    path = tmp_path / "mine.npz"
    rp.TV.example(0.05).save(path)
    assert run(capsys, "case", path, "--model", path)[0] == 3
    assert rp.load(path) == rp.TV.example(0.05)
    older = shutil.copy(case_file, tmp_path)
    assert (
        run(capsys, "case", older, "--model", path, "--size", "4", "--task", "deblurring")[0] == 0
    )
    assert load_case(older).task.shape == (4, 4)
    for arguments in (["c.txt"], ["c.npz", "--size", "big"], ["c.npz", "--smoothing", "-1"]):
        assert run(capsys, "case", tmp_path / arguments[0], *arguments[1:])[0] == 3


def tasks():
    noisy, clean = noisy_pair((4, 5))
    colour = np.dstack([noisy, noisy[::-1]])
    return [
        (rp.Inpainting(noisy, noisy > 0.4), clean),
        (rp.LinearInverse(2 * sparse.eye_array(20), noisy.ravel(), (4, 5)), clean),
        (rp.Denoising(colour, channel_axis=-1), np.dstack([clean, clean])),
    ]


@pytest.mark.parametrize("ending", ["npz", "mat"])
@pytest.mark.parametrize(("task", "target"), tasks())
def test_cases_survive_both_formats(tmp_path, ending, task, target):
    made = make_case(rp.TV.random(1, smoothing=0.1), task, target, iterates=1)
    made.save(tmp_path / f"case.{ending}")
    loaded, before = load_case(tmp_path / f"case.{ending}"), made.entries()
    assert before["readme"].isascii()
    for name, value in loaded.entries().items():
        if sparse.issparse(value):
            assert (value != before[name]).nnz == 0
        elif name != "reference":
            assert np.array_equal(value, before[name]), name
    assert check_result(loaded, {"grad_xi": before["grad_xi"][0], "solution": made.solution})


@pytest.mark.parametrize("name", ["case_v1.npz", "case_v1.mat"])
def test_committed_files_open_and_accept_a_result_saved_by_octave(name):
    report = check_result(FILES / name, FILES / "octave_result.mat")
    report.require_pass()
    assert {"trace_x", "trace_Y", "solution"} <= report.comparisons.keys()
