"""`separate` beside HiGHS, which is asked only whether the same system is feasible."""

import time

import numpy as np
from scipy.optimize import linprog
from svmpc.svm import separate
from threadpoolctl import threadpool_limits

from .figure import Figure, times

BETA, BOUNDS = 30, (0, 1000)
PATIENCE = 25  # seconds for HiGHS
FEASIBLE, INFEASIBLE = 0, 2  # linprog's statuses


def compare(name, rows, columns, noise):
    random = np.random.default_rng(0)
    table = random.uniform(0, 10, (rows, columns))
    score = table @ random.random(columns) + noise * random.normal(size=rows)
    above = score > np.median(score)
    problem = table[above], table[~above], BETA, BOUNDS
    separable, ours = separate(*problem).separable, times(separate, [problem] * 2).min()
    side, options = np.where(above, -1.0, 1.0), {"time_limit": PATIENCE}
    system, start = (table * side[:, None], BETA * side), time.perf_counter()
    status = linprog(np.zeros(columns), *system, bounds=BOUNDS, options=options).status
    theirs, decided = time.perf_counter() - start, status in (FEASIBLE, INFEASIBLE)
    assert not decided or separable == (status == FEASIBLE), "the verdicts differ"
    detail = f"separate {ours:.3g} s, HiGHS {theirs:.3g} s{'' if decided else ' and no verdict'}"
    return Figure(f"{name} {rows:,} × {columns}: HiGHS / separate", theirs / ours, detail, 5)


def run(rows=100_000, columns=50):
    with threadpool_limits(1):
        return [compare("separable", rows, columns, 0), compare("inseparable", rows, columns, 1)]
