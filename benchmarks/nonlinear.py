"""The default controller on the kinds of nonlinear plant that were withheld from its tuning."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from .awkward import stray
from .figure import Figure
from .lives import controller, hunts
from .nonlinear_plants import WITHHELD
from .nonlinear_rivals import exact, pid, searched_pid, searched_schedule
from .nonlinear_world import error, experiment, simulate

SEEDS = range(3000, 3015)


class Score(NamedTuple):
    """The first four are mean errors, once the plant is learned."""

    error: float
    pid: float
    schedule: float
    exact: float
    hunted: bool
    stray: float  # the farthest outside the last and the present set point, in ranges


def control(case, seed, **tuning):
    """The true outputs and the commands."""
    mpc, measures = controller(case, seed, **tuning), case.measured.shape[1] > 0

    def step(k, _, y):
        return mpc.step(y, case.ref[k], case.measured[k] if measures else None)

    return simulate(case, step)


def has_hunted(case, y):
    """In any stretch with a steady set point and load, once the plant is learned."""
    moves = np.diff(np.hstack([case.ref, case.load, case.measured]), axis=0).any(axis=1)
    edges = np.append(np.flatnonzero(moves) + 1, len(y))
    stretches = (y[start:end] for start, end in pairwise(edges[edges >= case.learned]))
    return any(hunts(output).any() for each in stretches for output in each.T)


@cache
def rivals(kind, seed):
    case = experiment(kind, seed)
    single = searched_pid(case)
    runs = pid(case, single), pid(case, searched_schedule(case, single)), exact(case)
    return [error(case, y) for y, _ in runs]


def score(job):
    case = experiment(*job)
    y, _ = control(case, job[1])
    return Score(error(case, y), *rivals(*job), has_hunted(case, y), stray(case, y))


def run(kinds=WITHHELD, seeds=SEEDS):
    with ProcessPoolExecutor() as pool:
        scores = list(pool.map(score, product(kinds, seeds), chunksize=len(seeds)))
    every = Score(*np.reshape(scores, (len(kinds), len(seeds), -1)).transpose(2, 0, 1))

    def by_kind(values):
        return ", ".join(f"{k.__name__} {x:.2g}" for k, x in zip(kinds, values, strict=True))

    def ratio(name, values, at_most=None):
        detail = by_kind(gmean(values, axis=1))
        return Figure(name, gmean(values, axis=None), detail, at_most=at_most)

    def share(name, flags, at_most):
        name = f"% of {flags.size} runs that {name}"
        return Figure(name, 100 * flags.mean(), by_kind(flags.sum(axis=1)), at_most=at_most)

    return [
        ratio("error / the searched PID's", every.error / every.pid, 0.6),
        Figure("the same, worst kind", gmean(every.error / every.pid, axis=1).max(), at_most=1),
        ratio("error / the searched schedule's", every.error / every.schedule, 0.75),
        ratio("MPC with the true model / the searched PID", every.exact / every.pid),
        share("hunt once learned", every.hunted, 2),
        share("stray by half the range", every.stray > 0.5, 1),
    ]
