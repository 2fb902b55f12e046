import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from batch_helpers import contents, save_noisy
from dask_cluster import cluster  # noqa: F401

import refpiggy as rp
from refpiggy.batch import evaluate, restore
from refpiggy.cli import main

# ruff: noqa: F811


@pytest.fixture
def pictures(tmp_path):
    for seed in range(16):
        save_noisy(tmp_path / f"in/{seed}.png", (24, 32), seed)
    return tmp_path / "in"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
def test_killed_runs_resume_and_end_bit_for_bit(tmp_path, pictures):
    script = Path(__file__).with_name("restore_interrupted.py")
    environment = {**os.environ, "PYTHONPATH": str(Path(rp.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    codes = json.loads(done.stdout)
    for output, code in {"SIGINT": 130, "SIGTERM": -15, "SIGKILL": -9, "full": 3}.items():
        assert code in codes[output]
        assert contents(tmp_path / output) == contents(tmp_path / "whole")


@pytest.mark.parametrize("writes", range(4))
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, monkeypatch, writes):
    """The disk fills at each write in turn, while older results are being replaced."""
    for name in "ab":
        save_noisy(tmp_path / f"in/{name}.png")
    folders = tmp_path / "in", tmp_path / "out"
    older = [each.output.read_bytes() for each in restore(*folders, "tv")]
    newer = [each.output.read_bytes() for each in restore(folders[0], tmp_path / "new", "condat")]
    room = iter(range(writes))

    def sync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        with pytest.raises(OSError, match="no space is left"):
            restore(*folders, "condat", threads=1)
    assert (tmp_path / "out/b.png").read_bytes() == older[1]
    assert [each.output.read_bytes() for each in restore(*folders, "condat")] == newer


def test_a_cluster_gives_the_local_results_and_survives_a_killed_worker(
    tmp_path, pictures, cluster
):
    (pictures / "cut.png").write_bytes((pictures / "0.png").read_bytes()[:200])
    local = restore(pictures, tmp_path / "local", "tv")
    seen = []

    def kill_once(result):
        seen.append(result)
        if len(seen) == 2:
            cluster.kill_worker()

    spread = restore(pictures, tmp_path / "spread", "tv", client=cluster.client, callback=kill_once)
    assert [each[2:] for each in spread] == [each[2:] for each in local]
    with pytest.raises(SystemExit, match="3"):
        main(
            [
                "restore",
                str(pictures),
                "-m",
                "tv",
                "-o",
                str(tmp_path / "command"),
                "--scheduler",
                cluster.address,
            ]
        )
    for name in ("spread", "command"):
        assert contents(tmp_path / name) == contents(tmp_path / "local")
    data = rp.data.noisy(rp.data.cartoons(3, 16))
    assert evaluate(["tv"], data, client=cluster.client) == evaluate(["tv"], data)
