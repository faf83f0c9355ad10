"""Each optimiser inside the controller: its tracking error and its time, beside Box's.

The first run compiles each of them, which takes a minute or two more.
"""

import time

import numpy as np
from scipy.stats import gmean
from svmpc.mpc import SvmMpc
from svmpc.optim import LINE_SEARCHES, OPTIMISERS

from . import suite
from .figure import Figure

CASES = "joint", "column top", "pH", "quadruple tank"
CHOICES = [(name, LINE_SEARCHES[0]) for name in OPTIMISERS]
CHOICES += [("gauss-newton", search) for search in LINE_SEARCHES[1:]]


def measure(case, optimiser, line_search):
    """The tracking error, and the median seconds of a decision."""
    taken = []

    class Timed(SvmMpc):
        def decide(self, *readings):
            start = time.perf_counter()
            command = super().decide(*readings)
            taken.append(time.perf_counter() - start)
            return command

    choice = {"optimiser": optimiser, "line_search": line_search}
    trial = suite.Trial(suite.CASES[case], seed=0)
    return suite.run(trial, lambda plant: Timed(**suite.given(plant), **choice)).error, np.median(
        taken
    )


def run(cases=CASES, choices=tuple(CHOICES)):
    results = np.array([gmean([measure(case, *each) for case in cases]) for each in choices])
    return [
        Figure(
            f"{name}{'' if name == 'box' else ', ' + search}: error / Box's",
            error / results[0, 0],
            f"{1e6 * seconds:.3g} µs a decision, {seconds / results[0, 1]:.2g} times Box's",
        )
        for (name, search), (error, seconds) in zip(choices, results, strict=True)
    ]
