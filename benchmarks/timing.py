"""Wake-up lateness beside cyclictest's, held rates, the loop's overhead, and control under loss.

The real-time figures need SCHED_FIFO. `python -m benchmarks.timing 0.05` takes 5% as long.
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


def staircase(period, duration):
    """The joint's built-in staircase, repeated to fill the run."""
    scenario = tools.load("flexible-joint", period=period, duration=duration)
    levels = [level for _, level in scenario.outputs[0].steps]
    steps = range(int(duration / 4) + 1)
    scenario.outputs[0].setpoint = [(4.0 * i, levels[i % len(levels)]) for i in steps]
    return scenario


def quick_lags(period, duration):
    """A plant that responds in about 15 samples. On a much slower one, `classic` learns nothing."""
    scenario = tools.load("flexible-joint", period=period, duration=duration, controller="classic")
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


def lateness(seconds):
    """In alternating rounds, so that both meet the same disturbances."""
    ours, theirs = [], []
    for _ in range(5):
        check = tools.check_latency(rate=1000, duration=seconds / 5, find_rate=False)
        ours.append(check.timer.percentile(99) * 1e6)
        theirs.append(cyclictest_p99(seconds / 5) if shutil.which("cyclictest") else np.nan)
    ours, theirs = np.median(ours), np.median(theirs)
    detail = f"{ours:.1f} µs against {theirs:.0f} µs; {check.summary['granted']}"
    return Figure("p99 lateness at 1 kHz, over cyclictest's", ours / theirs, detail, at_most=0.5)


def held(name, scenario, **options):
    with tempfile.TemporaryDirectory() as folder:
        summary = tools.run(scenario, out=folder, **options).summary
    delay, done = summary["timing_us"]["delay"], summary["stop_reason"] == "done"
    share = (
        100 * summary["missed_deadlines"] * scenario.period / scenario.duration if done else np.nan
    )
    detail = (
        f"{summary['message']}; delay p50 {delay['p50']:.0f} µs, p99 {delay['p99']:.0f} µs; "
        f"{summary['recording']['dropped']} samples unrecorded; {summary['statuses']}; "
        f"model size {summary['model_size']}; troubles {summary['troubles']}"
    )
    return Figure(f"% of deadlines missed: {name}", share, detail, at_most=0.1)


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
    fixed = quick_lags(1e-4, 60 * scale)  # what the machine misses with no controller at all
    fixed.controller.kind = "manual"
    return [
        overhead(),
        lateness(30 * scale),
        held("default controller, 1 kHz, ZeroMQ", staircase(1e-3, 60 * scale), link="zmq"),
        held("classic, 10 kHz, in process", quick_lags(1e-4, 60 * scale)),
        held("fixed inputs, 10 kHz, in process", fixed),
        *(loss(link, 600 * scale) for link in ("zmq", "serial")),
    ]


if __name__ == "__main__":
    print(*run(*map(float, sys.argv[1:])), sep="\n")
