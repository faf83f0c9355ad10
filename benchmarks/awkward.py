"""The default controller on the kinds of awkward plant that were withheld from its tuning."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from svmpc.mpc import settings
from svmpc.mpc.control.planner import planned_inputs

from .awkward_plants import WITHHELD, advance, experiment, plain
from .awkward_rivals import amigo_gains, pid, searched_gains
from .figure import Figure
from .lives import controller

SEEDS = range(3000, 3050)
EARLY = 500  # samples
SETTLED = 0.01  # of the range: the mean error in the last hold, beyond the noise's deviation
NEARLY, PATIENCE = 0.9, 15  # of the way to the first set point; response times that it may take
BAND_CHECKS = 20  # in each run


class Score(NamedTuple):
    stray: float  # the farthest outside the last and the present set point, in ranges
    left: float  # the error at the end, beyond the noise, in ranges
    error: float  # after learning, over the searched PID's
    early: float  # over the AMIGO PID's
    travel: float  # after learning, likewise
    held: float  # the share of the bands that held the outcome


def measures(case, y, u):
    errors = abs(y - case.ref[: len(y)])
    travel = abs(np.diff(u[case.learned : case.judged], axis=0)).sum()
    return np.array([errors[case.learned : case.judged].mean(), errors[:EARLY].mean(), travel])


@cache
def rivals(kind, seed):
    case = experiment(kind, seed)
    searched, rule = (
        measures(case, *pid(case, gains(case))) for gains in (searched_gains, amigo_gains)
    )
    return np.array([searched[0], *rule[1:]])


def band_holds(case, system, mpc, k):
    """Whether a copy of the plant, given the rest of the plan, ends within each output's band."""
    (ahead, path), twin = mpc.path, system.copy()
    for n in range(int(ahead[-1])):
        u = planned_inputs(mpc.policy.state.planner, mpc.policy.law, n)
        advance(twin, np.r_[u, case.measured[k]], case.load[min(k + n, len(case.load) - 1)])
    return abs(twin.y + case.noise[k - 1] - path[-1]) <= mpc.band[-1]


def control(case, seed, bands=False, **tuning):
    """The true outputs, the inputs, and the verdicts on the bands."""
    system, measured = case.system.copy(), case.measured.shape[1] > 0
    mpc = controller(case, seed, **tuning)
    y, u, held = np.empty_like(case.ref), np.empty_like(case.load), []
    u[:, case.inputs :] = case.measured
    checked = set(np.random.default_rng(seed).choice(case.judged, BAND_CHECKS if bands else 0))
    for k, ref in enumerate(case.ref):
        y[k] = system.y
        d = case.measured[k] if measured else None
        u[k, : case.inputs] = mpc.step(system.y + case.noise[k], ref, d)
        if k in checked and mpc.path:
            held.extend(band_holds(case, system, mpc, k))
        advance(system, u[k], case.load[k])
    return y, u[:, : case.inputs], held


def stray(case, y):
    last = np.vstack([np.tile(y[0], (case.hold, 1)), case.ref[: -case.hold]])
    return abs(y - y.clip(np.minimum(last, case.ref), np.maximum(last, case.ref))).max() / 2


def score(kind, seed, peers=None, **options):
    case = experiment(kind, seed)
    y, u, held = control(case, seed, **options)
    left = (abs(y - case.ref)[-case.hold :].mean(axis=0) - case.noise.std(axis=0)).max() / 2
    ratios = measures(case, y, u) / (rivals(kind, seed) if peers is None else peers)
    return Score(stray(case, y), left, *ratios, np.mean(held) if held else np.nan)


def _cost_of_margins(job):
    """The error of the searched PID if it keeps the controller's margins, over that if not."""
    case = experiment(*job)
    return (
        measures(case, *pid(case, searched_gains(case, settings.DEFAULT.peak)))[0] / rivals(*job)[0]
    )


def _with_all_figures(job):
    return *score(*job, bands=True), _cost_of_margins(job)


def start(seed):
    """The time to the first set point of a plain plant, over the sum of its lags and dead time."""
    case = experiment(plain, seed)
    (path,), system, mpc = case.design.paths, case.system.copy(), controller(case, seed)
    time, ref = sum(path.lags) + path.delay, case.ref[0]
    for k, noise in enumerate(case.noise[: int(PATIENCE * time) + EARLY]):
        if system.y[0] / ref[0] > NEARLY:
            return k / time
        advance(system, mpc.step(system.y + noise, ref), np.zeros(1))
    return np.inf


def run(kinds=WITHHELD, seeds=SEEDS):
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(_with_all_figures, product(kinds, seeds), chunksize=5))
        starts = list(pool.map(start, seeds))
    *scores, margins = np.reshape(rows, (len(kinds), len(seeds), -1)).transpose(2, 0, 1)
    every = Score(*scores)

    def share(name, flags, at_most):
        counts = zip(kinds, flags.sum(axis=1), strict=True)
        detail = ", ".join(f"{kind.__name__} {count}" for kind, count in counts if count)
        return Figure(
            f"% of {flags.size} runs that {name}", 100 * flags.mean(), detail, None, at_most
        )

    def ratio(name, values, at_most):
        detail = ", ".join(
            f"{k.__name__} {gmean(v):.2f}" for k, v in zip(kinds, values, strict=True)
        )
        return Figure(name, gmean(values, axis=None), detail, at_most=at_most)

    def worst(name, values, at_most):
        return Figure(
            name, values.max(), f"{100 * (values > at_most).mean():.0f}% above", None, at_most
        )

    return [
        share("stray over 0.5", every.stray > 0.5, 0.5),
        share("stray over 0.25", every.stray > 0.25, 5),
        share("never settle", every.left > SETTLED, 0.5),
        Figure("% of 95% bands that hold", 100 * np.nanmean(every.held), "", 90, 99),
        ratio("error after learning / searched PID's", every.error, 0.85),
        worst("the same, worst run", every.error, 1),
        ratio("the same, if that PID keeps the same margins", every.error / margins, 0.8),
        Figure("response times to a first set point", np.median(starts), "median", at_most=5),
        ratio(f"error over {EARLY} samples / AMIGO PID's", every.early, 2.4),
        ratio("travel / AMIGO PID's", every.travel, 1),
        worst("the same, worst run", every.travel, 2),
    ]
