"""What an open live page costs a 1 kHz loop. Needs chromium on PATH, and SCHED_FIFO to be fair.

`python -m benchmarks.live 0.2` takes a fifth as long.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from svmpc.tools.live import Client
from svmpc.tools.recording import csv_file
from svmpc.tools.scenario import dump

from .figure import Figure
from .processes import SVMPC
from .timing import staircase

ROUNDS, LOADING, MEASURED = 5, 2.0, 4.0  # the last two in seconds
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def p99_delay(scenario, page):
    """In µs, once the page has loaded. Also the deadlines missed."""
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = Path(scratch, "scenario.toml"), Path(scratch, "run")
        file.write_bytes(dump(scenario))
        command = [SVMPC, "run", file, "--json", "--out", folder]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, *["--live"] * bool(page)], **pipes) as run:
            if page:
                page.goto(Client(folder, patience=120).url)
            summary = json.loads(run.communicate()[0])
        if page:
            page.locator("#state", has_text="Finished").wait_for()  # so it streamed to the end
            page.goto("about:blank")
        samples = csv_file.read(scenario.layout, folder / "samples.csv")
    delay = samples["read_us"] + samples["solve_us"] + samples["write_us"]
    return np.percentile(delay[samples["time"] >= LOADING], 99), summary["missed_deadlines"]


def run(scale=1.0) -> list[Figure]:
    name = "p99 delay at 1 kHz with the page open, over a run without --live"
    if not (chromium := shutil.which("chromium")):
        return [Figure(name, np.nan, "chromium is not on PATH", at_most=1.1)]
    scenario = staircase(1e-3, LOADING + MEASURED * scale)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        rounds = range(max(round(ROUNDS * scale), 1))
        found = np.array([[p99_delay(scenario, each) for each in (None, page)] for _ in rounds])
        browser.close()
    (bare, watched), missed = np.median(found[..., 0], axis=0), found[..., 1].sum(axis=0)
    detail = (
        f"{watched:.0f} µs against {bare:.0f} µs; {missed[1]:.0f} deadlines missed against "
        f"{missed[0]:.0f}; the browser shares the machine; rounds {found[..., 0].round().tolist()}"
    )
    return [Figure(name, watched / bare, detail, at_most=1.1)]


if __name__ == "__main__":
    print(*run(*map(float, sys.argv[1:])), sep="\n")
