"""Random process plants of many awkward kinds. Time is in samples, and every signal spans [−1, 1].

The controller's constants are chosen on the `TUNING` kinds. Figures come from the `WITHHELD` ones.
"""

import zlib
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import signal

GRID = np.linspace(-4, 4, 1601)  # where the curves of valves and sensors are tabulated
ORDER, MEMORY = 8, 1024  # states of a path; samples of dead time


class Path(NamedTuple):
    """gain (1 + lead s) exp(−delay s) / Π (1 + lag s), times 1 / `extra`."""

    gain: float
    lags: tuple
    delay: float = 0.0
    lead: float = 0.0
    extra: tuple = (1.0,)  # a polynomial in s
    output: int = 0
    input: int = 0  # a measured load comes after the inputs


@dataclass
class Design:
    paths: list
    time: float  # roughly, until the plant has made most of its response
    valve: np.ndarray = field(default_factory=GRID.copy)
    sensor: np.ndarray = field(default_factory=GRID.copy)
    measured: bool = False  # the last input is a load, which is measured
    away: float = 0.0  # where the outputs were held, before the run's inputs let them go
    drift: float = 0.0  # the deviation of a load that wanders, at the output


class Draw:
    def __init__(self, *seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, low, high):
        """Evenly in the logarithm."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def sign(self):
        return float(self.random.choice([-1, 1]))

    def gain(self):
        return self.sign() * self(0.8, 4)

    def lags(self, t, gain=None, delay=(0.02, 0.6), **more):
        gain = self.gain() if gain is None else gain
        return Path(gain, (t, t * self(0.03, 0.6)), t * self(*delay), **more)

    def coupled(self, t, gains):
        return [
            self.lags(t * self(0.5, 1.5), gain, (0.02, 1.2), output=o, input=i)
            for (o, i), gain in np.ndenumerate(gains)
        ]

    def matrix(self, size, coupling):
        gains = np.eye(size) + (1 - np.eye(size)) * self.random.uniform(*coupling, (size, size))
        return gains * [self.gain() for _ in range(size)]


def plain(draw, t):
    return Design([draw.lags(t)], 1.5 * t)


def inverse_response(draw, t):
    return Design([draw.lags(t, lead=-t * draw(0.2, 1.2))], 2.2 * t)


def long_dead_time(draw, t):
    path = Path(draw.gain(), (t * draw(0.1, 0.6),), 1.5 * t)
    return Design([path], 2 * t)


def two_time_scales(draw, t):
    gain, share, slow = draw.gain(), draw(0.2, 0.7), 20 * t**0.6
    quick = Path(gain * share, (slow / draw(20, 100),), draw(0.3, 3))
    return Design([quick, Path(gain * (1 - share), (slow,), draw(0.3, 3))], 0.7 * slow)


def oversized_valve(draw, t):
    return Design([draw.lags(t, draw.sign() * draw(6, 25))], 1.5 * t)


def steep_valve(draw, t):
    rate = np.log(draw(8, 50)) / 2  # equal percentage
    return Design([draw.lags(t, draw.sign() * draw(1.5, 4))], 1.5 * t, np.expm1(rate * GRID) / rate)


def away_from_rest(draw, t):
    return Design([draw.lags(t)], 1.5 * t, away=draw.sign() * draw(0.15, 0.4))


def coupled(draw, t):
    return Design(draw.coupled(t, draw.matrix(2, (-0.7, 0.7))), 2.5 * t)


def integrating(draw, t):
    path = Path(draw.gain() / (2 * t), (t * draw(0.1, 0.6),), t * draw(0.02, 0.4), extra=(1, 0))
    return Design([path], 1.5 * t)


def ringing(draw, t):
    w, damping = 3 / (t + 2), draw(0.08, 0.5)
    path = Path(draw.gain(), (0.1 * t,), t * draw(0.01, 0.2), extra=(w**-2, 2 * damping / w, 1))
    return Design([path], 1.5 * t + 3)


def measured_load(draw, t):
    return Design([draw.lags(t), draw.lags(t, 0.4, (0.3, 1), input=1)], 1.5 * t, measured=True)


def spare_input(draw, t):
    return Design(draw.coupled(t, [[draw.gain(), draw.gain()]]), 2 * t)


def many_lags(draw, t):
    count = int(draw(3, 9))
    return Design([Path(draw.gain(), (1.5 * t / count,) * count, t * draw(0.02, 0.5))], 2 * t)


def overshooting(draw, t):
    lags = t, t * draw(0.3, 0.7), 0.1 * t
    return Design([Path(draw.gain(), lags, t * draw(0.05, 0.6), t * draw(1.3, 3))], 1.5 * t)


def recycle(draw, t):
    """The response comes in instalments."""
    path, share, loop = draw.lags(0.5 * t), draw(0.25, 0.55), t * draw(0.5, 1.5)
    parts = [(path.gain * (1 - share) * share**k, path.delay + k * loop) for k in range(4)]
    return Design([path._replace(gain=gain, delay=delay) for gain, delay in parts], 2.5 * t)


def curved_sensor(draw, t):
    steep = draw(1, 2.5)
    curve = 0.3 * GRID + 0.7 * np.tanh(steep * GRID) / np.tanh(steep)
    return Design([draw.lags(t)], 1.5 * t, sensor=curve)


def quick_opening_valve(draw, t):
    bend = draw(0.05, 0.5)
    root = np.sign(GRID + 1 + bend) * np.sqrt(abs(GRID + 1 + bend)) - np.sqrt(1 + bend)
    path = draw.lags(t, draw.sign() * draw(1, 4), (0.2, 1.5))
    return Design([path], 2 * t, 2 * np.sqrt(1 + bend) * root)


def ill_conditioned(draw, t):
    return Design(draw.coupled(t, 2 * draw.matrix(2, (0.75, 0.92))), 4 * t)


def three_loops(draw, t):
    return Design(draw.coupled(t, draw.matrix(3, (-0.45, 0.45))), 3 * t)


def spare_output(draw, t):
    return Design(draw.coupled(t, [[draw.gain()], [draw.gain()]]), 2 * t)


def wandering_load(draw, t):
    return Design([draw.lags(t)], 1.5 * t, drift=draw(0.02, 0.1))


def swelling_level(draw, t):
    lag, delay = t * draw(0.2, 0.6), t * draw(0.02, 0.3)
    path = Path(draw.gain() / (4 * t), (lag, 0.2 * lag), delay, -t * draw(0.2, 1), (1, 0))
    return Design([path], 2.5 * t)


def slow_side_effect(draw, t):
    """Two loops, one quick and one slow, and each input reaches the other's output."""
    gains, times = draw.matrix(2, (-0.6, 0.6)), (2 * t / draw(10, 50) + 0.5, 2 * t)
    paths = [draw.lags(times[i], gain, output=o, input=i) for (o, i), gain in np.ndenumerate(gains)]
    return Design(paths, 3 * t)


