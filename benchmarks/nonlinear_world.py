"""Drives a nonlinear plant across its range. Time is in samples, and signals span [−1, 1]."""

import math
import zlib
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

from .awkward_plants import Draw

LEARNING, HOLDS = 10, 26  # set points in which the plant is learned, and in all
STEPS = 0.08, 0.3  # between set points, over their range
REACHED = 0.85  # of each input's half range: set points need no more
RANGE = 1.3  # an output's range, over that of its set points
LOAD = 0.08  # the size of a step that is added to the first input, and not measured
RAMP = 0.5  # response times, in which a measured disturbance moves
RESTING = 30  # response times, in which a plant comes to rest


class System(NamedTuple):
    """A plant behind its actuators' lag and dead time, and its state."""

    x: np.ndarray
    positions: np.ndarray  # of the actuators
    sent: np.ndarray  # (dead time + 1, inputs) the latest commands, oldest first
    parameters: tuple
    scales: np.ndarray  # (2, channels) each input's, disturbance's and output's middle, half range
    lag: float  # of the actuators
    step: float  # of the integration, in the plant's own time
    steps: int  # in a sample

    @property
    def y(self):
        return outputs(self)

    def copy(self):
        return self._replace(
            x=self.x.copy(), positions=self.positions.copy(), sent=self.sent.copy()
        )


@njit(cache=True)
def outputs(system):
    count = len(system.positions)
    return (system.x[:count] - system.scales[0, -count:]) / system.scales[1, -count:]


@cache
def stepper(equations):
    """`advance(system, u, d)`, by the midpoint rule."""
    rates_of = njit(equations)

    @njit
    def advance(system, u, d):
        x, positions, sent, parameters, scales, lag, step, steps = system
        for k in range(len(sent)):
            for i in range(len(u)):
                sent[k, i] = sent[k + 1, i] if k + 1 < len(sent) else min(max(u[i], -1.0), 1.0)
        drivers, rates, half_way = np.empty(len(u) + len(d)), np.empty(len(x)), np.empty(len(x))
        for j in range(len(drivers)):
            if j < len(u):
                positions[j] += (sent[0, j] - positions[j]) / (1 + lag)
            value = positions[j] if j < len(u) else d[j - len(u)]
            drivers[j] = scales[0, j] + scales[1, j] * value
        inputs, disturbances = drivers[: len(u)], drivers[len(u) :]
        for _ in range(steps):
            rates_of(x, inputs, disturbances, parameters, rates)
            for n in range(len(x)):
                half_way[n] = x[n] + step / 2 * rates[n]
            rates_of(half_way, inputs, disturbances, parameters, rates)
            for n in range(len(x)):
                x[n] += step * rates[n]

    return advance


class Experiment(NamedTuple):
    """A plant and all that happens to it. Arrays have a row for each sample."""

    equations: object
    system: System  # at rest, with its inputs at 0
    time: float  # roughly, until it has made most of a response
    hold: int  # of each set point
    ref: np.ndarray
    noise: np.ndarray
    load: np.ndarray  # of each input
    measured: np.ndarray  # with no columns if there is no measured disturbance

    @property
    def inputs(self):
        return self.load.shape[1]

    @property
    def learned(self):
        return LEARNING * self.hold


def rested(equations, system, u, d, time):
    """A copy of the system that has come to rest."""
    system, advance = system.copy(), stepper(equations)
    u, d = np.array(u, float), np.array(d, float)
    for _ in range(int(RESTING * time)):
        advance(system, u, d)
    return system


def experiment(kind, seed):
    draw = Draw(zlib.crc32(kind.__name__.encode()), seed)
    plant, time, random = kind(draw), draw(8, 40), draw.random
    inputs, disturbances, hold = len(plant.inputs), len(plant.measured), int(max(7 * time, 100))
    system = _sampled(plant, time, draw)

    def steady(u, d):
        return outputs(rested(plant.equations, system, u, d, time))

    levels = _set_points(steady, inputs, disturbances, random)
    system = rested(plant.equations, system, np.zeros(inputs), np.zeros(disturbances), time)
    low, high = (each([*levels, outputs(system)], axis=0) for each in (np.min, np.max))
    system.scales[:, -inputs:] = middle, half = (low + high) / 2, RANGE * (high - low) / 2
    ref = ((levels - middle) / half).repeat(hold, axis=0)
    noise = 10 ** (-random.uniform(45, 70) / 20) * random.normal(size=ref.shape)
    load = np.zeros_like(ref)
    for holds in random.choice(range(LEARNING, HOLDS), 3, replace=False):
        load[int((holds + 0.5) * hold) :, 0] += draw.sign() * LOAD / 2
    measured = _disturbances(disturbances, hold, time, random)
    return Experiment(plant.equations, system, time, hold, ref, noise, load, measured)


def _sampled(plant, time, draw):
    """Its outputs are not yet scaled."""
    inputs, period = len(plant.inputs), plant.time / time
    bounds = np.array([*plant.inputs, *plant.measured, *[(-1, 1)] * inputs], float)
    scales = np.array([bounds.mean(axis=1), np.ptp(bounds, axis=1) / 2])
    sent = np.zeros((1 + round(time * draw(0.05, 0.3)), inputs))
    state = np.array(plant.state, float), np.zeros(inputs), sent
    steps, lag = math.ceil(period / plant.step), time * draw(0.02, 0.15)
    return System(*state, tuple(map(float, plant.parameters)), scales, lag, period / steps, steps)


def _set_points(steady, inputs, disturbances, random):
    """Each can be held under any measured disturbance. steady: the outputs at rest, given both."""
    walks = np.column_stack([_walk(random) for _ in range(inputs)])
    if inputs > 1:
        return np.array([steady(u, []) for u in REACHED * (2 * walks - 1)])
    corners = product([-1, 1], repeat=disturbances)
    ends = np.sort([[steady([u], d)[0] for u in (-REACHED, REACHED)] for d in corners])
    low, high = ends[:, 0].max(), ends[:, 1].min()
    return low + (high - low) * walks


def _walk(random):
    """To and fro between 0 and 1, from about the middle.

    With larger steps, every controller would spend its time at the bounds, and all would be alike.
    """
    places, heading = [0.5], random.choice([-1, 1])
    for step in random.uniform(*STEPS, HOLDS):
        heading *= 1 if 0 < places[-1] < 1 else -1
        places.append(min(max(places[-1] + heading * step, 0), 1))
    return np.array(places[1:])


def _disturbances(count, hold, time, random):
    """Each ramps to a new value in the middle of every hold."""
    values = np.vstack([np.zeros(count), random.uniform(-1, 1, (HOLDS, count))])
    starts = (np.arange(HOLDS) + 0.5) * hold
    times = np.column_stack([starts, starts + RAMP * time]).ravel()
    corners, samples = values.repeat(2, axis=0)[1:-1], np.arange(HOLDS * hold)
    columns = [np.interp(samples, times, each) for each in corners.T]
    return np.reshape(columns, (count, len(samples))).T.copy()


def simulate(case, step):
    """The true outputs and the commands. step: (sample, system, readings) → the commands."""
    system, advance = case.system.copy(), stepper(case.equations)
    y, u = np.empty_like(case.ref), np.empty_like(case.load)
    for k in range(len(y)):
        y[k] = outputs(system)
        u[k] = step(k, system, y[k] + case.noise[k])
        advance(system, u[k] + case.load[k], case.measured[k])
    return y, u


def error(case, y):
    """Once the plant is learned."""
    return abs(y - case.ref)[case.learned :].mean()
