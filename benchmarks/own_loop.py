"""How long `step` holds up a user's own real-time loop, which states its period.

Set SVMPC_BASELINE_PYTHON to the Python of an environment that has commit c40626a, to compare.
"""

import os
import subprocess
import sys
import time

import numpy as np
from svmpc import rt
from svmpc.mpc import SvmMpc

from .figure import Figure

SECONDS, ROUNDS, SPIN = 5, 8, 1e-4


def held_up(period, loops):
    """Microseconds from each tick to the end of its step. The loop sleeps, and then spins."""
    bounds, random = [(0, 1)] * loops, np.random.default_rng(0)
    mpc, x, y = SvmMpc(bounds, bounds, period=period), np.zeros(loops), np.zeros(loops)
    with rt.real_time():  # or other programs' turns on the core would be counted
        taken, due = [], time.perf_counter()
        for k in range(round(SECONDS / period)):
            if k % 200 == 0:
                ref = random.uniform(0.2, 0.8, loops)
            reading = y + random.normal(0, 0.002, loops)
            due = max(due + period, time.perf_counter())
            time.sleep(max(due - time.perf_counter() - SPIN, 0))
            while time.perf_counter() < due:
                pass
            u = mpc.step(reading, ref)
            taken.append(time.perf_counter() - due)
            x += (u - x) / 3
            y += (x - y) / 12
    return 1e6 * np.array(taken)


def measured(python, period, loops):
    command = [python, "-m", "benchmarks.own_loop", str(period), str(loops)]
    return np.array(subprocess.check_output(command).split(), float)


def run():
    pythons = [sys.executable, *filter(None, [os.environ.get("SVMPC_BASELINE_PYTHON")])]
    for period, loops in (5e-4, 1), (1e-3, 1), (1e-2, 1), (2e-3, 4):
        rounds = [[measured(each, period, loops) for each in pythons] for _ in range(ROUNDS)]
        pooled = np.concatenate(rounds, axis=1)
        figures = [(each.mean(), *np.percentile(each, [99, 99.9, 100])) for each in pooled]
        ours, *theirs = figures
        words = (
            "mean {:.0f}, p99 {:.0f}, p99.9 {:.0f}, most {:.0f} µs".format(*x) for x in figures
        )
        name, detail = f"{loops}×{loops} at {1 / period:g} Hz: p99.9", " against ".join(words)
        if theirs:
            yield Figure(f"{name}, over c40626a's", ours[2] / theirs[0][2], detail, at_most=1)
        else:
            yield Figure(f"{name}, µs", ours[2], detail)


if __name__ == "__main__":
    print(*held_up(float(sys.argv[1]), int(sys.argv[2])))