def oversized_restart(draw, t):
    path = draw.lags(t, draw.sign() * draw(4, 15), lead=-t * draw(0.05, 0.4))
    return Design([path], 2 * t, away=draw.sign() * draw(0.1, 0.3))


TUNING = (
    plain, inverse_response, long_dead_time, two_time_scales, oversized_valve, steep_valve,
    away_from_rest, coupled, integrating, ringing, measured_load, spare_input,
)  # fmt: skip
WITHHELD = (
    many_lags, overshooting, recycle, curved_sensor, quick_opening_valve, ill_conditioned,
    three_loops, spare_output, wandering_load, swelling_level, slow_side_effect, oversized_restart,
)  # fmt: skip


class System(NamedTuple):
    """A design, sampled, and its state."""

    a: np.ndarray  # (paths, ORDER, ORDER)
    b: np.ndarray  # (paths, ORDER)
    c: np.ndarray
    wiring: np.ndarray  # (paths, 3) output, input, dead time
    valve: np.ndarray
    sensor: np.ndarray
    x: np.ndarray  # (paths, ORDER)
    past: np.ndarray  # (MEMORY, inputs) a ring
    clock: np.ndarray  # (1,)
    y: np.ndarray

    def copy(self):
        return System(*(each.copy() for each in self))


def sampled(design):
    paths = design.paths
    a, (b, c, x) = np.zeros((len(paths), ORDER, ORDER)), np.zeros((3, len(paths), ORDER))
    for k, path in enumerate(paths):
        unit = max(path.lags)  # of time, which keeps the polynomials well scaled
        extra = np.array(path.extra) / unit ** np.arange(len(path.extra))[::-1]
        poles = reduce(np.polymul, [(lag / unit, 1) for lag in path.lags], extra)
        zeros = np.trim_zeros(path.gain * np.array([path.lead / unit, 1]), "f")
        ad, bd, cd, *_ = signal.cont2discrete(signal.tf2ss(zeros, poles), 1 / unit)
        a[k, : len(ad), : len(ad)], b[k, : len(ad)], c[k, : len(ad)] = ad, bd[:, 0], cd[0]
    wiring = np.array([(path.output, path.input, round(path.delay)) for path in paths])
    outputs, inputs, _ = wiring.max(axis=0) + 1
    state = x, np.zeros((MEMORY, inputs)), np.zeros(1, int), np.zeros(outputs)
    return System(a, b, c, wiring, design.valve, design.sensor, *state)


