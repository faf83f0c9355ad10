"""Probes with doublets, on top of the plan, for as long as the model needs them.

A doublet ends where it began, even on a plant that integrates. Only a new fit lets doublets grow,
and only by what that fit has seen. Until an input is answered, they grow in proportion to the time
waited with good readings, so that a late answer finds them still small. After that, they are as
large as the model's band allows.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..settings import Settings
from .design import CERTAIN, Design

LISTEN = 8  # samples, before the first doublet
HOPELESS = 4.0  # the size at which a probe with no answer is given up; its input spans 2
RESTLESS = 4  # times more slowly it grows while the outputs swing, which a load may cause too
LEAP = 5  # the most by which an unanswered doublet may exceed those that have been examined
PATIENCE = 10  # answered doublets, after which twice the variance is enough
DUTY = 0.3  # the first probe of an input with two levels, whose span is 2
LONGEST_HOLD, SPREAD = 0.3, 5.0  # of a test signal, over its age and over its shortest
SPAN = 3  # response times, for which a response must be known


class Movement(NamedTuple):
    """How far the outputs have gone, with no answer to explain it."""

    drift: float  # smoothly, as by themselves
    swing: float  # about that, as if from the probe


def movement(y: Array, noise: Array) -> Movement:
    recent = y[len(y) // 2 :]
    powers = np.vander(np.linspace(-1, 1, len(recent)), 3)
    trend = powers @ np.linalg.solve(powers.T @ powers, powers.T @ recent)
    swing = np.maximum(abs(recent - trend).max(axis=0) - 3 * noise, 0.0)
    return Movement(max((abs(trend.mean(axis=0) - y[0]) - 3 * swing).max(), 0.0), swing.max())


def for_relay(settings: Settings, levels: int) -> Settings:
    """A relay turns a small probe into rare pulses. So it starts larger, and grows no faster."""
    first = max(DUTY / (levels - 1), settings.first_probe)
    return settings._replace(
        first_probe=first, probe_time=settings.probe_time * first / settings.first_probe
    )


class TestSignal:
    """Each input is its size above or below where it would be, for times of every length."""

    __test__ = False

    def __init__(self, sizes: Array, seed: int) -> None:
        self._random, self._sizes = np.random.default_rng([seed, 1]), sizes
        self._signs = self._random.choice([-1.0, 1.0], len(sizes))
        self._left = 0 * sizes
        self._age = 0

    def advance(self) -> Array:
        self._age, self._left = self._age + 1, self._left - 1
        for i in np.flatnonzero(self._left <= 0):
            longest = max(LONGEST_HOLD * self._age, 3.0)
            self._left[i] = longest / SPREAD ** self._random.random()
            self._signs[i] = -self._signs[i]
        return self._signs * self._sizes


class Probe:
    """Of one input."""

    def __init__(self, index: int, random: np.random.Generator, settings: Settings) -> None:
        self._index, self._random, self._settings = index, random, settings
        self.design: Design | None = None  # once the input has been answered
        self.needed = True
        self.creep = 0.0  # a step towards the middle, while an output may be sitting at a stop
        self._clock = 0
        self.restart()

    def restart(self) -> None:
        self._largest, self._waited, self._answered = self._settings.first_probe, 0, 0
        self._past: list[tuple[int, float]] = []  # when each doublet turned, and its size
        self.stop()

    def stop(self) -> None:
        self._level, self._left, self._width = 0.0, 0, 0

    @property
    def active(self) -> bool:
        return self.needed or self._left > 0

    def adopt(self, design: Design | None, unexamined: int, dead_time: int, seen: Movement) -> None:
        """A fit has come, which has not seen the last samples."""
        if design and not self.design:
            self.stop()  # it was sized with no model
        i, settings, self.design = self._index, self._settings, design
        examined = self._waited - unexamined
        waited = max(examined - dead_time - LISTEN, 0) * (1 + settings.urgency * seen.drift)
        self._largest = unanswered = settings.first_probe * (1 + waited / settings.probe_time)
        sizes = (size for turned, size in self._past if turned <= examined)
        tried = max(sizes, default=settings.first_probe)
        if design is None:
            safe = tried * settings.probe_effect / 3 / (seen.swing + 1e-12)
            self._largest = min(unanswered, LEAP * tried, max(safe, unanswered / RESTLESS))
            self.needed = max((size for _, size in self._past[:-1]), default=0.0) < HOPELESS
            return
        searching = design.ignored and unanswered < 1
        self.creep = settings.first_probe / settings.probe_time if searching else 0.0
        self._largest = min(2 * tried, 1.0)
        impatience = self._answered / PATIENCE
        short = design.known[i] < SPAN * design.times[i] and impatience < 1
        self.needed = bool(
            short or self.creep or design.doubt[i] > settings.enough**2 * (1 + impatience)
        )

    def advance(self, blind: bool, missing: bool, room: Array) -> float:
        """What to add to the input in this sample. `room` is from each output to a soft limit.

        Time does not count while it is `blind`. If that is only because a reading is clipped, and
        none is `missing`, doublets go on at their size, since they may bring the output back.
        """
        if not blind:
            self._waited += 1
        self._clock += 1
        if self.needed and not self._left and self._clock > LISTEN and not missing:
            self._begin(room)
        if not self._left:
            return 0.0
        self._left -= 1
        return self._level if self._left >= self._width else -self._level

    def _begin(self, room: Array) -> None:
        settings, design, size = self._settings, self.design, self._largest
        width = max(self._waited * settings.probe_width, 1.0)
        if design:  # any length, from the response's first part to its whole
            shortest = min(width, 2 * design.times[self._index])
            longest = max(min(width, design.ahead.max() / 4), shortest)
            width = shortest * (longest / shortest) ** self._random.random()
        self._width = width = max(2, int(width * self._random.uniform(0.6, 1.4)))
        if design:
            allowed = np.minimum(room / 2, settings.probe_effect) / self._peaks(design, width)
            size, self._answered = min(size, max(allowed.min(), 0.0)), self._answered + 1
        self._past.append((self._waited + width, size))
        self._level, self._left = min(size, 1.0) * (-1) ** self._random.integers(2), 2 * width

    def _peaks(self, design: Design, width: int) -> Array:
        """The most that a unit doublet may move each output."""
        steps = design.steps[:, self._index]
        doublet = steps.copy()
        doublet[:, width:] -= 2 * steps[:, :-width]
        doublet[:, 2 * width :] += steps[:, : -2 * width]
        bands = design.bands[:, self._index, :width].max(axis=1)
        return abs(doublet).max(axis=1) + CERTAIN * bands + 1e-12
