"""Box beside SciPy's L-BFGS-B and trust-constr, each timed until it reaches the same value."""

import time
import tracemalloc
import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.stats import gmean
from svmpc.optim import box
from threadpoolctl import threadpool_limits

from .box_problems import PROBLEMS, chain
from .figure import Figure

ACCURACY, SMALL = 1e-8, 1e-3  # of the optimum's size, or of SMALL
REPEATS, PATIENCE = 3, 30  # trust-constr is stopped after so many times Box's time, or a second
NO_LIMITS = {
    box: {},
    "L-BFGS-B": {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 10**4, "maxfun": 10**5},
    "trust-constr": {"gtol": 0, "xtol": 0, "barrier_tol": 0, "maxiter": 10**6},
}


def solve(problem, method, callback=None):
    given = {"jac": problem.jac, "bounds": problem.bounds, "options": NO_LIMITS[method]}
    if method != "L-BFGS-B" and problem.hessp:
        given["hessp"] = problem.hessp
    return minimize(problem.fun, problem.x0, method=method, callback=callback, **given)


def time_to(goal, problem, method, patience=np.inf):
    """Seconds until an iterate within the bounds is as good as `goal`, and whether one was."""
    reached, start = [], time.perf_counter()

    def watch(intermediate_result):
        x, value = intermediate_result.x, intermediate_result.fun
        if value <= goal and method == "trust-constr":  # which may step outside
            value = problem.fun(x.clip(problem.bounds.lb, problem.bounds.ub))
        if value <= goal:
            reached.append(True)
        if reached or time.perf_counter() - start > patience:
            raise StopIteration

    solve(problem, method, watch)
    return time.perf_counter() - start, bool(reached)


def compare(problem):
    """Whether Box is as good as L-BFGS-B, and the three solvers' (seconds, reached)."""
    ours, theirs = solve(problem, box), solve(problem, "L-BFGS-B")
    slack = ACCURACY * max(abs(theirs.fun), SMALL)
    goal = max(ours.fun, theirs.fun) + slack
    rounds = [[time_to(goal, problem, m) for m in (box, "L-BFGS-B")] for _ in range(REPEATS)]
    timed = [min(each) for each in zip(*rounds, strict=True)]
    timed.append(time_to(goal, problem, "trust-constr", max(1.0, PATIENCE * timed[0][0])))
    return ours.success and ours.fun <= theirs.fun + slack, timed


def peak_bytes(problem):
    tracemalloc.start()
    solve(problem, box)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / len(problem.x0)


def run(names=tuple(PROBLEMS)):
    rows, ratios, small, matched = [], [], [], 0
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in names:
            as_good, timed = compare(problem := PROBLEMS[name]())
            matched += as_good
            ratio = [seconds / timed[0][0] for seconds, _ in timed[1:]]
            ratios += [ratio] if problem.kind != "general" else []
            small += ratio[:1] if len(problem.x0) <= 10 and problem.kind == "general" else []
            texts = [f"{'' if reached else '>'}{1e3 * seconds:.3g}" for seconds, reached in timed]
            detail = "Box {}, L-BFGS-B {}, trust-constr {} ms".format(*texts)
            detail += "" if as_good else "; Box's optimum is WORSE"
            rows.append(Figure(f"{name}: L-BFGS-B / Box", ratio[0], detail))
    few, many = peak_bytes(chain(10_000)), peak_bytes(chain(100_000))
    first, second = gmean(ratios)
    over = f"geometric mean of {len(ratios)} quadratic and separation problems"
    return [
        *rows,
        Figure("optima as good as L-BFGS-B's", matched, f"of {len(names)}", at_least=20),
        Figure("L-BFGS-B / Box", first, over, at_least=2),
        Figure("small problems: L-BFGS-B / Box", gmean(small), "geometric mean", at_least=1),
        Figure(
            "small problems: L-BFGS-B / Box, least", min(small), f"of {len(small)}", at_least=0.7
        ),
        Figure("trust-constr / Box, at least", second, over, at_least=10),
        Figure("memory per variable, 100,000 / 10,000", many / few, f"{many:.0f} B", at_most=1.2),
    ]
