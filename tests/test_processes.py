"""Numba and threads in batch jobs."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import refpiggy as rp
from refpiggy.threads import map_in_threads, raise_if_cancelled

PROX = "import refpiggy as rp; print(rp.functions.L1().prox([3.0], 1.0))"
FORK = """
import multiprocessing, numpy as np, refpiggy as rp
image = np.random.default_rng(0).random((300, 300))
def work(_):
    return rp.gradient(rp.TV.condat(), rp.Denoising(image), image, iterations=9, threads=2).loss
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(2)) == [expected] * 2)
"""


def python(code, folder=None, **variables):
    command, environment = [sys.executable, "-c", code], {**os.environ, **variables}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_agree_with_their_parent():
    assert python(FORK) == "True"


def test_two_processes_share_an_empty_cache(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: python(PROX, NUMBA_CACHE_DIR=str(tmp_path)), range(2)))
    assert answers == ["[2.]"] * 2
    assert list(tmp_path.rglob("*.nbc"))


def test_no_writable_folder_is_needed(tmp_path):
    """Files stand where the cache folders would go, which stops root too."""
    package = tmp_path / "refpiggy"
    shutil.copytree(Path(rp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    assert python(PROX, tmp_path, PYTHONPATH=str(tmp_path), **blocked) == "[2.]"
    assert not list(tmp_path.rglob("*.nbc"))


def test_help_imports_no_numerical_library():
    assert (
        python("import sys, refpiggy.cli; print({'numpy', 'numba'} & set(sys.modules))") == "set()"
    )


def test_users_threads_get_the_same_answer(rng):
    task = rp.Denoising(rng.random((40, 30)))
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(lambda _: rp.solve(rp.TV.condat(), task).image, range(3)))
    np.testing.assert_array_equal(images[1:], images[:2])


def test_a_failure_stops_its_siblings():
    started = threading.Event()

    def work(item):
        if item:
            started.wait()
            raise KeyError("the cause")
        started.set()
        while True:
            raise_if_cancelled()

    with pytest.raises(KeyError, match="the cause"):
        map_in_threads(work, [0, 1], 2)
