"""Probes with doublets, on top of the plan, for as long as the model needs them.

A doublet ends where it began, even on a plant that integrates. Until an input has been answered,
its doublets grow only in proportion to the time waited with good readings, so that a late answer
finds them still small. After that, they are as large as the model's band allows.
"""

import numpy as np

from .._native.jit import Array
from .model.response import Response
from .planning.design import CERTAIN, Design
from .settings import Settings

LISTEN = 8  # samples, before the first doublet
HOPELESS = 4.0  # the size at which a probe with no answer is given up; its input spans 2


class Probe:
    """Of one input."""

    def __init__(self, index: int, dead_time: int, random: np.random.Generator, settings: Settings) -> None:
        self._index, self._dead_time, self._random, self._settings = index, dead_time, random, settings
        self.level = 0.0  # to add to the input
        self._left = self._width = 0  # samples of the doublet
        self._model: tuple[list[Response], Design] | None = None
        self.needed = True
        self.restart()

    def restart(self) -> None:
        self._waited, self._answered, self._size = 0, 0, self._settings.first_probe
        self._unanswered, self._past = self._size, []

    @property
    def active(self) -> bool:
        return self.needed or self._left > 0

    @property
    def hopeless(self) -> bool:
        return self._model is None and self._unanswered > HOPELESS

    def adopt(self, responses: list[Response], design: Design | None, unexamined: int, drift: float) -> None:
        i, settings = self._index, self._settings
        self._examined = max([settings.first_probe, *(size for end, size in self._past if end <= self._waited - unexamined)])
        waited = max(self._waited - unexamined - self._dead_time - LISTEN, 0) * (1 + settings.urgency * drift)
        self._unanswered = settings.first_probe * (1 + waited / settings.probe_time)
        self._model = (responses, design) if design else None
        if not design:
            self.needed = not self.hopeless
            return
        self._largest = settings.probe_growth * self._examined
        enough = settings.enough**2 * (1 + self._answered / settings.patience)
        short = design.known[i] < min(3 * design.times[i], 0.9 * responses[0].shock.size) * (self._answered < settings.patience)
        self.needed = bool(design.doubt[i] > enough or short)

    def advance(self, blind: bool, room: Array) -> None:
        """One sample on. `room` is how far each output is from a soft limit."""
        self._waited += not blind
        if not self._left and self.needed and not blind and self._waited > LISTEN:
            self._begin(room)
        self.level = 0.0 if not self._left else self._signed if self._left > self._width else -self._signed
        self._left = max(self._left - 1, 0)

    def stop(self) -> None:
        self.level, self._left = 0.0, 0

    def _begin(self, room: Array) -> None:
        settings, width = self._settings, self._waited * self._settings.probe_width
        if self._model:
            design = self._model[1]
            shortest = min(width, 2 * design.times[self._index])
            longest = max(min(width, design.ahead.max() / 4), shortest)
            width = shortest * (longest / shortest) ** self._random.random()
        self._width = width = max(2, int(width * self._random.uniform(0.6, 1.4)))
        if self._model:
            allowed = (np.minimum(room / 2, settings.probe_effect) / self._peaks(self._model[0], width)).min()
            self._size = min(self._largest, max(allowed, 0.0), 1.0)
            self._answered += 1
        else:
            self._size = min(self._unanswered, 2.0)
        self._past.append((self._waited + width, self._size))
        self._signed, self._left = self._size * (1 if self._random.random() < 0.5 else -1), 2 * width

    def _peaks(self, responses: list[Response], width: int) -> Array:
        """The most that a unit doublet may move each output."""
        steps = np.array([each.steps[self._index] for each in responses])
        doublet = steps.copy()
        doublet[:, width:] -= 2 * steps[:, :-width]
        doublet[:, 2 * width :] += steps[:, : -2 * width]
        bands = [each.bands[self._index, :width].max() for each in responses]
        return abs(doublet).max(axis=1) + CERTAIN * np.array(bands) + 1e-12