@njit(cache=True)
def _curve(table, x):
    place = (x - GRID[0]) / (GRID[1] - GRID[0])
    k = int(min(max(place, 0), len(table) - 2))
    return table[k] + (place - k) * (table[k + 1] - table[k])


@njit(cache=True, fastmath=True)
def advance(system, u, load):
    """One sample of a `System`. The load enters behind the valves."""
    a, b, c, wiring, valve, sensor, x, past, clock, y = system
    for i in range(len(u)):
        past[clock[0] % MEMORY, i] = _curve(valve, u[i]) + load[i]
    y[:], new = 0.0, np.empty(ORDER)
    for k in range(len(wiring)):
        drive = past[(clock[0] - wiring[k, 2]) % MEMORY, wiring[k, 1]]
        for j in range(ORDER):
            new[j] = b[k, j] * drive
            for n in range(ORDER):
                new[j] += a[k, j, n] * x[k, n]
        for j in range(ORDER):
            x[k, j] = new[j]
            y[wiring[k, 0]] += c[k, j] * new[j]
    for o in range(len(y)):
        y[o] = _curve(sensor, y[o])
    clock[0] += 1


class Experiment(NamedTuple):
    """A plant and all that happens to it, one row a sample."""

    design: Design
    system: System  # at the start
    ref: np.ndarray
    noise: np.ndarray
    load: np.ndarray  # of each input
    measured: np.ndarray  # with no columns if there is no measured load
    learned: int  # the sample at which the learning steps end
    judged: int  # and the other steps; a long hold follows
    hold: int

    @property
    def inputs(self):
        return self.load.shape[1] - self.measured.shape[1]


LEARNING_STEPS, STEPS, LAST_HOLDS = 4, 10, 4
SWING = 0.5  # the farthest set point
LOAD = 0.2  # what a load would do to an output, if nothing answered it


def steady_gains(design):
    """(outputs, inputs and measured loads). An integrator's is what it gains in twice its time."""
    gains = np.zeros(np.max([(path.output, path.input) for path in design.paths], axis=0) + 1)
    for path in design.paths:
        gains[path.output, path.input] += path.gain * (1 if path.extra[-1] else 2 * design.time)
    return gains


def wander(design, random, samples):
    """What the load that wanders would do to an output."""
    keep = np.exp(-1 / (3 * design.time))
    shocks = random.normal(size=samples)
    return design.drift * signal.lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks)


def experiment(kind, seed):
    draw = Draw(zlib.crc32(kind.__name__.encode()), seed)
    design, random = kind(draw, draw(2, 80)), draw.random
    system, hold = sampled(design), int(max(5 * design.time, 80))
    drivers, outputs = system.past.shape[1], len(system.y)
    inputs = drivers - design.measured
    gains = steady_gains(design)[:, :inputs]

    # Each set point is one that the inputs can hold, with room to spare.
    room = 0.65 * min(-np.interp(-1, GRID, design.valve), np.interp(1, GRID, design.valve), 1)
    held = random.uniform(-SWING, SWING, (STEPS, outputs)) @ np.linalg.pinv(gains).T
    held /= np.maximum(abs(held).max(axis=1) / room, abs(held @ gains.T).max(axis=1) / SWING).clip(
        1
    )[:, None]
    levels = np.interp(held @ gains.T, GRID, design.sensor)
    ref = levels.repeat([hold] * (STEPS - 1) + [(1 + LAST_HOLDS) * hold], axis=0)

    load, strength = np.zeros((len(ref), drivers)), abs(gains[:, 0]).max()
    load[int(7.5 * hold) :, 0] = draw.sign() * min(LOAD / strength, 0.3 * room)
    load[: STEPS * hold, 0] += wander(design, random, STEPS * hold) / strength
    steps = random.uniform(-0.7, 0.7, (2 * STEPS, int(design.measured)))
    measured = steps[np.minimum((np.arange(len(ref)) / (0.7 * hold)).astype(int), 13)] - steps[0]
    decibels = np.inf if random.random() < 0.15 else random.uniform(25, 60)
    noise = levels.std(axis=0) * 10 ** (-decibels / 20) * random.normal(size=ref.shape)

    before = np.full(drivers, design.away / gains[0, 0])
    for _ in range(2 * hold if design.away else 0):
        advance(system, 0 * before, before)
    ends = LEARNING_STEPS * hold, STEPS * hold, hold
    return Experiment(design, system, ref, noise, load, measured / 1.4, *ends)
