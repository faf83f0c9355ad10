"""How the default controller's error grows in bad conditions, and how it fares on random plants."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.stats import gmean

from .figure import Figure
from .random_plants import random_case
from .suite import CASES, LEARNING_STEPS, SEEDS, Trial, default, programme

CONDITIONS = {
    "1% spikes": ({"spikes": 0.01}, 1.15),
    "5% missing": ({"missing": 0.05}, 1.15),
    "sampled 8 times faster": ({"faster": 8}, 1.3),
    "after a hold of 100,000": ({"hold": 100_000}, 1.05),
    "8-bit sensor": ({"levels": 256}, None),
    "25 dB": ({"snr": 25.0}, None),
    "no noise": ({"snr": np.inf}, None),
}
RANDOM_SEEDS = range(100_000, 101_000)
CODA, SETTLED = 400, 0.01  # samples of a last hold; the error, over the span, of its last 100


def on_suite(name):
    case = CASES[name]
    plain = [default(Trial(case, seed)) for seed in SEEDS]
    growth = []
    for how, _ in CONDITIONS.values():
        seeds = SEEDS[:3] if "hold" in how else SEEDS  # a hold takes long
        errors = [default(Trial(case, seed, **how)).error for seed in seeds]
        growth.append(sum(errors) / sum(each.error for each in plain[: len(seeds)]))
    margin = 0.2 * (case.high - case.low)
    low, high, beyond = case.low + margin, case.high - margin, 0.0
    for seed in SEEDS:
        trial, outputs = Trial(case._replace(changes=()), seed, load=0.0), case.plant.outputs
        y = default(trial, soft_limits=[(low, high)] * len(outputs)).y
        y = y[programme(trial)[1][LEARNING_STEPS - 1] :]
        beyond = max(beyond, abs(y - y.clip(low, high)).max() / (outputs[0].high - outputs[0].low))
    return *growth, max(each.probing for each in plain) / len(case.plant.inputs), 100 * beyond


def on_random(seed):
    case = random_case(seed)
    outcome = default(Trial(case, seed, coda=CODA))
    return abs(outcome.y - outcome.ref)[-100:].mean() / (case.high - case.low), outcome.probing


def run():
    with ProcessPoolExecutor() as pool:
        *growths, probing, beyond = np.transpose(list(pool.map(on_suite, CASES)))
        errors, probes = np.transpose(list(pool.map(on_random, RANDOM_SEEDS, chunksize=20)))

    def worst(values):
        return f"worst: {list(CASES)[values.argmax()]} {values.max():.2f}"

    unsettled = [RANDOM_SEEDS[i] for i in np.flatnonzero(errors > SETTLED)]
    return [
        *(
            Figure(f"error, {name}", gmean(growth), worst(growth), at_most=limit)
            for (name, (_, limit)), growth in zip(CONDITIONS.items(), growths, strict=True)
        ),
        Figure("samples of probing for each input", probing.max(), worst(probing)),
        Figure(
            "soft limits exceeded, % of range",
            beyond.max(),
            f"median {np.median(beyond):.2f}, {worst(beyond)}",
            at_most=2,
        ),
        Figure("random plants that do not settle", len(unsettled), str(unsettled), at_most=0),
        Figure(
            "random plants probed over 100 samples",
            (probes > 100).sum(),
            f"median {np.median(probes):.0f}",
        ),
    ]
