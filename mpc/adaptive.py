"""The default controller, in two tiers.

    every sample:   feedback → (the write) → prepare        compiled: see `control/sample.py`
                                 rows ↓          ↑ a law
    now and then:   history → learn → candidate → accept    plain NumPy: see `candidate.py`

This is the first tier. A `Steward` joins the two: it has a `Worker` do the learning, in its own
time, and a `Keeper` accept.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native.jit import Array, Kinds, bind, constant
from .._native.packing import Packed, pack
from . import settings
from .candidate import Candidate, Setup, rehearse
from .control import probe, sample
from .control.design import Preferences
from .control.diagnose import diagnose
from .control.estimator import foresee
from .control.forecast import forecast
from .control.law import LAW, Law, no_law, response_time
from .control.planner import dearness, planned_inputs
from .control.relays import allowed_levels
from .control.screen import is_overdue
from .control.state import STATUSES, State, empty_state
from .learning.fit import Known
from .learning.history import History
from .limits import Limits, directions, each
from .margins import LoopMargins, loop_margins
from .model.fitted import FittedModel
from .policy import Policy
from .relay import Relay
from .settings import LONGEST, PLAN_LIFE
from .steward import Calls, Steward
from .storage import history_in, model_in, stored_history, stored_model
from .tuning import Tuning
from .workers import Scheduled


def a_law() -> Any:
    """The kind of argument that a law is."""
    return Packed(LAW, pack(no_law(1, 0, 1))).argument


def entry_points(state: State) -> list[tuple[Any, Any, Kinds]]:
    """Each compiled function, the part of the state that it works on, and its other arguments."""
    return [
        (sample.feedback, state, (a_law, bool, constant, constant, int)),
        (sample.prepare, state, (a_law, constant)),
        (diagnose, state, (a_law, int)),
        (foresee, state.estimator, (a_law, int, int)),
        (sample.adopt, state, (a_law, int, bool)),
        (sample.nearest_place, state, (a_law,)),
        (sample.relocate, state, (a_law,)),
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
        self.state = state = empty_state(
            self.signals, relays, seed, tuning, learns, settings.DEFAULT
        )
        self.learning, self.stride, self._tuning = learns, tuning.stride or 1, tuning
        self.switched = list(relays)
        self.period = period
        self._status, self._driving = state.flags["status"], state.flags["driving"]
        verdict = state.trust.verdict
        self._trusted, self._confidence = verdict["trusted"], verdict["confidence"]
        self._faults = state.estimator.screens["fault"]
        calls = [bind(function, part, rest=rest) for function, part, rest in entry_points(state)]
        self._feedback, self._prepare, self._diagnose, self._foresee, *others = calls
        self.steward = Steward(state, Calls(*others), self._setup(), Scheduled(period))
        rehearse()

    def feedback(self, y: Array, ref: Array, width: int) -> int:
        return self._feedback(self.steward.law.argument, False, y, ref, width)

    def prepare(self, applied: Array) -> None:
        steward = self.steward
        news = self._prepare(steward.law.argument, applied)
        if self.learning:
            steward.arrived = steward.worker.poll() or steward.arrived
        if news:
            steward.count(news)
            if self.learning:
                steward.learn(news)

    def miss(self) -> None:
        signals, law = self.signals, self.steward.law.argument
        signals.d[:] = math.nan
        self._feedback(law, True, np.full(len(signals.ref[0]), math.nan), signals.ref[0], -1)
        if news := self._prepare(law, signals.u):
            self.steward.count(news)

    def _setup(self) -> Setup:
        tuning, outputs, inputs = self._tuning, self.limits.outputs, len(self.limits.inputs)
        noise = each("noise", tuning.noise, 0.0, len(outputs)) / outputs["half"] / self.stride**0.5
        dead_time = (tuning.dead_time or 0) // self.stride
        weights = each("weights", tuning.weights, 1.0, len(outputs))
        smoothness = each("smoothness", tuning.smoothness, 1.0, inputs)
        direction = directions(tuning.direction, len(outputs), inputs)
        learning = self.state.settings
        if self.switched:  # a relay's ripple is predicted by one set of dynamics
            learning = learning._replace(variation=0.0)
        return Setup(
            Known(inputs, noise, dead_time, tuning.window, tuning.epsilon),
            Preferences(weights / weights.max(), smoothness, tuning.horizon, direction),
            learning,
        )

    def drive(self, driving: bool) -> None:
        self._driving[0] = driving

    def allowed(self, u: Array) -> Array:
        return allowed_levels(self.state.relays, u)

    @property
    def law(self) -> Law:
        return self.steward.law.value

    @property
    def accepted(self) -> Candidate | None:
        return self.steward.keeper.accepted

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
        return self._diagnose(self.steward.law.argument, self.steward.worker.trouble)

    def forecast(self) -> tuple[Array, Array, Array] | None:
        if not (self.modelled and self.accepted):
            return None
        law, pending = self.law, self.state.estimator.coming
        coming = np.zeros((len(pending), law.design.horizon))
        for o, row in enumerate(coming):
            count = self._foresee(self.steward.law.argument, o, len(row))
            row[:count] = pending[o, :count]
        ahead, path, band = forecast(self.state, law, coming, self.accepted.ends)
        return ahead * self.stride, path, band

    def margins(self) -> LoopMargins | None:
        state, law, model = self.state, self.law, self.model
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
        return planned_inputs(self.state.planner, self.law, step)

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
            measured["response_time"] = stride * response_time(self.law, model)
        return measured

    def stored(self) -> dict[str, Any]:
        history = self.steward.history()
        memory = int(self.state.estimator.sensors["memory"].max())
        return stored_history(history, memory, self.stride) | stored_model(self.model)

    def restore(self, stored: Mapping[str, Any]) -> None:
        self.start_from(*history_in(stored), model_in(stored))

    def start_from(self, history: History, stride: int, model: FittedModel | None) -> None:
        self.stride = self.state.clock["stride"] = stride
        self.steward.start_from(history, self._setup(), model)
        if not (self.learning or self.modelled):
            raise ValueError("it shows no effect of any input, so it cannot be frozen")
