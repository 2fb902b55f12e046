"""Run by test_restore_resuming.py, in a folder that holds `in`. It forks the command many times,
which saves starting Python for each, and prints the exit codes of the runs that it broke off."""

import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import refpiggy as rp
from refpiggy.cli import main

OPTIONS = ["--model", "condat", "--threads", "2"]


def command(output, largest_file):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(["restore", "in", "-o", output, *OPTIONS])


def start(output, largest_file=10**9):
    process = multiprocessing.get_context("fork").Process(
        target=command, args=(output, largest_file)
    )
    process.start()
    return process


def finish(process, output):
    """Whatever lies there under an image's name must be the whole result."""
    process.join()
    for path in Path(output).glob("*.png"):
        assert path.read_bytes() == Path("whole", path.name).read_bytes()
    return process.exitcode


def interrupt(output, how, rng):
    def count():
        return len(list(Path(output).glob("*.png")))

    before, process = count(), start(output)
    while count() == before and process.is_alive():
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.01))
    if process.is_alive():
        os.kill(process.pid, how)
    return finish(process, output)


if __name__ == "__main__":
    rp.batch.restore("in", "whole", "condat", threads=1)
    codes, rng = {}, random.Random(0)
    for how in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        codes[how.name] = [interrupt(how.name, how, rng) for _ in range(3)]
    codes["full"] = [finish(start("full", largest), "full") for largest in (100, 700)]
    assert all(finish(start(output), output) == 0 for output in codes)
    print(json.dumps(codes))
