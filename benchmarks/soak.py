"""Twenty minutes at 1 kHz over a faulty ZeroMQ link. The device's own log is the evidence."""

import json
import subprocess
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from svmpc import rt
from svmpc.hal import Faults, served
from svmpc.plants import PLANTS, Simulation
from svmpc.tools.scenario import dump
from svmpc.tools.scenario.tables import Zmq

from .figure import Figure
from .processes import SVMPC, resident
from .timing import staircase

PERIOD, MAX_RATE = 1e-3, 50.0
FAULTS = {"loss": 0.01, "corruption": 0.01, "jitter": 1e-4, "nan": 0.01, "spike": 0.002}


@cache
def opened(path):
    return open(path, "w")


def note(path, u, reason):
    print(u.item(), reason, sep=",", file=opened(path), flush=reason != "write")


def soak(folder, seconds, early_read):
    """The run's summary, and the megabytes in use after each tenth of it but the last."""
    faults = Faults(**FAULTS, disconnect_at=seconds / 2, disconnect_for=0.05)
    joint = partial(Simulation, PLANTS["flexible-joint"], PERIOD, noise=0.002)
    log = partial(note, folder / "applied.csv")
    with served(joint, "zmq", lockstep=False, faults=faults, on_apply=log) as server:
        rt.prioritise(server.process.pid)
        scenario = staircase(PERIOD, seconds)
        scenario.device, scenario.inputs[0].max_rate = Zmq(server.address), MAX_RATE
        scenario.outputs[0].trip, scenario.timing.early_read = (-2.0, 3.0), early_read
        (folder / "soak.toml").write_bytes(dump(scenario))
        command = [SVMPC, "run", folder / "soak.toml", "--json", "--out", folder / "run"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            sizes = []
            while len(sizes) < 9 and run.poll() is None:
                time.sleep(seconds / 10)
                sizes.append(resident(run.pid) + resident(server.process.pid))
            return json.loads(run.communicate()[0]), sizes


def run(seconds=1200, early_read=False):
    with tempfile.TemporaryDirectory() as scratch:
        summary, sizes = soak(folder := Path(scratch), seconds, early_read)
        applied = pd.read_csv(folder / "applied.csv", names=["u", "reason"])
        samples = pd.read_csv(folder / "run/samples.csv")
    too_fast = (applied.u.diff().abs() > MAX_RATE * PERIOD + 1e-9) & (applied.reason == "write")
    unsafe = (~applied.u.between(0, 1) | too_fast).sum() + (applied.u.iloc[-1] != 0)
    skipped, dropped = samples.skipped.sum(), summary["recording"]["dropped"]
    counts = f"{len(samples):,} recorded, {skipped:,} skipped, {dropped} dropped"
    lost = round(seconds / PERIOD) - len(samples) - skipped - dropped
    ending = f"{len(applied):,} changes; {summary['message']}; survived {summary['troubles']}"
    error = (samples.angle - samples.angle_setpoint).abs()
    early, *_, late = (np.nanmedian(part) for part in np.array_split(error.to_numpy(), 10))
    memory = f"{sizes[0]:.1f} MB, then {sizes[-1]:.1f} MB: loop, recorder and device"
    missed, delay = (
        100 * summary["missed_deadlines"] * PERIOD / seconds,
        summary["timing_us"]["delay"],
    )
    return [
        Figure("unsafe commands at the device", unsafe, ending, at_most=0),
        Figure("ticks neither recorded nor counted", abs(lost), counts, at_most=0),
        Figure(
            "memory after nine tenths, over one tenth", sizes[-1] / sizes[0], memory, at_most=1.02
        ),
        Figure("median error, last tenth over first", late / early, f"{late:.2g} rad"),
        Figure("% of deadlines missed", missed, f"delay, µs: {delay}", at_most=2.5),
    ]
