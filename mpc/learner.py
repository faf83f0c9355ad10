"""Keeps the history, and decides when to ask for a new model."""

from .._native.jit import Array
from .candidate import Candidate, Request, Sealed, Setup, no_progress
from .learning.history import History
from .settings import FADING_FITS, FEWEST_ROWS, HURRY


class Learner:
    def __init__(self, history: History, setup: Setup) -> None:
        self.history = history
        self._changed = False  # the plant has changed, and no candidate has come since
        self._unanswered = False  # no candidate has come for the last request
        self.fresh = 0  # informative rows since the last request
        self._setup, self._forgetting = Sealed(setup), setup.settings.forgetting
        self._refit = setup.settings.refit
        self._last = Sealed(no_progress(history))
        self._due = float(FEWEST_ROWS)  # fresh rows
        self._fades = 0  # still to come

    def is_due(self, eager: bool) -> bool:
        """The more data there are, the longer a fit waits, unless the controller is `eager`.

        A request that was lost is made again at once.
        """
        if self._unanswered:
            return True
        hurried = eager or self._fades
        return self.fresh >= (max(self._due / HURRY, FEWEST_ROWS) if hurried else self._due)

    def request(self) -> Request:
        if self._fades:
            self.history, self._fades = self.history.faded(self._forgetting), self._fades - 1
        self.fresh, self._unanswered = 0, True
        return Request(self.history, self._last, self._changed, self._setup)

    def take(self, candidate: Candidate) -> None:
        """The next fit starts from this one, whether or not its model is accepted."""
        self._last, self._changed, self._unanswered = candidate.progress, False, False
        self._due = self._refit * candidate.usable_rows

    def start_over(self, since: int, gains: Array) -> None:
        """The plant changed so many steps ago, and its outputs now answer with these gains."""
        self.history, self._changed = self.history.changed(since, gains), True
        self._fades = 1 if (gains != 1).any() else FADING_FITS
