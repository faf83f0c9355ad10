"""Spare inputs, zones, relays and the test signal, on random plants."""

import zlib
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from numba import njit
from scipy.stats import gmean
from svmpc.mpc import Handover, Pid, SvmMpc

from .awkward_plants import WITHHELD, Design, Draw, Path, advance, experiment, sampled
from .awkward_rivals import amigo_gains
from .figure import Figure, times

SEEDS = range(5000, 5030)
HOLDS = 10  # of the set point; the first four are for learning


def drawn(name, seed):
    return Draw(zlib.crc32(name.encode()), seed)


def control(mpc, system, refs, noise, seed, bias=0.0):
    """Inputs from 0 to 1. Returns the true outputs and the inputs."""
    random, y, u = np.random.default_rng(seed), [], []
    for ref in refs:
        y.append(system.y[0])
        u.append(mpc.step(y[-1] + noise * random.normal(), ref))
        advance(system, u[-1], 0 * u[-1] + bias)
    return np.array(y), np.array(u)


def opposed(seed):
    """A heater and a cooler: the lesser of them at the end of a hold, and the error there."""
    draw = drawn("opposed", seed)
    t = draw(5, 60)
    gains = draw(0.8, 3), -draw(0.6, 2)
    system, hold = sampled(Design(draw.coupled(t, [gains]), t)), int(max(12 * t, 200))
    refs = draw.random.uniform(-0.4, 0.5, HOLDS).repeat(hold)
    y, u = control(SvmMpc([(0, 1)] * 2, (-1, 1), seed=seed), system, refs, draw(3e-4, 5e-3), seed)
    ends = u.reshape(HOLDS, hold, 2)[4:, -hold // 5 :].mean(axis=1)
    return ends.min(axis=1).max(), abs(
        (y - refs).reshape(HOLDS, hold)[4:, -hold // 5 :].mean(axis=1)
    ).max()


@njit(cache=True)
def thermostat(system, refs, noise, band, offset, dwell):
    y, u, age = np.empty(len(refs)), np.zeros((len(refs), 1)), dwell
    for k in range(len(refs)):
        y[k], u[k] = system.y[0], u[k - 1]
        error = refs[k] + offset - y[k] - noise[k]
        if age >= dwell and (error < -band if u[k, 0] else error > band):
            u[k], age = 1 - u[k], 0
        age += 1
        advance(system, u[k], 0 * u[k])
    return y, u


def relay(seed):
    """An on/off heater with lag. Error and overshoot, over those of the best thermostat."""
    draw = drawn("relay", seed)
    t = draw(30, 200)
    path = Path(draw(1.2, 2.5), (t, t * draw(0.05, 0.3)), t * draw(0.01, 0.1))
    dwell, hold, noise = round(t * draw(0.04, 0.25)) + 1, int(5 * t), draw(5e-4, 4e-3)
    levels = np.tile([0.25, 0.65], HOLDS // 2) + draw.random.uniform(-0.1, 0.1, HOLDS)
    refs, system = levels.repeat(hold), sampled(Design([path], t))
    mpc = SvmMpc((0, 1), (0, 1), seed=seed, levels=[[0, 1]], min_dwell=[dwell])

    def measures(y, u):
        errors = (y - refs).reshape(HOLDS, hold)[4:]
        overshoot = errors[1::2].max(axis=1).mean()  # after the steps up
        return abs(errors).mean(), overshoot, np.count_nonzero(np.diff(u[4 * hold :, 0]))

    error, overshoot, switches = measures(*control(mpc, system.copy(), refs, noise, seed))
    noises = noise * np.random.default_rng(seed).normal(size=len(refs))
    settings = product(np.append(0, np.geomspace(1e-3, 0.2, 25)), np.linspace(-0.06, 0.06, 13))
    rivals = [measures(*thermostat(system.copy(), refs, noises, *x, dwell)) for x in settings]
    best = min(each for each in rivals if each[2] <= switches)
    return error / best[0], overshoot / best[1], best[2] / switches


def readiness(job, size=0.1):
    """Response times for each input until the model is ready, at a steady set point under a PID."""
    case = experiment(*job)
    inputs, system = case.inputs, case.system.copy()
    if inputs != len(system.y):
        return np.nan
    bounds, time = [(-1, 1)] * inputs, case.design.time * inputs
    pid = Pid(bounds, *(amigo_gains(case).T[:3] / inputs), 1)
    mpc = SvmMpc(bounds, bounds, seed=job[1])
    shadow = Handover(mpc, pid, "shadow", test_signal=size, seed=job[1])
    for k in range(min(int(40 * time), len(case.ref))):
        advance(system, shadow.step(system.y + case.noise[k], np.zeros(inputs)), case.load[k])
        if mpc.trusted:
            return k / time
    return np.inf


def step_times():
    """Mean times of a step on one plant with two inputs, with each feature and without."""
    features = {
        "none": {},
        "targets and costs": {"u_target": [None, 0.2], "u_cost": [1, 0]},
        "a zone": {"zones": [(0.1, 0.2)]},
        "levels": {"levels": [[0, 1], None], "min_dwell": [5, 0]},
    }
    means = {}
    for name, options in [*features.items()] * 3:
        draw = drawn("step", 0)
        system, mpc = (
            sampled(Design(draw.coupled(20, [[2, -1]]), 20)),
            SvmMpc([(0, 1)] * 2, (-1, 1), **options),
        )
        refs = draw.random.uniform(-0.4, 0.5, 10).repeat(300)
        noise = draw.random.normal(0, 2e-3, len(refs))
        taken = []
        for ref, error in zip(refs, noise, strict=True):
            taken.extend(times(mpc.step, [(system.y + error, ref)]))
            advance(system, u := mpc.inputs, 0 * u)
        means[name] = min(means.get(name, np.inf), np.mean(taken))
    for name in [*features][1:]:
        yield Figure(f"step with {name} / without", means[name] / means["none"], at_most=1.5)


def quality(seeds=SEEDS, kinds=WITHHELD, mapped=map):
    fights, offsets = np.transpose([*mapped(opposed, seeds)])
    yield Figure(
        "heater and cooler: % of the lesser, worst",
        100 * fights.max(),
        f"{(fights > 0.02).sum()} of {len(seeds)} above",
        at_most=2,
    )
    yield Figure("their offset, % of the range, worst", 50 * offsets.max(), at_most=1)
    errors, overshoots, switches = np.transpose([*mapped(relay, seeds)])
    yield Figure(
        "relay: error / best thermostat's",
        gmean(errors),
        f"worst {errors.max():.2f}; it switches {gmean(switches):.2f} as often",
        at_most=1,
    )
    yield Figure(
        "its overshoot / that thermostat's",
        gmean(overshoots),
        f"worst {overshoots.max():.2f}",
        at_most=0.5,
    )
    waits = np.array([*mapped(readiness, product(kinds, seeds[:10]))])
    waits = waits[~np.isnan(waits)]
    detail = f"median {np.median(waits):.1f}; {np.mean(waits <= 10):.0%} within 10"
    yield Figure(
        "test signal of 5%: % ready within 5 response times an input",
        100 * np.mean(waits <= 5),
        detail,
        100,
    )


def run():
    with ProcessPoolExecutor() as pool:
        figures = [*quality(mapped=pool.map)]
    return [*figures, *step_times()]
