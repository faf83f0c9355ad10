"""The thesis's six experiments: the error in the last fifth of each step, over the steps' span."""

import numpy as np

from .figure import Figure
from .suite import CASES, SEEDS, Trial, classic, default


def run():
    figures = []
    for name in ("joint", "column top", "column bottom"):
        for label, snr in (("clean", np.inf), ("40 dB", 40.0)):
            trials = [Trial(CASES[name], seed, snr=snr, load=0.0) for seed in SEEDS]
            thesis = {"hold": round(1 / CASES[name].plant.period)}
            if name != "joint" and label != "clean":
                thesis["epsilon"] = 0.008
            ours = 100 * np.mean([default(trial).settled for trial in trials])
            theirs = 100 * np.array([classic(trial, **thesis).settled for trial in trials])
            detail = f"classic: mean {theirs.mean():.2f}, median {np.median(theirs):.2f}"
            figures.append(Figure(f"{name}, {label}, %", ours, detail, at_most=1))
    return figures
