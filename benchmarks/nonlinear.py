"""The default controller on the kinds of nonlinear plant that were withheld from its tuning.

`python -m benchmarks.nonlinear` draws the manual's picture of three of them.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure as Picture
from scipy.stats import gmean
from svmpc.mpc import settings
from svmpc.mpc.control.planner import planned_inputs

from .awkward import stray
from .figure import Figure
from .lives import controller, hunts
from .nonlinear_plants import WITHHELD, arm, heated_pipe, ph
from .nonlinear_rivals import exact, pid, searched_pid, searched_schedule
from .nonlinear_world import error, experiment, outputs, simulate, stepper

SEEDS = range(4000, 4015)
NEW = 0.1  # by which a set point lies beyond the others, if it is on new ground


class Score(NamedTuple):
    """The first five are mean errors, once the plant is learned."""

    error: float
    linear: float
    pid: float
    schedule: float
    exact: float
    hunted: bool
    stray: float  # the farthest outside the last and the present set point, in ranges
    bands: int  # that were checked on new ground
    held: int  # of those


def new_ground(case):
    """The samples just after a set point has gone well beyond all those before it."""
    refs = case.ref[:: case.hold]
    for k in range(2, len(refs)):
        if abs(refs[k] - refs[k].clip(refs[:k].min(axis=0), refs[:k].max(axis=0))).max() > NEW:
            yield k * case.hold + 2


def band_holds(case, system, mpc, k):
    """Whether a copy of the plant, given the rest of the plan, ends within each output's band."""
    (ahead, path), twin, advance = mpc.path, system.copy(), stepper(case.equations)
    for n in range(int(ahead[-1])):
        u = planned_inputs(mpc.policy.state.planner, mpc.policy.law, n)
        advance(twin, u + case.load[k], case.measured[k])
    return abs(outputs(twin) + case.noise[k - 1] - path[-1]) <= mpc.band[-1]


def control(case, seed, **tuning):
    """The true outputs, the commands, and the verdicts on the bands on new ground."""
    mpc, measures = controller(case, seed, **tuning), case.measured.shape[1] > 0
    checked, held = set(new_ground(case)), []

    def step(k, system, y):
        u = mpc.step(y, case.ref[k], case.measured[k] if measures else None)
        if k in checked and mpc.path:
            held.extend(band_holds(case, system, mpc, k))
        return u

    return *simulate(case, step), held


def without_the_svm(case, seed):
    """The error of a linear model."""
    default = settings.DEFAULT
    settings.DEFAULT = default._replace(curvature=0.0, variation=0.0)
    try:
        return error(case, control(case, seed)[0])
    finally:
        settings.DEFAULT = default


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
    y, _, held = control(case, job[1])
    errors = error(case, y), without_the_svm(case, job[1]), *rivals(*job)
    return Score(*errors, has_hunted(case, y), stray(case, y), len(held), sum(held))


def picture(kind, seed=SEEDS[0], holds=(14, 22)):
    """Some set points after it is learned, beside the searched PID."""
    case, figure = experiment(kind, seed), Picture((10, 3.6), layout="constrained")
    runs = {"PID": pid(case, searched_pid(case)), "svmpc": control(case, seed)[:2]}
    shown = np.arange(*np.multiply(holds, case.hold))
    outputs, inputs = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    outputs.plot(shown, case.ref[shown], "k--", linewidth=0.7, label="set point")
    for (name, (y, u)), colour in zip(runs.items(), ("C1", "C0"), strict=True):
        label = f"{name}, mean error {error(case, y):.4f}"
        outputs.plot(shown, y[shown], color=colour, linewidth=1, label=label)
        inputs.plot(shown, u[shown], color=colour, linewidth=0.7)
    if case.measured.size:
        inputs.plot(shown, case.measured[shown], color="0.4", linewidth=1, label="disturbance")
        inputs.legend(loc="lower left")
    outputs.set(ylabel="output")
    outputs.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    inputs.set(ylabel="input", xlabel="samples")
    figure.savefig(Path("docs/images", f"{kind.__name__}.png"), dpi=90)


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

    linear, held = every.linear / every.error, 100 * every.held.sum() / every.bands.sum()
    detail = by_kind(gmean(linear, axis=1))
    return [
        ratio("error / the searched PID's", every.error / every.pid, 0.6),
        Figure("the same, worst kind", gmean(every.error / every.pid, axis=1).max(), at_most=1),
        ratio("error / the searched schedule's", every.error / every.schedule, 0.75),
        ratio("MPC with the true model / the searched PID", every.exact / every.pid),
        Figure("error without the SVM / with it", gmean(linear, axis=None), detail, at_least=1.3),
        Figure(
            "% of 95% bands that hold on new ground", held, f"of {every.bands.sum():.0f}", 90, 99
        ),
        share("hunt once learned", every.hunted, 2),
        share("stray by half the range", every.stray > 0.5, 1),
    ]


if __name__ == "__main__":
    for each in ph, heated_pipe, arm:
        picture(each)
