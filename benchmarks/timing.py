"""Wake-up lateness beside C's, held rates, the loop's overhead, and control under loss.

The real-time figures need SCHED_FIFO. `python -m benchmarks.timing 10` takes ten times as long.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from svmpc import rt, tools
from svmpc.hal import Device, Faults, Identity
from svmpc.rt.privileges import PRIORITY

from .figure import Figure

ROUNDS = 5  # of each held rate


def staircase(period, duration):
    """The joint's built-in staircase, repeated to fill the run."""
    scenario = tools.load("flexible-joint", period=period, duration=duration)
    levels = [level for _, level in scenario.outputs[0].steps]
    steps = range(int(duration / 4) + 1)
    scenario.outputs[0].setpoint = [(4.0 * i, levels[i % len(levels)]) for i in steps]
    return scenario


def quick_lags(period, duration, controller="classic"):
    """A plant that responds in about 15 samples. On a much slower one, `classic` learns nothing."""
    scenario = tools.load("flexible-joint", period=period, duration=duration, controller=controller)
    scenario.device.plant = "two-lags"
    scenario.device.parameters = {"fast": 3 * period, "slow": 12 * period}
    times = np.arange(0, duration, 500 * period).tolist()
    levels = np.random.default_rng(0).uniform(0.2, 0.8, len(times)).tolist()
    scenario.outputs[0].setpoint = list(zip(times, levels, strict=True))
    scenario.controller.classic.hold = period
    return scenario


def cyclictest_p99(seconds):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.json")
        options = f"-q -m -p{PRIORITY} -i1000 -l{round(seconds * 1000)} -h20000 --default-system"
        subprocess.run(["cyclictest", *options.split(), f"--json={file}"], capture_output=True)
        if not file.exists():
            return np.nan
        histogram = json.loads(file.read_text())["thread"]["0"]["histogram"]
    return np.percentile(np.repeat(list(map(int, histogram)), list(histogram.values())), 99)


def spinner_p99(seconds):
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "spinner"), Path(__file__).with_name("spinner.c")
        subprocess.run(["cc", "-O2", source, "-o", program], check=True)
        command = [program, str(round(seconds * 1000)), str(PRIORITY)]
        done = subprocess.run(command, capture_output=True)
    return np.percentile(list(map(int, done.stdout.split())) or np.nan, 99) / 1e3


def our_p99(seconds, spins):
    with rt.real_time() as granted:
        scheduler = rt.Scheduler(granted.clock(1e-3) if spins else rt.RealClock(), 1e-3, seconds)
        for _ in scheduler:
            pass
    return scheduler.lateness.percentile(99) * 1e6


def lateness(seconds, spins):
    """Like with like, in alternating rounds, so that both meet the same disturbances."""
    peer, tool = (spinner_p99, "cc") if spins else (cyclictest_p99, "cyclictest")
    rounds = [
        (our_p99(seconds / 3, spins), peer(seconds / 3) if shutil.which(tool) else np.nan)
        for _ in range(3)
    ]
    ours, theirs = np.median(rounds, axis=0)
    how = (
        "sleeping and then spinning, over the same in C" if spins else "sleeping, over cyclictest's"
    )
    detail = f"{ours:.2f} µs against {theirs:.2f} µs"
    return Figure(f"p99 lateness at 1 kHz: {how}", ours / theirs, detail)


def recorded(scenario, link):
    """The percentage of deadlines that a run misses, and each sample's microseconds of work."""
    with tempfile.TemporaryDirectory() as folder:
        result = tools.run(scenario, out=folder, link=link)
        summary, samples = result.summary, result.samples
    assert summary["stop_reason"] == "done", summary["message"]
    share = 100 * summary["missed_deadlines"] * scenario.period / scenario.duration
    return share, samples["solve_us"] + samples["learn_us"]


