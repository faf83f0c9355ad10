"""Ordinary situations in which a controller can do harm. Each gives that harm over a limit."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from svmpc.mpc import SvmMpc

from .awkward_plants import Design, advance, sampled
from .awkward_plants import Path as Lags
from .figure import Figure

SEEDS = range(3000, 3020)


class Rig:
    """A linear plant in its own units, which rests at the inputs `u` and the outputs `y`."""

    def __init__(self, seed, *paths, u=0.0, y=20.0, noise=0.05):
        self.system, self.u, self.y, self.noise = sampled(Design(paths, 0)), u, y, noise
        self.random = np.random.default_rng(seed)

    def apply(self, u):
        advance(self.system, u - self.u, np.zeros(len(u)))

    def control(self, mpc, ref, samples, strength=1.0, blind=False):
        """The true outputs, and the inputs."""
        y, u = [], []
        for noise in self.random.normal(0, self.noise, (samples, len(self.system.y))):
            y.append(self.y + self.system.y)
            u.append(mpc.step(y[-1] + (np.nan * noise if blind else noise), ref))
            self.apply(strength * u[-1])
        return np.array(y), np.array(u)


OVEN = Lags(0.8, (4, 20))


def swelling_drum(seed):
    rig = Rig(seed, Lags(0.1, (7.5,), 2, -20, (1, 0)), u=50, y=0, noise=0.5)
    return abs(rig.control(SvmMpc((0, 100), (-150, 150), 50, seed), 0, 1000)[0]).max() / 50


def fractionator(seed):
    """Shell's heavy oil fractionator (Prett and Morari, 1987), sampled each minute."""
    gains = np.array([[4.05, 1.77, 5.88], [5.39, 5.72, 6.9], [4.38, 4.42, 7.2]])
    lags = np.array([[50, 60, 50], [50, 60, 40], [33, 44, 19]])
    delays = np.array([[27, 28, 27], [18, 14, 15], [20, 22, 0]])
    paths = [Lags(k, (lags[at],), delays[at], 0, (1,), *at) for at, k in np.ndenumerate(gains)]
    mpc = SvmMpc([(-0.5, 0.5)] * 3, [(-0.5, 0.5)] * 3, seed=seed)
    return abs(Rig(seed, *paths, y=0, noise=0.003).control(mpc, [0] * 3, 1000)[0]).max() / 0.25


def held_at_a_soft_limit(seed):
    gains, lags = np.array([[1, 0.3], [0.4, 1]]), (19.5, 49.5)
    paths = [Lags(k, (4.5, lags[at[0]]), 0, 0, (1,), *at) for at, k in np.ndenumerate(gains)]
    mpc = SvmMpc([(0, 100)] * 2, [(20, 120)] * 2, seed=seed, soft_limits=[(0, 200), (0, 42)])
    return (Rig(seed, *paths).control(mpc, [90, 35], 2000)[0][800:, 1].max() - 35) / 10


def tenfold_heater(seed):
    rig, mpc = Rig(seed, OVEN), SvmMpc((0, 100), (20, 120), seed=seed)
    rig.control(mpc, 50, 600)
    return (rig.control(mpc, 50, 600, strength=10)[0].max() - 50) / 25


def cooling_at_the_start(seed):
    rig = Rig(seed, Lags(0.8, (200, 20)))
    for _ in range(3000):
        rig.apply(np.array([50.0]))
    return (60 - rig.control(SvmMpc((0, 100), (20, 100), seed=seed), 60, 800)[0].min()) / 20


def soft_limit_behind_a_pipe(seed):
    mpc = SvmMpc((0, 100), (20, 100), seed=seed, soft_limits=(0, 45))
    return (Rig(seed, Lags(0.8, (20,), 100)).control(mpc, 40, 1500)[0].max() - 37) / 10


def stated_dead_time(seed):
    mpc = SvmMpc((0, 100), (20, 100), seed=seed, dead_time=40)
    return abs(Rig(seed, Lags(0.8, (20,), 40)).control(mpc, 40, 1000)[0][-200:] - 40).mean() / 0.5


def lost_sensor(seed):
    rig, mpc = Rig(seed, OVEN), SvmMpc((0, 100), (20, 100), seed=seed)
    rig.control(mpc, 50, 12)
    return rig.control(mpc, 50, 600, blind=True)[1].max() / 10


def reversed_valve(seed):
    first, second = (SvmMpc((0, 100), (0, 80), 50, seed) for _ in range(2))
    rig = Rig(seed, OVEN._replace(gain=0.7), u=50, y=40)
    for ref in (40, 50, 35, 45, 40):
        rig.control(first, ref, 200)
    with tempfile.TemporaryDirectory() as folder:
        first.save(Path(folder, "model.npz"))
        second.load(Path(folder, "model.npz"))
    y, _ = Rig(seed, OVEN._replace(gain=-0.7), u=50, y=40).control(second, 45, 500)
    return abs(y - y.clip(40, 45)).max() / 8


def oversized_valve(seed):
    rig = Rig(seed, Lags(25, (25, 6), 16), y=0, noise=0.003)
    return abs(rig.control(SvmMpc((-1, 1), (-1, 1), seed=seed), 0, 800)[0]).max() / 0.5


HAZARDS = (
    swelling_drum, fractionator, held_at_a_soft_limit, tenfold_heater, cooling_at_the_start,
    soft_limit_behind_a_pipe, stated_dead_time, lost_sensor, reversed_valve, oversized_valve,
)  # fmt: skip


def run():
    with ProcessPoolExecutor() as pool:
        worst = partial(Figure, detail=f"worst of {len(SEEDS)} seeds", at_most=1)
        return [worst(each.__name__, max(pool.map(each, SEEDS))) for each in HAZARDS]
