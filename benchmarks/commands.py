"""Each subcommand from a cold process, on an input and on one ten times as large.

The peer is a Python that only imports numba and matplotlib, which nearly all of them need.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from .figure import Figure
from .processes import SVMPC, cost

SIZE = 10_000  # samples or rows of the smaller input
COMMANDS = {
    "run --fast": "run distillation-top-noisy --fast --duration {size} --out run",
    "replay": "replay run",
    "report": "report run --out report.png",
    "identify": "identify log.csv --inputs u --outputs y --out model",
    "inspect": "inspect model",
    "run --fast, on that twin": "run twin.toml --fast --duration {seconds} --out twin",
    "separate": "separate groups.csv",
    "sweep": "sweep distillation-top-noisy --seeds {runs} --out sweep",
}
TWIN = """
period = 0.1
duration = 1
device = { kind = "sim", plant = "model/model.npz", noise = 0.003 }
inputs = [{ name = "u", min = 0, max = 1 }]
outputs = [{ name = "y", range = [0, 1], setpoint = [[0, 0.4], [100, 0.7]] }]
"""


def write_tables(folder, size):
    (folder / "twin.toml").write_text(TWIN)
    draw = np.random.default_rng(size)
    u = draw.random(size // 20).repeat(20)
    y = np.tanh(lfilter([0, 0.02, 0.02], [1, -1.7, 0.72], u)) + draw.normal(0, 0.003, size)
    log = pd.DataFrame({"time": np.arange(size) / 10, "u": u, "y": y})
    log.to_csv(folder / "log.csv", index=False)
    rows = pd.DataFrame(draw.normal(size=(size, 8))).add_prefix("x")
    rows["group"] = np.where(rows.to_numpy() @ draw.normal(size=8) > 0.5, "good", "bad")
    rows.to_csv(folder / "groups.csv", index=False)


def measure(size):
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), size)
        lines = (
            line.format(size=size, seconds=size / 10, runs=size // 1000)
            for line in COMMANDS.values()
        )
        return [cost(SVMPC, *line.split(), folder=folder) for line in lines]


def until_serving():
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([SVMPC, "serve", "flexible-joint", "--pty"], **pipes) as server:
        assert server.stdout.readline()
        taken = time.perf_counter() - start
        server.terminate()
    return taken


def run():
    measure(SIZE)  # compiles
    peer = min(cost(sys.executable, "-c", "import numba, matplotlib.figure")[0] for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        fixed = {"init": cost(SVMPC, "init", folder=folder)[0], "serve": until_serving()}
    timer = "latency --duration 0.1 --max-missed 1"
    fixed["latency, with its search"] = cost(SVMPC, *timer.split())[0]
    figures = [Figure(f"{name} / imports", s / peer, f"{s:.2f} s") for name, s in fixed.items()]
    for name, small, large in zip(COMMANDS, measure(SIZE), measure(10 * SIZE), strict=True):
        before, after = ("{:.2f} s, {:.0f} MB".format(*each) for each in (small, large))
        figures.append(Figure(f"{name} / imports", small[0] / peer, before))
        figures.append(Figure("  ten times the input / that", large[0] / small[0], after, None, 10))
    return figures
