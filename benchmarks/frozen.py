"""A learned model is stored, and then run with `learn=False` on a plant that has changed."""

import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from .awkward_plants import advance, experiment, sampled
from .figure import Figure
from .lives import controller
from .lives_world import KINDS, SETTLED

SEEDS = range(300_000, 300_260)
CHANGES = {  # the factors of the dead times and of the gain
    "no change": (1.0, 1.0),
    "30% more dead time": (1.3, 1.0),
    "30% less dead time": (0.7, 1.0),
    "twice the gain": (1.0, 2.0),
    "half the gain": (1.0, 0.5),
}
HOLDS, LONGER = 3, 2  # after the change, and how many times as long as those of learning
SMALLER = 0.4  # the set points are scaled by this, so that half the gain still reaches them


def driven(mpc, system, case, ref, measured):
    """The true outputs, with the case's noise and no unmeasured load."""
    y, no_load = np.empty_like(ref), np.zeros(case.load.shape[1])
    for k, d in enumerate(measured):
        y[k] = system.y
        u = mpc.step(system.y + case.noise[k], ref[k], d if len(d) else None)
        advance(system, np.append(u, d), no_load)
    return y


def changed(case, delay, gain):
    system = sampled(case.design)
    system.wiring[:, 2] = np.round(delay * system.wiring[:, 2])
    system.b[system.wiring[:, 1] < case.inputs] *= gain
    return system


def late_errors(seed):
    """For each change, the largest mean error in the last quarter of a hold."""
    case, errors = experiment(KINDS[seed % len(KINDS)], seed), []
    mpc, hold = controller(case, seed), LONGER * case.hold
    driven(mpc, case.system.copy(), case, case.ref[: case.judged], case.measured[: case.judged])
    ref = SMALLER * case.ref[:: case.hold][:HOLDS].repeat(hold, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        mpc.save(stored := Path(folder, "model.npz"))
        for factors in CHANGES.values():
            frozen = controller(case, seed, learn=False)
            frozen.load(stored)
            y = driven(frozen, changed(case, *factors), case, ref, 0 * case.measured[: len(ref)])
            late = abs(y - ref).reshape(HOLDS, hold, -1)[:, -hold // 4 :]
            errors.append(late.mean(axis=1).max())
    return errors


def run(seeds=SEEDS):
    with ProcessPoolExecutor() as pool:
        settled = np.array(list(pool.map(late_errors, seeds, chunksize=5))) < SETTLED
    kinds = np.array([KINDS[seed % len(KINDS)].__name__ for seed in seeds])
    for name, flags in zip(CHANGES, settled.T, strict=True):
        detail = ", ".join(f"{kind} {n}" for kind, n in Counter(kinds[~flags]).most_common())
        yield Figure(f"% of frozen models that settle with {name}", 100 * flags.mean(), detail)
    yield Figure("% that settle, over the four changes", 100 * settled[:, 1:].mean(), at_least=99)