def held(rate, seconds, link=None, early_read=False):
    """The default controller, against the same loop and link with fixed inputs, by turns."""
    runs = [quick_lags(1 / rate, seconds, kind) for kind in ("svm-mpc", "manual")]
    for scenario in runs:
        scenario.timing.early_read = early_read
    place = f"{rate} Hz, {link or 'in process'}" + ", early_read" * early_read
    try:
        ours, fixed = zip(*([recorded(x, link) for x in runs] for _ in range(ROUNDS)), strict=True)
    except tools.ScenarioError as refusal:
        return [Figure(f"% of deadlines missed at {place}", np.nan, str(refusal), at_most=0.1)]
    shares, empty = [share for share, _ in ours], np.mean([share for share, _ in fixed])
    detail = f"{min(shares):.2g} to {max(shares):.2g}%; {empty:.2g}% with fixed inputs"
    most = max(2 * empty, 0.1)
    median, tail = np.percentile(np.concatenate([work for _, work in ours]), [50, 99.9])
    work = f"{tail:.0f} µs against {median:.1f} µs"
    return [
        Figure(f"% of deadlines missed at {place}", np.mean(shares), detail, at_most=most),
        Figure("there, a sample's work: p99.9 over its median", tail / median, work, at_most=4),
    ]


class Idle(Device):
    """A device and a controller that take no time."""

    lookahead, status, model_size = 10, "control", 0
    prediction = np.array([0.5])

    def __init__(self):
        super().__init__()
        self.reading, self.other = np.array([0.5]), np.array([0.6])

    def open(self):
        return Identity("idle", 1, 1, True)

    def arm(self, safe, watchdog):
        pass

    def read(self, timeout):
        return self.reading

    def write(self, u, timeout):
        self.reading, self.other = self.other, self.reading
        return u

    def stop(self, timeout):
        return True

    def decide(self, y, ref):
        return y

    def observe(self, applied):
        pass


def overhead(ticks=20_000):
    best = np.inf
    for _ in range(5):
        idle, period = Idle(), 1e-3
        inputs, outputs = [rt.Input("u", 0, 1, 0, 0)], [rt.Output("y", 1, -1, 2)]
        with tempfile.NamedTemporaryFile() as file:
            ring = rt.Ring(Path(file.name), rt.Layout(["u"], ["y"]).row.size, ticks)
            loop = rt.Loop(
                idle,
                idle,
                rt.Supervisor(inputs, outputs, period),
                rt.References([[(0, 0.5), (10, 0.7)]], period, idle.lookahead),
                rt.Scheduler(rt.VirtualClock(), period, ticks * period),
                ring.put,
            )
            start = time.perf_counter()
            assert loop.run().reason == "done"
            best = min(best, (time.perf_counter() - start) / ticks)
            ring.close()
    detail = "safety rules, histograms and the recorder's ring included"
    return Figure("loop overhead, µs a tick", best * 1e6, detail, at_most=10)


def loss(link, seconds):
    scenario = staircase(1 / 500, seconds)
    clean = tools.run(scenario, fast=True).summary["mean_abs_error"]["angle"]
    faults = Faults(loss=0.025, corruption=0.025)
    summary = tools.run(scenario, fast=True, link=link, faults=faults).summary
    ratio = summary["mean_abs_error"]["angle"] / clean
    return Figure(
        f"error with 5% of frames lost or damaged, over none: {link}, lock-step, 500 Hz",
        ratio if summary["stop_reason"] == "done" else np.nan,
        f"{summary['samples']} samples; {summary['troubles']}",
        at_most=1.2,
    )


def run(scale=1.0) -> list[Figure]:
    return [
        overhead(),
        *(lateness(3 * scale, spins) for spins in (False, True)),
        *held(10_000, 4 * scale),
        *held(1000, 4 * scale, "zmq"),
        *held(2000, 4 * scale, "zmq"),
        *held(2000, 4 * scale, "zmq", early_read=True),
        *(loss(link, 10 * scale) for link in ("zmq", "serial")),
    ]


if __name__ == "__main__":
    print(*run(*map(float, sys.argv[1:])), sep="\n")
