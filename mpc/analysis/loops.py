"""Tunes the loops of `Pid` together, on a linear model. Signals are scaled, and time is in samples.

The gains give the least absolute error over a few steps of the set points and the loads, with the
inputs' bounds. The peak of each loop's sensitivity and the noise on its input are held to limits
(as in Åström and Hägglund, Advanced PID Control, chapter 6).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Complex, compiled
from ..._native.vectors import clip
from .linear import strengths
from .nyquist import gain_margin, phase_margin
from .path import Path
from .process import Linear, Paths, advance, at_rest

PEAK, PEAK_ELSEWHERE = 2.0, 4.0  # of the sensitivity: at the operating point, and at the others
JITTER = 0.1  # the deviation that noise may give an input
STEP, EFFORT, LOAD = 0.4, 0.5, 0.2  # of a set point, of the inputs that hold it, and of a load
LEVELS = 1.0, -0.7, 0.4, 0.4, -0.3  # of the set points; the load comes with the fourth
SETTLING, WORK = 10, 30_000  # each is held for so many dead times, or up to so many modes × samples
LEAST_INTEGRAL = 0.1  # ki over kp is at least this share of the rule's, so that no offset lingers
FREQUENCIES = 240


class Margins(NamedTuple):
    """Of one loop, with the others closed. Each is infinite where nothing limits it."""

    gain: float  # a factor
    phase: float  # degrees


class Loops:
    """models: the plant at its operating point, and then at others. room: (2, inputs) about it."""

    def __init__(self, models: Sequence[Paths], room: Array, noise: Array) -> None:
        self._paths, self._room, self._noise, size = models[0], room, noise, len(room[0])
        every = [path for row in self._paths for path in row]
        longest = max(path.duration for path in every)
        # The contour passes just outside the unit circle, so an integrator counts as stable.
        angles = np.append(0.0, np.geomspace(1e-5 / longest, math.pi, FREQUENCIES))
        logs = 1e-4 / longest + 1j * angles
        self._difference = -np.expm1(-logs)[:, None]
        grids = [[[path.frequency_response(logs) for path in row] for row in x] for x in models]
        self._plants = np.transpose(grids, (0, 3, 1, 2))
        self._turns = [sum(any(path.unstable for path in row) for row in x) for x in models]
        delay = max(path.effective_delay + 4 for path in every)
        modes = sum(len(x.poles) for x in every)
        self._hold = int(max(min(longest, WORK / modes), SETTLING * delay))
        self._plant = at_rest(self._paths, *np.zeros((3, size)))
        self._events, self._work = self._programme(), np.zeros((4, size))

    def tuned(self) -> Array | None:
        """(3, loops): kp, ki and kd. None if no PID holds the plant."""
        from scipy.optimize import minimize

        rule = np.transpose([_rule(row[i]) for i, row in enumerate(self._paths)])

        def unpacked(logs: Array) -> Array:
            kp, ki, kd = logs.reshape(3, -1).clip(-10, 10)
            return rule * np.exp([kp, np.maximum(ki, kp + math.log(LEAST_INTEGRAL)), kd])

        def cost(logs: Array) -> float:
            return self._cost(unpacked(logs))

        scales = np.log([3.0, 1.0, 0.4, 0.1, 0.02])
        shapes = np.array([[0, 0, 0], [0, 0, -2], [0, -1.5, 0], [0, -1.5, -2]])
        best = min((scale + shape for scale in scales for shape in shapes), key=cost)
        size = rule.shape[1]
        for each, count in (1, 60), (size, 50 + 70 * size):  # all loops alike, and then apart
            best = best.reshape(3, -1).repeat(each // (len(best) // 3), axis=1).ravel()
            simplex = best + 0.5 * np.eye(len(best) + 1, len(best))
            options = {"initial_simplex": simplex, "maxfev": count, "xatol": 0.02, "fatol": 1e-3}
            best = minimize(cost, best, method="Nelder-Mead", options=options).x
        gains = unpacked(best)
        gains[2, abs(gains[2]) < 0.02 * abs(gains[0])] = 0.0
        return gains if self._sensitivities(gains)[1] else None

    def margins(self, gains: Array) -> list[Margins]:
        loops = (1 / self._sensitivities(gains)[0][0] - 1).T
        return [Margins(gain_margin(loop), phase_margin(loop)) for loop in loops]

    def _sensitivities(self, gains: Array) -> tuple[Complex, bool]:
        """(models, frequencies, loops), and whether all are stable, by Nyquist's criterion."""
        kp, ki, kd = gains
        controller = kp + ki / self._difference + kd * self._difference
        returns = np.eye(len(kp)) + self._plants * controller[:, None]
        determinants, sensitivities = np.linalg.det(returns), np.linalg.inv(returns)
        turns = np.angle(determinants[:, 1:] / determinants[:, :-1]).sum(axis=1) / math.pi
        return sensitivities.diagonal(0, 2, 3), bool((abs(turns - self._turns) < 0.5).all())

    def _cost(self, gains: Array) -> float:
        sensitivities, stable = self._sensitivities(gains)
        if not stable:
            return 1e3
        here, *elsewhere = abs(sensitivities).max(axis=(1, 2))
        jitter = (self._noise * np.hypot(gains.sum(axis=0), gains[2])).max() / JITTER
        excess = max(here / PEAK, max(elsewhere, default=0) / PEAK_ELSEWHERE, jitter, 1.0)
        error = _error(self._plant, gains, self._room, self._events, self._hold, self._work)
        return math.log(error + 1e-12) + 5 * math.log(excess)

    def _programme(self) -> Array:
        """(steps, 2, loops): the set points and the loads, which the inputs can all answer."""
        ramps = [any(path.integrates for path in row) for row in self._paths]
        gains = strengths(self._paths) * np.where(ramps, self._hold / 3, 1)[:, None]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(LEVELS), len(ramps)))
        events = np.zeros((len(LEVELS), 2, len(ramps)))
        for event, level, ref in zip(events, LEVELS, signs * signs[:, :1], strict=True):
            held = np.linalg.pinv(gains) @ ref * np.sign(level)
            room = abs(np.where(held > 0, *self._room[::-1])) + 1e-3
            event[0] = level * ref * min(STEP, EFFORT / (abs(held) / room).max())
        load = np.minimum(LOAD / (abs(gains).max(axis=0) + 1e-9), LOAD)
        events[-2:, 1] = np.where(self._room.sum(axis=0) > 0, -load, load)
        return events


