"""Keeps the tape, and decides when to study it."""

import math
from functools import cache

import numpy as np

from .._native.jit import Array
from .control.design import Preferences
from .learning.fit import Known
from .learning.history import Tape
from .model.curves import straight
from .settings import Settings
from .study import Findings, Snapshot, Study

FEWEST = 8  # rows for a first fit
BRIDGE = 3  # studies over which the rows from before a change fade, unless a gain explains it
START = 0.5  # of a sample's budget, after which no further slice is begun
ROUNDS = 8  # of studies, in which a stored tape's model settles


class Learner:
    def __init__(
        self, tape: Tape, known: Known, preferences: Preferences, settings: Settings
    ) -> None:
        self.tape = tape
        self.known = known
        self._preferences = preferences
        self._settings = settings
        self.findings: Findings | None = None
        self.support = 0  # vectors
        self.unexamined = 0  # rows that have come since the latest study began
        self.changed = False  # the plant has, and `findings` are from before
        self._curves, self._study = straight(tape.rows.shape[1]), None
        self._bridge = self._before = 0  # studies still to go; the rows that fade
        self._credit, self._due, self._fresh = 0.0, float(FEWEST), 0

    def count(self, informative: bool) -> None:
        """A row has come. Unless it is `informative`, it brings no study nearer."""
        self.unexamined += 1
        if informative:
            self._fresh += 1

    def work(self, budget: float, eager: bool) -> Findings | None:
        """Spend about so many microseconds, and return any new findings.

        The more data there are, the longer a study waits, unless the controller is `eager` for it.
        """
        if self._study is None:
            if self._fresh < (max(self._due / 8, FEWEST) if eager or self._bridge else self._due):
                return None
            self._study = self._begin()
        study, old = self._study, self._study.findings
        credit = min(self._credit, 0.0) + budget
        share = min(credit, budget * START)
        self._credit = (
            credit - share + study.work(share) if budget < math.inf else study.work(budget)
        )
        if study.curves:
            self._curves, self.support, self._study = study.curves, study.support, None
        if study.findings is old:
            return None
        self.findings, self.changed = study.findings, False
        return self.findings

    def _begin(self) -> Study:
        tape, settings = self.tape, self._settings
        self._due = settings.refit * np.count_nonzero(tape.weights[: tape.length, 0])
        self.unexamined = self._fresh = 0
        if self._bridge:
            tape.weights[: max(tape.length - (tape.total - self._before), 0)] *= settings.forgetting
        data = tape.rows[: tape.length].copy(), tape.weights[: tape.length].copy()
        past = self._curves, self.findings
        self._bridge = max(self._bridge - 1, 0)
        return Study(Snapshot(*data, *past, tape.inputs, self.known, self._preferences, settings))

    def settle(self, rounds: int = ROUNDS) -> None:
        """Do at once what many samples would."""
        for _ in range(rounds):
            self._study = self._begin()
            while self._study:
                self.work(math.inf, True)

    def start_over(self, since: int, gains: Array) -> None:
        """The plant changed so many samples ago, and its outputs now answer with these gains."""
        assert self.findings
        self.tape.carry_over(since, gains)
        self.findings = self.findings._replace(
            fit=self.findings.fit.amplified(gains, self.tape.inputs)
        )
        self._bridge, self._before = 1 if (gains != 1).any() else BRIDGE, self.tape.total - since
        self._curves, self._study = straight(self.tape.rows.shape[1]), None
        self.changed, self._due, self._fresh = True, 0.0, FEWEST


@cache
def rehearse() -> None:
    """Study a made-up plant, so that nothing is left to compile or to load inside a loop."""
    u, tape = np.sign(np.sin(np.arange(100.0) ** 1.2)), Tape(1, 0, 1)
    tape.extend(np.column_stack([u, np.convolve(u, [0, 0.3, 0.2])[: len(u)]]), 1.0)
    known, preferences = Known(np.zeros(1), 0, 20, None), Preferences(np.ones(1), 1.0, 10)
    Learner(tape, known, preferences, Settings()).settle(2)
