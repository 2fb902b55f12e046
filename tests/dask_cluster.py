"""A real scheduler and worker processes on loopback. Import `cluster` into a test module."""

import os
import signal

import pytest


class Cluster:
    """`address` is the scheduler's. A killed worker is replaced by a fresh, empty one."""

    def __init__(self, client):
        self.client, self.address = client, client.scheduler.address

    def kill_worker(self):
        self.client.wait_for_workers(2, timeout=120)
        os.kill(min(self.client.run(os.getpid).values()), signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=50,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield Cluster(client)