def _rule(path: Path) -> tuple[float, float, float]:
    """A start for the search, after Skogestad's rule."""
    traits = path.traits()
    lag, delay = (traits.response_time or 0) + 0.1, path.effective_delay + 1
    if traits.rate:
        slope, delay, lag = traits.rate, delay + lag / 2, math.inf
    else:
        slope, delay = path.gain / lag * (-1 if traits.unstable else 1), delay + 0.1 * lag
    kp = 0.5 / (slope * delay)
    return kp, kp / min(lag, 8 * delay), kp * min(lag, delay) / 3


@compiled
def _error(
    plant: Linear, gains: Array, room: Array, events: Array, hold: int, work: Array
) -> float:
    """Of `Pid`, from rest. The inputs stay within `room`."""
    y, last, integral, u, total = work[0], work[1], work[2], work[3], 0.0
    work[:], plant.past[:] = 0.0, 0.0
    for mode in plant.modes:
        mode.x = 0.0
    for t in range(len(events) * hold):
        refs, loads = events[t // hold, 0], events[t // hold, 1]
        for i in range(len(y)):
            error = refs[i] - y[i]
            push = gains[1, i] * error
            wanted = gains[0, i] * error + integral[i] + push - gains[2, i] * (y[i] - last[i])
            given = clip(wanted, room[0, i], room[1, i])
            integral[i] += push if push * (wanted - given) <= 0 else 0.0
            u[i], last[i], total = given + loads[i], y[i], total + abs(error)
        advance(plant, u, y)
    return total
