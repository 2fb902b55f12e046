import socket
import sys

import numpy as np
import pytest
from dask_cluster import cluster  # noqa: F401
from learning_helpers import assert_same_run, denoising, small_search
from run_helpers import stand_in_report

import refpiggy as rp
from refpiggy.cluster import connect
from refpiggy.learning.remote import ClusterSamples
from refpiggy.runs.running import run_config

# ruff: noqa: F811


def test_a_missing_dask_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(RuntimeError, match=r"refpiggy\[dask\]"), connect("tcp://127.0.0.1:0"):
        pass


def test_an_address_where_nothing_answers_is_named():
    pytest.importorskip("distributed")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address), connect(address, timeout=0.2):
            pass


def test_another_version_on_the_cluster_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("refpiggy.cluster.__version__", "99")
    with pytest.raises(RuntimeError, match="needs refpiggy 99"), connect(cluster.address):
        pass


def test_a_cluster_gives_the_local_result_and_moves_no_samples_in_a_step(cluster, monkeypatch):
    calls = []
    for name in ("_deal", "warm_starts"):
        method = getattr(ClusterSamples, name)
        monkeypatch.setattr(
            ClusterSamples, name, lambda self, f=method, name=name: (calls.append(name), f(self))[1]
        )
    monkeypatch.setattr("refpiggy.learning.remote._COPY_SECONDS", np.inf)
    assert_same_run(small_search(client=cluster.client), small_search())
    assert calls == ["_deal"] * 3  # once for each data set


def test_a_start_drops_out_on_a_cluster_too(cluster):
    with pytest.raises(rp.NotConverged, match="in step 1"):
        rp.learn(
            rp.TV.condat(),
            *denoising(),
            inner_iterations=None,
            max_iterations=2,
            client=cluster.client,
        )


def test_a_sweep_on_a_cluster_equals_the_local_one(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("refpiggy.runs.running._Job._report", stand_in_report)
    (config := tmp_path / "sweep.toml").write_text(
        'model.class = "TV"\ndata = {source = "cartoons", count = 3, size = 6}\ntest.count = 1\n'
        "learn = {steps = 2, inner_iterations = 5, tol = 1e-2}\nsweep.seed = [0, 1]"
    )
    run_config(config, tmp_path / "local")
    with connect(cluster.address) as client:
        run_config(config, tmp_path / "spread", client=client)
    for file in ("result.json", "1_seed=0/model.npz", "2_seed=1/model.npz"):
        assert (tmp_path / "spread" / file).read_bytes() == (tmp_path / "local" / file).read_bytes()


def test_a_run_moves_onto_a_cluster_and_survives_a_killed_worker(cluster, tmp_path, caplog):
    path, steps = tmp_path / "run.npz", []

    def disturb(run):
        steps.append(run)
        if len(steps) == 1:
            raise KeyboardInterrupt
        if len(steps) == 2:  # one step of warm starts exists only on the workers
            cluster.kill_worker()

    with pytest.raises(KeyboardInterrupt):
        small_search(checkpoint=path, checkpoint_every=0, callback=disturb)
    spread = small_search(
        checkpoint=path, checkpoint_every=1e6, callback=disturb, client=cluster.client
    )
    assert "worker was lost" in caplog.text
    assert_same_run(spread, small_search())
