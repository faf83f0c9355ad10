"""What an open live page costs a 1 kHz loop. Needs Chromium, and SCHED_FIFO to be fair.

`python -m benchmarks.live 0.2` takes a fifth as long.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from selenium.webdriver.support.wait import WebDriverWait
from svmpc.tools.live import Client
from svmpc.tools.recording import csv_file
from svmpc.tools.scenario import dump

from . import browsers
from .figure import Figure
from .processes import SVMPC
from .timing import staircase

ROUNDS, LOADING, MEASURED = 5, 2.0, 4.0  # the last two in seconds


def p99_delay(scenario, page):
    """In µs, once the page has loaded. Also the deadlines missed."""
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = Path(scratch, "scenario.toml"), Path(scratch, "run")
        file.write_bytes(dump(scenario))
        command = [SVMPC, "run", file, "--json", "--out", folder]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, *["--live"] * bool(page)], **pipes) as run:
            if page:
                page.get(Client(folder, patience=120).url)
            summary = json.loads(run.communicate()[0])
        if page:
            WebDriverWait(page, 30).until(lambda _: "Finished" in page.title)  # so it streamed
            browsers.dismiss(page.current_url)
            page.get("about:blank")
        samples = csv_file.read(scenario.layout, folder / "samples.csv")
    delay = samples["read_us"] + samples["solve_us"] + samples["write_us"]
    return np.percentile(delay[samples["time"] >= LOADING], 99), summary["missed_deadlines"]


def run(scale=1.0) -> list[Figure]:
    name = "p99 delay at 1 kHz with the page open, over a run without --live"
    if missing := browsers.missing("chromium"):
        return [Figure(name, np.nan, missing, at_most=1.1)]
    scenario = staircase(1e-3, LOADING + MEASURED * scale)
    with browsers.start("chromium") as page:
        rounds = range(max(round(ROUNDS * scale), 1))
        found = np.array([[p99_delay(scenario, each) for each in (None, page)] for _ in rounds])
    (bare, watched), missed = np.median(found[..., 0], axis=0), found[..., 1].sum(axis=0)
    detail = (
        f"{watched:.0f} µs against {bare:.0f} µs; {missed[1]:.0f} deadlines missed against "
        f"{missed[0]:.0f}; the browser shares the machine; rounds {found[..., 0].round().tolist()}"
    )
    return [Figure(name, watched / bare, detail, at_most=1.1)]


if __name__ == "__main__":
    print(*run(*map(float, sys.argv[1:])), sep="\n")
