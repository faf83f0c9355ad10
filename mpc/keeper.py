"""Decides whether a candidate replaces the model that is in use.

While a model is young, every candidate does. A trusted one becomes the yardstick. Once it has
stood for long enough it is binding, and a refit must agree with it. Only a surer model then takes
over that role, so the model cannot walk away in small steps.

The yardstick knows only its own ground. When a set point or a measured disturbance takes the plant
off that, a refit need only be roughly alike, and is taken even while predictions fail.

While an actuator has no effect, no refit is taken. If the binding model then holds again, those
rows are never learned from.

A plant that has really changed is learned afresh, from the rows since then. The old model stays in
use until it has failed on probes too and the new one is known well, and for good if it proves right
after all. The new one is then on probation: if it fails before it is binding, the last good model
returns. So it does if a model that was found to have a slower part fails before its first refit.
"""

import math

from .._native.jit import Array
from .candidate import Candidate
from .control.trust import Standing
from .settings import LAG_WATCH, STUCK, Settings


class Keeper:
    """Times are in rows of the history."""

    def __init__(self, settings: Settings) -> None:
        self.accepted: Candidate | None = None
        self.yardstick: Candidate | None = None
        self.ground: Array | None = None  # of the latest model that came while predictions held
        self._settings = settings
        self._last_good: tuple[Candidate | None, Candidate | None] | None = None
        self._began = 0  # learning the plant as it is now
        self._binding_from = math.inf  # the yardstick
        self._fault = range(0)  # the rows since an actuator failed, until the model holds again
        self._lag = range(0)  # the rows in which an actuator or a sensor may have slowed
        self._suspected = 0  # a change, since when there have been probes

    def take_stored(self, candidate: Candidate) -> None:
        self.accepted = candidate
        if candidate.modelled:
            self.yardstick, self.ground, self._binding_from = candidate, candidate.ends, 0

    def is_binding(self, row: int) -> bool:
        return row >= self._binding_from

    def fails_probation(self, row: int, misfit: float) -> bool:
        if not (self._last_good and self.accepted and misfit > self._settings.probation):
            return False
        return bool(self.accepted.slowed) or not self.is_binding(row)

    def note_fault(self, now: int, since: int) -> None:
        """Moves have had no effect, for so many steps."""
        if self.accepted and self._settings.mending and not self._fault:
            self._fault = range(now - since - self.accepted.time, now + 1)

    def ended_fault(self, now: int, misfit: float) -> int | None:
        """Enter a step. If the binding model has come through a fault, return its first row."""
        fault, settings = self._fault, self._settings
        if not (fault and self.accepted and self.is_binding(now)):
            self._fault = range(0)
        elif misfit > settings.misfit / 2:
            self._fault = range(fault.start, now + 1 + int(settings.mending * self.accepted.time))
        elif now >= fault.stop:
            self._fault = range(0)
            return fault.start
        return None

    def note_lag(self, now: int, since: int) -> None:
        """Moves have had too little effect, for so many steps.

        They came a while before they were missed, and may take longer still to show why.
        """
        time = self.accepted.time if self.accepted else 0
        began = self._lag.start if now in self._lag else now - since - 2 * time
        self._lag = range(began, now + LAG_WATCH * time)

    def lagging_since(self, now: int) -> int | None:
        """The row from which on a part of the binding model may have become slow, if any."""
        return self._lag.start if now in self._lag and self.is_binding(now) else None

    def take_slowed(self, candidate: Candidate) -> None:
        self._last_good = self.accepted, self.yardstick
        self.accepted = self.yardstick = candidate
        self._lag = range(0)

    def take_back(self) -> Candidate:
        """Return the last good model, which is accepted and binding again."""
        assert self._last_good
        self.accepted, self.yardstick = self._last_good
        self._last_good, self._binding_from = None, 0
        assert self.accepted
        return self.accepted

    def consider_refit(
        self, candidate: Candidate, asked: int, now: int, standing: Standing
    ) -> bool:
        """Return whether it is accepted. While predictions fail, the latest rows are suspect.

        That is not so where the proved model has never been, since it may well fail there.
        """
        comparison, binding = candidate.comparison, self.is_binding(now)
        extends = comparison is not None and comparison.alike and standing.away
        agrees = extends or (comparison is not None and comparison.agrees)
        suspect = self._fault or asked in self._lag or (standing.failing and not extends)
        if binding and (suspect or not agrees):
            return False
        if (agrees and self._knows_less(candidate)) or (standing.proved and not candidate.modelled):
            return False
        if binding and comparison and not comparison.surer and self._is_hasty(candidate, extends):
            return False
        self._take_refit(candidate, agrees, now, standing)
        return True

    def _take_refit(self, candidate: Candidate, agrees: bool, now: int, standing: Standing) -> None:
        comparison, binding = candidate.comparison, self.is_binding(now)
        self.accepted = candidate
        if standing.holding and not (standing.failing and self.yardstick):
            self.ground = candidate.ends
        has_stood = binding or standing.holding or not standing.failing
        if not (agrees and has_stood):
            self.yardstick, self._binding_from = None, math.inf
        if standing.holding and not agrees:
            self.yardstick = candidate
            self._binding_from = now + self._settings.proving * (now - self._began)
        elif standing.holding and binding and comparison and comparison.surer:
            self.yardstick = candidate

    def suspect_change(self, now: int) -> None:
        self._suspected = now

    def consider_successor(
        self, candidate: Candidate, began: int, now: int, standing: Standing
    ) -> bool:
        """Return whether a model of the rows from `began` on is accepted.

        A model that failed while it was young has little claim to stay.
        """
        if self.is_binding(began):
            earned = self._is_known(candidate) and _signs_fit(candidate, standing)
            if not (earned and standing.failing and self._is_probed(candidate, now)):
                return False
        elif not self._is_plausible(candidate, standing):
            return False
        if self.is_binding(began):
            self._last_good = self.accepted, self.yardstick
        self.accepted, self._began = candidate, began
        self.yardstick, self._binding_from = None, math.inf
        return True

    def _knows_less(self, candidate: Candidate) -> bool:
        """Such a model may agree as far as the yardstick goes, and be absurd beyond that."""
        assert self.accepted
        return not self.accepted.known <= candidate.known

    def _is_hasty(self, candidate: Candidate, extends: bool) -> bool:
        """Of a refit that is less sure than the yardstick. extends: it is of new ground.

        On old ground, its first features may only be taking up the rows of a fault.
        """
        assert self.accepted
        first_features = len(candidate.laws) > len(self.accepted.laws) == 1
        return (first_features and not extends) or self._has_few_rows(candidate)

    def _has_few_rows(self, candidate: Candidate) -> bool:
        """As after a part has slowed, when the history starts again but the model stays.

        A fit that shows that finding to have been false is welcome all the same.
        """
        assert self.accepted
        few = 2 * candidate.usable_rows < self.accepted.usable_rows
        return few and 2 * candidate.stroke >= self.accepted.stroke

    def _is_probed(self, candidate: Candidate, now: int) -> bool:
        """For long enough to test both models.

        The weaker the plant seems, the likelier a failed actuator is, and the safer it is to wait.
        """
        assert self.accepted
        kept = candidate.comparison.weakest if candidate.comparison else 1.0
        time = max(self.accepted.time, candidate.time) / min(max(kept, STUCK), 1.0)
        return now >= self._suspected + self._settings.confirming * time

    def _is_plausible(self, candidate: Candidate, standing: Standing) -> bool:
        """A fit to a failed actuator can have either sign, but is seldom sure of it."""
        return candidate.modelled and (_signs_fit(candidate, standing) or self._is_known(candidate))

    def _is_known(self, candidate: Candidate) -> bool:
        assert self.accepted
        return candidate.modelled and self.accepted.seen <= candidate.known


def _signs_fit(candidate: Candidate, standing: Standing) -> bool:
    return not candidate.comparison or candidate.comparison.same_signs or standing.reversed
