"""How soon the command line starts, and whether memory stays flat."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from .figure import Figure
from .processes import QUIET, SVMPC, cost, resident


def first_sample(folder, cache):
    """Seconds from the command to the first row on disk, and the loop's megabytes by then."""
    environment = os.environ | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": cache}
    command = [SVMPC, "run", "flexible-joint", "--duration", "0.5", "--out", folder]
    start, csv = time.perf_counter(), Path(folder, "samples.csv")
    with subprocess.Popen(command, env=environment, **QUIET) as process:
        while not (csv.exists() and csv.read_bytes().count(b"\n") > 1):
            assert process.poll() is None, "the run ended with no sample"
            time.sleep(0.005)
        return time.perf_counter() - start, psutil.Process(process.pid).memory_info().rss / 1e6


def memory(folder, samples):
    """Loop and recorder together, after a tenth of the samples and after all of them."""
    command = [SVMPC, "run", "flexible-joint-noisy", "--fast", "--duration", "1e9", "--out", folder]
    csv, rows, sizes = Path(folder, "samples.csv"), 0, []
    with subprocess.Popen(command, **QUIET) as process:
        try:
            while not csv.exists() and process.poll() is None:
                time.sleep(0.1)
            with csv.open("rb") as file:
                for goal in (samples // 10, samples):
                    while rows < goal:
                        assert process.poll() is None, "the run ended early"
                        time.sleep(0.1)
                        rows += file.read().count(b"\n")
                    sizes.append(resident(process.pid))
        finally:
            process.terminate()
    detail = f"{sizes[0]:.1f} MB, then {sizes[1]:.1f} MB"
    return Figure(
        f"memory growth over {samples:,} samples", sizes[1] / sizes[0], detail, None, 1.02
    )


def run(samples=100_000) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        first, _ = first_sample(f"{folder}/first", cache := f"{folder}/cache")
        rounds = [
            (*first_sample(f"{folder}/{i}", cache), cost(sys.executable, "-c", "import numba")[0])
            for i in range(3)
        ]
        later, size, numba = np.median(rounds, axis=0)
        helped = sorted(cost(SVMPC, "--help")[0] for _ in range(5))[2]
        against = f"{later:.2f} s against {numba:.2f} s"
        return [
            Figure("first start, s to the first sample", first, "empty cache", at_most=25),
            Figure("later starts, over importing numba", later / numba, against, at_most=3),
            Figure("MB of the loop's process while armed", size, "resident", at_most=180),
            Figure("svmpc --help, s", helped, "median", at_most=0.3),
            memory(f"{folder}/long", samples),
        ]
