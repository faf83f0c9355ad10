"""Reading to command in the demo, in real time, against an earlier release.

Set SVMPC_BASELINE to the `svmpc` command of commit 0abb2b2, installed in its own environment.
"""

import json
import os
import tempfile

import numpy as np

from .figure import Figure
from .processes import SVMPC, cost


def medians(svmpc, seconds):
    """Microseconds in each phase, from the run's own summary."""
    with tempfile.TemporaryDirectory() as folder:
        demo = "run", "flexible-joint", "--duration", str(seconds), "--json", "--out", folder
        timing = json.loads(cost(svmpc, *demo)[2])["timing_us"]
    return [timing[phase]["p50"] for phase in ("delay", "read", "solve", "write")]


def run(seconds=10, rounds=2):
    commands = [SVMPC, *filter(None, [os.environ.get("SVMPC_BASELINE")])]
    taken = np.mean([[medians(x, seconds) for x in commands] for _ in range(rounds)], axis=0)
    words = ["{:.0f} µs (read {:.0f}, solve {:.0f}, write {:.0f})".format(*x) for x in taken]
    if len(commands) == 1:
        return [Figure("median delay, µs", taken[0, 0], f"{words[0]}; no SVMPC_BASELINE")]
    ratio = taken[0, 0] / taken[1, 0]
    return [Figure("median delay, over 0abb2b2's", ratio, " against ".join(words), at_most=0.25)]
