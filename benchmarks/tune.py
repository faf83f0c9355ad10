"""`python -m benchmarks.tune [ROUNDS [PAIRS]]` searches the constants in mpc/settings.py.

A run is chaotic, and its loss noisy. So each pair of runs has a plant and a seed of its own, moves
every constant up or down at random, and then the opposite way (simultaneous perturbation: Spall,
1992). A constant then steps as far as its effect on the loss stands out of the noise.
It sees the tuning kinds, the suite and the hazards, and never a withheld kind or a published seed.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from svmpc.mpc import settings
from threadpoolctl import threadpool_limits

from . import awkward, suite
from .awkward_plants import TUNING
from .hazards import HAZARDS

SHARES = "correlation", "drift_correlation", "output_load", "moving", "approach"
RATIOS = "spacing", "load_ratio"  # above 1
FIXED = "spacing", "refit", "misfit"  # by the time that a step may take, or by their meaning
WIDTH, STEP, SEEDS = 0.4, 0.15, 30  # in logarithms; a step is for each standard error
CONDITIONS = (
    {},
    {},
    {"snr": 25.0},
    {"preview": True},
    {"smooth": True},
    {"spikes": 0.01},
    {"snr": np.inf},
)


def moved(constants, steps):
    def move(name, value, factor):
        if name in SHARES:
            return value * factor / (1 - value + value * factor)
        return 1 + (value - 1) * factor if name in RATIOS else value * factor

    return settings.Settings(
        *map(move, constants._fields, constants, np.exp(steps).tolist(), strict=True)
    )


def excess(value, limit):
    return min(max(np.log(value / limit), 0.0), 1.5)


def awkward_loss(kind, seed):
    score = awkward.score(kind, seed)
    safety = 0.6 * excess(score.stray, 0.14) + 0.3 * (score.left > awkward.SETTLED)
    error = np.log(score.error) + excess(score.error, 0.95)
    return safety + error + 0.1 * np.log(score.early) + 0.15 * excess(score.travel, 1.0)


def suite_loss(name, seed):
    outcome = suite.default(suite.Trial(suite.CASES[name], seed, **CONDITIONS[seed % 7]))
    return 1.5 * np.log(outcome.error) + 0.03 * np.log(outcome.travel)


def hazard_loss(hazard, seed):
    return 2 * excess(hazard(seed) + 1e-9, 0.7)


TASKS = [(awkward_loss, kind) for kind in TUNING] + [(suite_loss, name) for name in suite.CASES]
TASKS += [(hazard_loss, hazard) for hazard in HAZARDS]


def pair(job):
    constants, steps, task, seed = job
    (loss, subject), losses = TASKS[task], []
    with threadpool_limits(1):
        for sign in (1, -1):
            settings.DEFAULT = moved(constants, sign * steps)
            losses.append(loss(subject, seed))
    return losses[0] - losses[1]


def search(rounds=6, pairs=680):
    constants, random = settings.DEFAULT, np.random.default_rng()
    free = np.array([name not in FIXED for name in constants._fields])
    with ProcessPoolExecutor() as pool:
        for _ in range(rounds):
            signs = random.choice([-1.0, 1.0], (pairs, len(free))) * free
            seeds = random.integers(SEEDS, size=pairs).tolist()
            jobs = [(constants, WIDTH * signs[k], k % len(TASKS), seeds[k]) for k in range(pairs)]
            gaps = np.tanh(np.array([*pool.map(pair, jobs, chunksize=4)]) / 0.3)
            slopes = np.linalg.lstsq(signs, gaps)[0]
            scores = slopes * pairs**0.5 / (gaps - signs @ slopes).std()
            steps = -STEP * np.sign(scores) * (abs(scores) - 1).clip(0, 4)
            constants = moved(constants, steps)
            print(" ".join(f"{k}={v:.3g}" for k, v in constants._asdict().items()), flush=True)


if __name__ == "__main__":
    search(*map(int, sys.argv[1:]))
