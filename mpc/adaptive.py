"""The default controller, in two tiers.

    every sample:   feedback → (the write) → prepare        compiled: see `control/sample.py`
                                 rows ↓          ↑ a law
    now and then:   history → learn → candidate → accept    plain NumPy: see `candidate.py`

This joins the two. A `Worker` does the learning, in its own time, and a `Keeper` accepts.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native.jit import Array, Kinds, bind, constant
from .._native.packing import Packed, pack
from . import settings
from .candidate import Candidate, Sealed, Setup, as_saved, rehearse, settled
from .control import probe, sample, trust
from .control.design import Preferences
from .control.diagnose import diagnose
from .control.estimator import foresee, forget_loads
from .control.forecast import forecast
from .control.law import LAW, Law, no_law, response_time
from .control.log import rows_since
from .control.planner import dearness, planned_inputs
from .control.relays import allowed_levels
from .control.sample import CHANGED, EAGER, INFORMATIVE, LAGGING
from .control.screen import is_overdue
from .control.state import STATUSES, State, empty_state
from .keeper import Keeper
from .learner import Learner
from .learning.fit import Known, Progress
from .learning.history import History
from .limits import Limits, directions, each
from .margins import LoopMargins, loop_margins
from .model.fitted import FittedModel
from .policy import Policy
from .relay import Relay
from .settings import FEWEST_ROWS, LAG_WATCH, LONGEST, PIECE, PLAN_LIFE
from .storage import history_in, model_in, stored_history, stored_model
from .tuning import Tuning
from .workers import Scheduled, Worker


def a_law() -> Any:
    """The kind of argument that a law is."""
    return Packed(LAW, pack(no_law(1, 0, 1))).argument


def entry_points(state: State) -> list[tuple[Any, Any, Kinds]]:
    """Each compiled function, the part of the state that it works on, and its other arguments."""
    return [
        (sample.feedback, state, (a_law, bool, constant, constant, int)),
        (sample.prepare, state, (a_law, constant)),
        (sample.adopt, state, (a_law, int, bool)),
        (diagnose, state, (a_law, int)),
        (foresee, state.estimator, (a_law, int, int)),
        (probe.mark, state.probes, ()),
        (probe.restart, state.probes, ()),
    ]


class Adaptive(Policy):
    def __init__(
        self,
        limits: Limits,
        seed: int,
        tuning: Tuning,
        relays: dict[int, Relay],
        learns: bool,
        period: float | None,
    ) -> None:
        super().__init__(limits, LONGEST * (tuning.stride or 1) + 1)
        inputs, disturbances, outputs = map(len, limits)
        self.state = state = empty_state(
            self.signals, relays, seed, tuning, learns, settings.DEFAULT
        )
        self.learning, self.stride, self._tuning = learns, tuning.stride or 1, tuning
        self.switched = list(relays)
        self.learner = Learner(
            History(inputs, inputs + disturbances + outputs, outputs), self._setup()
        )
        self.period = period
        self.worker: Worker = Scheduled(period)
        self.keeper = Keeper(state.settings)
        self._arrived: Candidate | None = None  # it is considered when the step ends
        self._rows_copied = 0  # from the log to the history
        self._rows_at_request = 0
        self._lag = range(0)  # the rows in which an actuator may have slowed
        self._steps_since_copy = 0
        self._status, self._driving = state.flags["status"], state.flags["driving"]
        self._rows, verdict = state.log.state["rows"], state.trust.verdict
        self._trusted, self._misfit = verdict["trusted"], verdict["misfit"]
        self._faults = state.estimator.screens["fault"]
        self._confidence = verdict["confidence"]
        calls = [bind(function, part, rest=rest) for function, part, rest in entry_points(state)]
        self._feedback, self._prepare, self._adopt, self._diagnose, *others = calls
        self._foresee, self._mark_probes, self._restart_probes = others
        self._use(pack(no_law(inputs, disturbances, outputs)), 0, False)
        rehearse()

    def feedback(self, y: Array, ref: Array, width: int) -> int:
        return self._feedback(self.law.argument, False, y, ref, width)

    def prepare(self, applied: Array) -> None:
        news = self._prepare(self.law.argument, applied)
        if self.learning:
            self._arrived = self.worker.poll() or self._arrived
        if news:
            self._count(news)
            if self.learning:
                self._learn(news)

    def miss(self) -> None:
        signals = self.signals
        signals.d[:] = math.nan
        self._feedback(
            self.law.argument, True, np.full(len(signals.ref[0]), math.nan), signals.ref[0], -1
        )
        if news := self._prepare(self.law.argument, signals.u):
            self._count(news)

    def _count(self, news: int) -> None:
        """A step has ended."""
        if news & INFORMATIVE:
            self.learner.fresh += 1
        self._steps_since_copy += 1
        if self._steps_since_copy >= PIECE:
            self._copy_rows()

    def _learn(self, news: int) -> None:
        """Do at most one thing that takes time, so that no sample stands out."""
        learner, worker = self.learner, self.worker
        if news & LAGGING:
            self._note_lag()
        if self._fails_probation():
            self._return_to_last_good()
        elif news & CHANGED and learner.changed_at is None:
            self._suspect_change()
        elif self._arrived:
            self._consider(self._arrived)
        elif not worker.busy and self._rows.item() in self._lag and learner.changed_at is None:
            self._ask_if_slowed()
        elif not worker.busy and learner.is_due(bool(news & EAGER)):
            self._ask()

    def _fails_probation(self) -> bool:
        failing = self._misfit.item() > self.state.settings.probation
        return failing and self.keeper.is_on_probation(self._rows.item())

    def _return_to_last_good(self) -> None:
        self._copy_rows()
        kept = self.keeper.take_back()
        self.learner.undo_change(kept)
        trust.start_over(self.state.trust)
        self._use(kept.law, LONGEST, False)
        self._ask()

    def _note_lag(self) -> None:
        """The moves came a while before they were missed, and may take longer still to show why."""
        now, time = self._rows.item(), self.accepted.time if self.accepted else 0
        began = now - int(self.state.trust.checks["since"].max()) - 2 * time
        self._lag = range(self._lag.start if now in self._lag else began, now + LAG_WATCH * time)

    def _ask_if_slowed(self) -> None:
        """Once in each response time."""
        kept = self.keeper.accepted
        if kept and self.learner.fresh >= max(kept.time, FEWEST_ROWS):
            self._ask(kept.progress, self._rows.item() - self._lag.start)

    def _take_slowed(self, candidate: Candidate) -> None:
        """What was taken for loads was the actuator's doing."""
        self.learner.changed_at = self._rows_at_request - candidate.slowed
        self.learner.confirm_change()
        self.keeper.accepted, self._lag = candidate, range(0)
        trust.start_over(self.state.trust)
        forget_loads(self.state.estimator)
        self._use(candidate.law, self._rows.item() - self._rows_at_request, True)

    def _ask(self, kept: Sealed[Progress] | None = None, lagging: int = 0) -> None:
        self._copy_rows()
        self._mark_probes()
        self.state.trust.verdict["kept"] = self.keeper.is_binding(self._rows_copied)
        self._arrived, self._rows_at_request = None, self._rows_copied
        request = self.learner.request(self.keeper.yardstick)
        self.worker.begin(request._replace(kept=kept, lagging=lagging))

    def _consider(self, candidate: Candidate) -> None:
        """Usually a candidate is a refit. While a change is suspected, it is a possible successor.

        If that is refused, the old law is adopted again, since probes grow only at an adoption.
        """
        learner, keeper, now = self.learner, self.keeper, self._rows.item()
        standing = trust.standing(self.state.trust, self.status == "probing", self.state.settings)
        self._arrived = None
        learner.take(candidate)
        if candidate.slowed:
            self._take_slowed(candidate)
        elif learner.changed_at is None:
            suspect = standing.failing or self._rows_at_request in self._lag
            if keeper.consider_refit(candidate, now, standing._replace(failing=suspect)):
                self._use(candidate.law, now - self._rows_at_request, False)
        elif keeper.consider_successor(candidate, learner.changed_at, now, standing):
            learner.confirm_change()
            trust.start_over(self.state.trust)
            self._restart_probes()
            self._use(candidate.law, now - self._rows_at_request, False)
        elif keeper.accepted:
            if self.state.trust.verdict["sound"].item():
                learner.dismiss_change(keeper.accepted)
                trust.forgive(self.state.trust)
            self._use(keeper.accepted.law, LONGEST, False)  # its own rows have no effect left

    def _suspect_change(self) -> None:
        self.keeper.suspect_change(self._rows.item())
        self._copy_rows()
        self.learner.suspect_change(trust.reopen(self.state.trust))
        self._restart_probes()
        self._ask()

    def _copy_rows(self) -> None:
        self.learner.history = self.learner.history.extended(
            rows_since(self.state.log, self._rows_copied)
        )
        self._rows_copied, self._steps_since_copy = self._rows.item(), 0

    def _use(self, law: bytes, elapsed: int, stored: bool) -> None:
        self.law: Packed[Law] = Packed(LAW, law)
        self._adopt(self.law.argument, elapsed, stored)

    def _setup(self) -> Setup:
        tuning, outputs, inputs = self._tuning, self.limits.outputs, len(self.limits.inputs)
        noise = each("noise", tuning.noise, 0.0, len(outputs)) / outputs["half"] / self.stride**0.5
        dead_time = (tuning.dead_time or 0) // self.stride
        weights = each("weights", tuning.weights, 1.0, len(outputs))
        smoothness = each("smoothness", tuning.smoothness, 1.0, inputs)
        direction = directions(tuning.direction, len(outputs), inputs)
        return Setup(
            Known(inputs, noise, dead_time, tuning.window, tuning.epsilon),
            Preferences(weights / weights.max(), smoothness, tuning.horizon, direction),
            self.state.settings,
        )

    def drive(self, driving: bool) -> None:
        self._driving[0] = driving

    def allowed(self, u: Array) -> Array:
        return allowed_levels(self.state.relays, u)

    @property
    def accepted(self) -> Candidate | None:
        return self.keeper.accepted

    @property
    def model(self) -> FittedModel | None:
        """The one in use."""
        return self.accepted.progress.value.model if self.accepted else None

    @property
    def started(self) -> bool:
        return bool(self.state.flags["started"][0])

    @property
    def status(self) -> str:
        return STATUSES[self._status.item()]

    @property
    def prediction(self) -> Array:
        return self.state.estimator.expected

    @property
    def trusted(self) -> bool:
        return self._trusted.item()

    @property
    def confidence(self) -> float:
        return self._confidence.item()

    @property
    def modelled(self) -> bool:
        return self.accepted is not None and self.accepted.modelled

    @property
    def model_size(self) -> int:
        return self.accepted.support if self.accepted else 0

    @property
    def failed_sensor(self) -> int | None:
        if not any(self._faults.tolist()):
            return None
        screens = self.state.estimator.screens
        failed = [o for o, fault in enumerate(self._faults) if fault and is_overdue(screens, o)]
        return max(failed, key=screens["unread"].item, default=None)

    @property
    def diagnosis(self) -> int:
        return self._diagnose(self.law.argument, self.worker.trouble)

    def forecast(self) -> tuple[Array, Array, Array] | None:
        if not self.modelled:
            return None
        law, pending = self.law.value, self.state.estimator.coming
        coming = np.zeros((len(pending), law.design.horizon))
        for o, row in enumerate(coming):
            count = self._foresee(self.law.argument, o, len(row))
            row[:count] = pending[o, :count]
        ahead, path, band = forecast(self.state, law, coming)
        return ahead * self.stride, path, band

    def margins(self) -> LoopMargins | None:
        state, law, model = self.state, self.law.value, self.model
        if not (model and self.modelled):
            return None
        waits = [sample.wait_for(state, law, o) for o in range(len(model.equations))]
        dear = [dearness(law, state.trust, i, state.settings) for i in range(model.inputs)]
        found = loop_margins(law, np.array(waits), np.array(dear))
        return found and found._replace(delay=found.delay * self.stride)

    def planned(self) -> Array | None:
        clock = self.state.clock[0]
        step = (clock.sample - clock.solved) // self.stride
        if step >= PLAN_LIFE or not self.modelled:
            return None
        return planned_inputs(self.state.planner, self.law.value, step)

    def settings(self) -> dict[str, Any]:
        model, stride = self.model, self.stride
        noise = model.noise if model else self._setup().known.noise
        measured: dict[str, Any] = {
            "spikes": int(self.state.estimator.screens["spikes"].sum()),
            "noise": (noise * self.limits.outputs["half"] * stride**0.5).tolist(),
        }
        if model and self.modelled:
            measured["stride"] = stride
            measured["dead_time"] = [stride * delay for delay in model.dead_times()]
            measured["response_time"] = stride * response_time(self.law.value, model)
        return measured

    def stored(self) -> dict[str, Any]:
        history = self.learner.history.extended(rows_since(self.state.log, self._rows_copied))
        memory = int(self.state.estimator.sensors["memory"].max())
        return stored_history(history, memory, self.stride) | stored_model(self.model)

    def restore(self, stored: Mapping[str, Any]) -> None:
        self.start_from(*history_in(stored), model_in(stored))

    def start_from(self, history: History, stride: int, model: FittedModel | None) -> None:
        """The model is run as it is. If there is none, one is fitted now."""
        self.stride = self.state.clock["stride"] = stride
        setup = self._setup()
        self.learner, self.keeper = Learner(history, setup), Keeper(setup.settings)
        if model:
            self.keeper.take_stored(as_saved(model, history, setup))
        elif history.total >= FEWEST_ROWS:
            self.keeper.take_stored(settled(history, setup))
        if not (self.learning or self.modelled):
            raise ValueError("it shows no effect of any input, so it cannot be frozen")
        if self.accepted:
            self.learner.take(self.accepted)
            self.state.trust.verdict["kept"] = self.keeper.is_binding(0)
            self._use(self.accepted.law, LONGEST, self.accepted.modelled)
