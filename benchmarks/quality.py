"""The default controller beside its rivals, on every plant of the suite. Nothing here is timed."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.stats import gmean

from .figure import Figure
from .rivals import exact, pid, searched_gains, simc_gains
from .suite import CASES, SEEDS, Trial, classic, default


def measure(name):
    """The mean error and travel of each controller."""
    case = CASES[name]
    searched, simc = searched_gains(case, SEEDS[:2]), simc_gains(case)
    smooth = searched_gains(case, SEEDS[:1], smooth=True)
    controllers = {
        "svmpc": (default, {}),
        "PID": (lambda trial: pid(trial, searched), {}),
        "SIMC": (lambda trial: pid(trial, simc), {}),
        "exact": (exact, {}),
        "classic": (classic, {}),
        "preview": (default, {"preview": True}),
        "exact preview": (exact, {"preview": True}),
        "smooth": (default, {"smooth": True}),
        "smooth PID": (lambda trial: pid(trial, smooth), {"smooth": True}),
    }
    return {
        label: np.mean([control(Trial(case, seed, **how))[:2] for seed in SEEDS], axis=0)
        for label, (control, how) in controllers.items()
    }


def run():
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(measure, CASES))

    def ratios(top, bottom, column=0):
        return np.array([each[top][column] / each[bottom][column] for each in results])

    def summary(name, bottom, at_most, top="svmpc", best="exact", column=0):
        detail = f"exact model: {gmean(ratios(best, bottom, column)):.2f}" if best else ""
        return Figure(name, gmean(ratios(top, bottom, column)), detail, at_most=at_most)

    others = {label: ratios(label, "PID") for label in ("exact", "SIMC", "classic", "preview")}
    others |= {"travel": ratios("svmpc", "PID", 1), "smooth": ratios("smooth", "smooth PID")}
    figures = [
        Figure(
            f"{name} / PID", ratio, ", ".join(f"{k} {v[i]:.2f}" for k, v in others.items()), None, 1
        )
        for i, (name, ratio) in enumerate(zip(CASES, ratios("svmpc", "PID"), strict=True))
    ]
    return [
        *figures,
        summary("error / exact-model MPC's", "exact", 1.05, best=None),
        summary("error / searched PID's", "PID", 0.85),
        summary("travel / searched PID's", "PID", 0.6, column=1),
        summary("error with preview / searched PID's", "PID", 0.3, "preview", "exact preview"),
        summary("error / SIMC PID's", "SIMC", 0.5),
        summary("error / classic's", "classic", None),
        summary("error on ramps and sines / searched PID's", "smooth PID", None, "smooth", None),
    ]
