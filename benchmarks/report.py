"""`svmpc report` on an hour at 1 kHz, and the speed of a replay. It writes 0.5 GB for a while.

`python -m benchmarks.report 0.05` uses 5% of the samples.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from svmpc import tools
from svmpc.tools.recording import csv_file, run_folder

from .figure import Figure, times
from .processes import SVMPC, cost
from .timing import staircase

SPIKE = 9.0


def write_long_run(folder, scenario, samples, repeats):
    """`samples` over and over with time running on, and a spike of one sample in the middle."""
    layout, count = scenario.layout, len(samples["time"])
    run_folder.claim(folder, scenario, "an hour at 1 kHz", None)
    rows = np.rec.fromarrays(list(samples.values()), layout.dtype)
    with (folder / "samples.csv").open("wb") as file:
        file.write(csv_file.header(layout.columns))
        plain = csv_file.lines(layout, rows.tobytes()).splitlines()
        rows["angle"][count // 3] = SPIKE
        spiked = csv_file.lines(layout, rows.tobytes()).splitlines()
        for repeat in range(repeats):
            lines = enumerate(spiked if repeat == repeats // 2 else plain, repeat * count)
            file.writelines(b"%r%b\n" % (k / 1000, line[line.index(b",") :]) for k, line in lines)


def run(scale=1.0) -> list[Figure]:
    scenario = staircase(1e-3, 12.0)
    scenario.device.noise = 0.002  # so that every number has all its digits
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), Path(scratch, "long")
        samples = tools.run(scenario, fast=True, out=short).samples
        start = time.perf_counter()
        assert tools.replay(short).identical
        replay = time.perf_counter() - start

        write_long_run(long, scenario, samples, max(round(300 * scale), 1))
        taken, _, printed = cost(SVMPC, "report", long, "--json")
        (measures,) = json.loads(printed)["runs"]
        (peer,) = times(pd.read_csv, [[long / "samples.csv"]])
        drawn = max(line.get_ydata().max() for line in tools.draw_report(long).axes[0].lines)
        size = (long / "samples.csv").stat().st_size
    detail = f"{measures['samples']:,} samples, {size / 1e6:.0f} MB; the whole command"
    return [
        Figure("report of an hour at 1 kHz, s", taken, detail, at_most=10),
        Figure("that, over pandas merely reading the file", taken / peer, f"{peer:.1f} s"),
        Figure("share of a one-sample spike that is drawn", drawn / SPIKE, at_least=1),
        Figure("replay at 1 kHz, times real time", scenario.duration / replay, f"{replay:.2f} s"),
    ]


if __name__ == "__main__":
    print(*run(*map(float, sys.argv[1:])), sep="\n")
