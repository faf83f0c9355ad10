"""Keeps the history, and decides when to ask for a new model."""

from .candidate import Candidate, Request, Sealed, Setup, no_progress
from .learning.history import History
from .settings import FEWEST_ROWS, HURRY


class Learner:
    def __init__(self, history: History, setup: Setup) -> None:
        self.history, self.setup = history, setup
        self.fresh = 0  # informative rows since the last request
        self.changed_at: int | None = None  # the row at which the plant seems to have changed
        self._start_before = history.start  # the latest change that was confirmed
        self._unanswered = False  # no candidate has come for the last request
        self._setup, self._refit = Sealed(setup), setup.settings.refit
        self._no_progress = Sealed(no_progress(history))
        self._last = self._no_progress
        self._places = 1  # of the last model
        self._due = float(FEWEST_ROWS)  # fresh rows

    def is_due(self, eager: bool, fewest: int = 0) -> bool:
        """The more data there are, the longer a fit waits, unless the controller is `eager`.

        fewest: fresh rows, however eager it is. A request that was lost is made again at once.
        """
        if self._unanswered or self.fresh < fewest:
            return self._unanswered
        return self.fresh >= (max(self._due / HURRY, FEWEST_ROWS) if eager else self._due)

    def request(self, yardstick: Candidate | None) -> Request:
        self.fresh, self._unanswered = 0, True
        responses = yardstick.responses if yardstick else None
        request = Request(self.history, self._last, self._setup, responses, self.changed_at)
        return request._replace(places=self._places)

    def take(self, candidate: Candidate) -> None:
        """The next fit starts from this one, whether or not its model is accepted."""
        self._last, self._unanswered = candidate.progress, False
        self._places = len(candidate.laws)
        self._due = max(self._refit * candidate.usable_rows, FEWEST_ROWS)

    def suspect_change(self, since: int) -> None:
        """Fit only to so many of the latest rows and those to come, until that is settled."""
        self.changed_at, self._last = max(self.history.total - since, 0), self._no_progress

    def confirm_change(self, row: int) -> None:
        self._start_before = self.history.start
        self.history, self.changed_at = self.history.since(row), None

    def undo_change(self, kept: Candidate) -> None:
        """The latest change that was confirmed was only a passing fault after all."""
        self.changed_at = self.history.start
        self.history = self.history._replace(start=self._start_before)
        self.dismiss_change(kept)

    def dismiss_change(self, kept: Candidate) -> None:
        """It was a passing fault, and the model that was kept is right."""
        assert self.changed_at is not None
        self.history, self.changed_at = self.history.with_fault(self.changed_at), None
        self.take(kept)
