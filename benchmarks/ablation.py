"""The default controller with each mechanism off in turn, on the plants that it was tuned on."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from scipy.stats import gmean
from svmpc.mpc import settings

from . import awkward, lives, suite
from .awkward_plants import TUNING, experiment
from .figure import Figure
from .hazards import HAZARDS

SEEDS, DEFAULT = range(2000, 2003), settings.DEFAULT
LIVES = 30  # for each seed
OFF = {
    "nothing": {},
    "the SVM": {"curvature": 0.0, "variation": 0.0},
    "dynamics that vary": {"variation": 0.0},
    "the prior on the noise": {"noise_rows": 0.0},
    "caution": {"caution": 0.0},
    "hunting_caution": {"hunting_caution": 0.0},
    "the floors on a move's cost": {"gain_error": 0.0, "quiet": 0.0, "gentle": 0.0},
    "the bank of loads": {"slowest_load": 1e-12, "load_ratio": 1.1},
    "the test of the gain": {"significance": 1e12},
    "starting over": {"persistence": 1e12},
    "the bound on the sensitivity": {"peak": 1e12},
    "an actuator's speed": {"slowing": 1e12, "explaining": 1e12},
    "the allowance for a worse sensor": {"noisiness": 0.0},
    "ignoring a stale reading": {"staleness": 0.0},
    "setting a fault's rows aside": {"mending": 0.0},
    "confirming a change": {"confirming": 0.0},
    "mistiming": {"mistiming": 0.0},
    "backing off": {"backoff": 0.0},
    "precaution": {"precaution": 0.0},
    "wariness": {"wariness": 0.0},
    "probation": {"probation": 1e12},
    "keeping a good model": {"proving": 1e12},
    "robust weights": {"outlier": 1e6},
    "the screen for spikes": {"spike": 1e6},
    "the Huber cost": {"large_error": 1e3},
    "the limit on detours": {"detour": 1e3},
    "earned reach": {"reach": 1e6},
    "urgency": {"urgency": 0.0},
}


def on_awkward(kind, seed):
    case = experiment(kind, seed)
    y, u, _ = awkward.control(case, seed)
    error, _, travel = awkward.measures(case, y, u)
    return error, travel, awkward.stray(case, y)


def measure(job):
    name, seed = job
    settings.DEFAULT = DEFAULT._replace(**OFF[name])
    trials = (suite.Trial(case, seed, spikes=0.01) for case in suite.CASES.values())
    return (
        [suite.default(trial).error for trial in trials],
        [on_awkward(kind, seed) for kind in TUNING],
        [hazard(seed) for hazard in HAZARDS],
        [lives.score(seed * LIVES + k).harm for k in range(LIVES)],
    )


def run():
    with ProcessPoolExecutor() as pool:
        results = zip(*pool.map(measure, product(OFF, SEEDS)), strict=True)
    errors, scores, harms, troubled = (
        np.reshape(x, (len(OFF), len(SEEDS), *np.shape(x[0]))) for x in results
    )
    figures = []
    for k, name in enumerate(OFF):
        error, travel = gmean((scores[k] / scores[0])[..., :2], axis=(0, 1))
        plants = gmean(errors[k] / errors[0])
        detail = (
            f"worst: {list(suite.CASES)[plants.argmax()]} {plants.max():.2f}; awkward plants: error"
            f" {error:.2f}, travel {travel:.2f}, largest stray {scores[k, ..., 2].max():.2f};"
            f" hazards failed: {(harms[k] > 1).sum()} of {harms[k].size};"
            f" lives harmed: {(troubled[k] > 1).sum()} of {troubled[k].size}"
        )
        figures.append(Figure(f"suite's error without {name}", gmean(plants), detail))
    return figures
