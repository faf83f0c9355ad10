"""Between samples, asks for models and brings in those that the keeper accepts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._native.packing import Packed, pack
from .candidate import Candidate, Setup, as_saved, settled
from .control import trust
from .control.estimator import forget_loads
from .control.law import LAW, Law, no_law
from .control.log import rows_since
from .control.sample import CHANGED, EAGER, INFORMATIVE, LAGGING, MOVED, UNANSWERED
from .control.state import PROBING, State
from .keeper import Keeper
from .learner import Learner
from .learning.history import History
from .model.fitted import FittedModel
from .settings import AWAY_REFIT, FEWEST_ROWS, LONGEST, PIECE
from .workers import Worker


class Calls(NamedTuple):
    """Compiled functions, each bound to its part of the state."""

    adopt: Callable[[Any, int, bool], None]
    nearest_place: Callable[[Any], int]
    relocate: Callable[[Any], None]
    mark_probes: Callable[[], None]
    restart_probes: Callable[[], None]


class Steward:
    """Times are in rows of the history, stored ones included. Each step adds one."""

    def __init__(self, state: State, calls: Calls, setup: Setup, worker: Worker) -> None:
        inputs, disturbances, outputs = map(len, state.signals.limits)
        self.learner = Learner(History(inputs, inputs + disturbances + outputs, outputs), setup)
        self.keeper, self.worker = Keeper(state.settings), worker
        self.arrived: Candidate | None = None  # it is considered when the step ends
        self._state, self._calls = state, calls
        self._rows, self._misfit = state.log.state["rows"], state.trust.verdict["misfit"]
        self._away = state.trust.verdict["away"]
        self._rows_copied = 0  # from the log to the history
        self._rows_at_request = 0
        self._use((pack(no_law(inputs, disturbances, outputs)),), 0, False)

    def history(self) -> History:
        """Up to the latest step."""
        return self.learner.history.extended(rows_since(self._state.log, self._rows_copied))

    def start_from(self, history: History, setup: Setup, model: FittedModel | None) -> None:
        """The model is run as it is. If there is none, one is fitted now."""
        self.learner, self.keeper = Learner(history, setup), Keeper(setup.settings)
        if model:
            self.keeper.take_stored(as_saved(model, history, setup))
        elif history.total >= FEWEST_ROWS:
            self.keeper.take_stored(settled(history, setup))
        if accepted := self.keeper.accepted:
            self.learner.take(accepted)
            self._state.trust.verdict["binding"] = self.keeper.is_binding(0)
            self._use(accepted.laws, LONGEST, accepted.modelled)

    def count(self, news: int) -> None:
        """A step has ended."""
        if news & INFORMATIVE:
            self.learner.fresh += 1
        if news & MOVED:
            self._take_nearest()
            self._calls.relocate(self.law.argument)
        if self._rows.item() - self._rows_copied >= PIECE:
            self._copy_rows()

    def learn(self, news: int) -> None:
        """Do at most one thing that takes time, so that no sample stands out."""
        learner, keeper, idle = self.learner, self.keeper, not self.worker.busy
        now, misfit, unchanged = self._now(), self._misfit.item(), learner.changed_at is None
        if news & (LAGGING | UNANSWERED) and not self._is_excused():
            if news & LAGGING:
                keeper.note_lag(now, self._failing_since())
            if news & UNANSWERED:
                keeper.note_fault(now, self._failing_since())
        if (began := keeper.ended_fault(now, misfit)) is not None:
            self._copy_rows()
            learner.history = learner.history.with_fault(began)
        if keeper.fails_probation(now, misfit):
            self._return_to_last_good()
        elif news & CHANGED and unchanged:
            self._suspect_change()
        elif self.arrived:
            self._consider(self.arrived)
        elif idle and self._is_due(now, bool(news & EAGER)):
            self._ask()

    def _now(self) -> int:
        return self.learner.history.total + self._rows.item() - self._rows_copied

    def _failing_since(self) -> int:
        return trust.failing_since(self._state.trust)

    def _is_excused(self) -> bool:
        """If a measured disturbance is misjudged, the moves that cancel it seem to fall short.

        To blame an actuator would set aside the very rows that teach its effect.
        """
        disturbed = self._state.trust.verdict["disturbed"].item()
        return disturbed and self._failing_since() <= self.law.value.design.horizon

    def _return_to_last_good(self) -> None:
        self._copy_rows()
        kept = self.keeper.take_back()
        self.learner.undo_change(kept)
        trust.start_over(self._state.trust)
        self._use(kept.laws, LONGEST, False)
        self._ask()

    def _suspect_change(self) -> None:
        self.keeper.suspect_change(self._now())
        self._copy_rows()
        self.learner.suspect_change(self._failing_since())
        trust.reopen(self._state.trust)
        self._calls.restart_probes()
        self._ask()

    def _is_due(self, now: int, eager: bool) -> bool:
        """A part that has become slow is looked for twice in each response time, then less often.

        On new ground, each model's moves are given time to show. Quicker refits would put those
        down to a disturbance that has just moved, and expect it to go on causing them.
        """
        kept, learner = self.keeper.accepted, self.learner
        if not kept or learner.changed_at is not None:
            return learner.is_due(eager)
        if (since := self.keeper.lagging_since(now)) is not None:
            grown = self._state.settings.refit * (now - since)
            return learner.fresh >= max(kept.time / 2, grown, FEWEST_ROWS)
        away = self.keeper.is_binding(now) and self._away.item()
        return learner.is_due(eager, AWAY_REFIT * kept.time if away else 0)

    def _ask(self) -> None:
        self._copy_rows()
        self._calls.mark_probes()
        keeper, now = self.keeper, self._now()
        self._state.trust.verdict["binding"] = keeper.is_binding(now)
        self.arrived, self._rows_at_request = None, now
        request = self.learner.request(keeper.yardstick)
        if keeper.accepted and (since := keeper.lagging_since(now)) is not None:
            request = request._replace(kept=keeper.accepted.progress, lagging=now - since)
        self.worker.begin(request)

    def _consider(self, candidate: Candidate) -> None:
        """Usually a candidate is a refit. While a change is suspected, it is a possible successor.

        If that is refused, the old law is adopted again, since probes grow only at an adoption.
        """
        state, learner, keeper, now = self._state, self.learner, self.keeper, self._now()
        probing, asked = state.flags["status"].item() == PROBING, self._rows_at_request
        standing = trust.standing(state.trust, probing, state.settings)
        self.arrived = None
        learner.take(candidate)
        if candidate.slowed:
            learner.confirm_change(asked - candidate.slowed)
            keeper.take_slowed(candidate)
            trust.start_over(state.trust)
            forget_loads(state.estimator)  # they were the slow part's doing
            self._use(candidate.laws, now - asked, True)
        elif learner.changed_at is None:
            if keeper.consider_refit(candidate, asked, now, standing):
                self._use(candidate.laws, now - asked, False)
        elif keeper.consider_successor(candidate, learner.changed_at, now, standing):
            learner.confirm_change(learner.changed_at)
            trust.start_over(state.trust)
            self._calls.restart_probes()
            self._use(candidate.laws, now - asked, False)
        elif keeper.accepted:
            if state.trust.verdict["sound"].item():
                learner.dismiss_change(keeper.accepted)
                trust.forgive(state.trust)
            self._use(keeper.accepted.laws, LONGEST, False)  # its own rows have no effect left

    def _copy_rows(self) -> None:
        self.learner.history = self.history()
        self._rows_copied = self._rows.item()

    def _take_nearest(self) -> None:
        self.law = Packed(LAW, self._laws[self._calls.nearest_place(self.law.argument)])

    def _use(self, laws: tuple[bytes, ...], elapsed: int, stored: bool) -> None:
        self._laws, keeper, ground = laws, self.keeper, self._state.trust.ground
        ground[0], ground[1] = -math.inf, math.inf
        if keeper.yardstick and keeper.ground is not None:
            ground[:] = keeper.ground[:, -ground.shape[1] :]
        self.law: Packed[Law] = Packed(LAW, laws[0])
        if len(laws) > 1:
            self._take_nearest()
        self._calls.adopt(self.law.argument, elapsed, stored)
