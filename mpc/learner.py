"""Keeps the tape, and decides when to study it."""

import math

from .._native.jit import Array
from .model.curves import straight
from .model.learning import Known
from .model.tape import Tape
from .planning.design import Wishes
from .settings import Settings
from .study import Brief, Findings, Study

FEWEST = 8  # rows for a first fit
BRIDGE = 3  # studies over which the rows from before a change fade, unless a gain explains it
ROUNDS = 8  # of studies, in which a stored tape's model settles


class Learner:
    def __init__(self, tape: Tape, known: Known, wishes: Wishes, settings: Settings) -> None:
        self.tape, self.known, self._wishes, self._settings = tape, known, wishes, settings
        self.findings: Findings | None = None
        self.support = 0  # vectors
        self.unexamined = 0  # rows that have come since the latest study began
        self.lively = 0  # rows, ever, in which an input had a plain effect
        self.changed = False  # the plant has, and `findings` are from before
        self._curves, self._study = straight(tape.rows.shape[1]), None
        self._bridge = self._before = 0  # studies still to go; the rows that fade
        self._credit, self._due, self._lively_due = 0.0, float(FEWEST), math.inf

    def work(self, budget: float, eager: bool) -> Findings | None:
        """Spend about so many microseconds, and return any new findings.

        The more data there are, the longer a study waits, unless the controller is `eager` for it.
        """
        if self._study is None:
            due = max(self._due / 4, FEWEST) if eager or self._bridge else self._due
            if self.unexamined < due and self.lively < self._lively_due:
                return None
            self._study = self._begin()
        study, old = self._study, self._study.findings
        self._credit = study.work(min(self._credit, 0.0) + budget)
        if study.curves:
            self._curves, self.support, self._study = study.curves, study.support, None
        if study.findings is old:
            return None
        self.findings, self.changed = study.findings, False
        return self.findings

    def _begin(self) -> Study:
        tape, settings = self.tape, self._settings
        self.unexamined, self._due = 0, settings.refit * tape.length
        self._lively_due = self.lively + 2 * (
            FEWEST + settings.refit * min(self.lively, tape.length)
        )
        if self._bridge:
            tape.weights[: max(tape.length - (tape.total - self._before), 0)] *= settings.heritage
        data = tape.rows[: tape.length].copy(), tape.weights[: tape.length].copy()
        past = self._curves, self.findings
        self._bridge = max(self._bridge - 1, 0)
        return Study(Brief(*data, *past, tape.inputs, self.known, self._wishes, settings))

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
        self.changed, self._due, self.unexamined = True, 0.0, FEWEST
