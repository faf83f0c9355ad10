"""Online SVM-MPC as in M. Topaloğlu's thesis (2014), chapter 6.

While the last one-step error is within ε, it takes one modified Newton step on the cost. Otherwise
it learns that sample, and applies a random input. The thesis's constants are for signals that
span 1; ours span 2.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..._native.jit import Array, bind, compiled, constant
from ..._native.vectors import clip
from ...optim import GoldenSection, modified_newton
from ..diagnosis import Diagnosis
from ..limits import Limits
from ..narx.history import empty_history
from ..narx.kernel import CLOCKS, GAUSSIAN, STEP_CLOCK
from ..narx.learner import Learner
from ..narx.rollout import empty_narx
from ..policy import Policy
from ..signals import give_command, take_applied, take_readings
from .cost import empty_cost
from .planner import Planner

SPAN = 2.0
SIGMA, C, HORIZON, MOVES, MOVE_WEIGHT = 3.0, 1000.0, 10, 2, 1e-4  # given in the thesis
LAGS, WINDOW, BARRIER, RIDGE, SEARCH_TOLERANCE = 4, 100, 1e-4, 1e-10, 1e-2  # left open there
INSIDE = 1 - 1e-3  # the barrier is infinite at a bound
WORK_PER_SECOND = 6e8  # multiply-adds that learning may use, for each second of the period
DEFAULT_PERIOD = 1e-3  # s, for each output
DIAGNOSES = {
    "probing": Diagnosis.EXPLORING,
    "control": Diagnosis.FINE,
    "failed": Diagnosis.UNSOLVED,
}


@compiled
def _enter(rows: Array, readings: Array, forecast: Array, prediction: Array, slot: int) -> float:
    """The forecast stands in for a missing reading. Return its largest error, or NaN if one is."""
    y, error, missing = rows[:, -len(readings) :], 0.0, False
    for o in range(len(readings)):
        prediction[o], absent = forecast[o], math.isnan(readings[o] - forecast[o])
        y[slot, o] = forecast[o] if math.isnan(readings[o]) else readings[o]
        error, missing = max(error, abs(y[slot, o] - forecast[o])), missing or absent
    return math.nan if missing else error


@compiled
def _start_inside(moves: Array) -> None:
    """Start each move from the last one of the plan before."""
    for move in moves:
        for i in range(len(move)):
            move[i] = clip(moves[-1, i], -INSIDE, INSIDE)


def _loss(epsilon: float, variance: float) -> tuple[float, float, float]:
    return SPAN * C, SPAN * epsilon, RIDGE


class Classic(Policy):
    def __init__(
        self, limits: Limits, seed: int, epsilon: float, hold: int, period: float | None
    ) -> None:
        if not 0 < epsilon < 1 or hold < 1:
            raise ValueError("epsilon must lie between 0 and 1, and hold be at least 1 sample")
        super().__init__(limits, HORIZON + 1)
        signals, self._status, self._started, self._sample = self.signals, "probing", False, 0
        self._prediction = np.zeros(len(limits.outputs))
        self._budget = WORK_PER_SECOND * (period or DEFAULT_PERIOD * len(limits.outputs))
        self._take_readings = bind(take_readings, signals, rest=(constant, constant, int, int))
        self._give_command = bind(give_command, signals)
        self._take_applied = bind(take_applied, signals, rest=(constant,))
        inputs, outputs, channels = len(limits.inputs), len(limits.outputs), sum(map(len, limits))
        width = LAGS * channels
        self.history = empty_history(2 * LAGS, channels, inputs)
        self.model = empty_narx(channels, outputs, LAGS, width, WINDOW)
        self.learner = Learner(self.history, self.model, WINDOW, 0, partial(_loss, epsilon))
        samples, self.learner.oldest_first = self.learner.samples, True
        samples.gaussian_map[:], samples.state["depth"] = np.eye(width), LAGS
        samples.weights.sharpness[:] = 0.5 / (SPAN * SIGMA) ** 2
        samples.weights.terms[:, GAUSSIAN] = 1.0
        self.cost = empty_cost(
            self.model, limits.inputs["rate"], MOVES, HORIZON, MOVE_WEIGHT, BARRIER
        )
        newton = modified_newton(MOVES * inputs, GoldenSection(SEARCH_TOLERANCE), iterations=1)
        self.planner = Planner(self.cost, newton, self.history, signals)
        self.planner.moves[:] = self.history.rows[:, :inputs] = signals.command
        self._epsilon, self._hold, self._held_until = SPAN * epsilon, hold, 0
        arrays = self.history.rows, signals.readings, self.planner.expected, self._prediction
        self._enter = bind(_enter, *arrays, rest=(int,))
        self._start_inside = bind(_start_inside, self.planner.moves)
        self._solved = False
        self._random = np.random.default_rng(seed)
        # With fewer samples than this, a small error is luck: the slope may have any sign.
        self._wrong, self._fewest = False, min(3 * width, WINDOW)

    def feedback(self, y: Array, ref: Array, width: int) -> int:
        if (rows := self._take_readings(y, ref, width, HORIZON + 1)) < 0:
            return rows
        if not self._started and np.isfinite(self.signals.readings).all():
            self.history.rows[:, self.history.inputs :], self._started = self.signals.readings, True
        if self._started:
            self._predict()
            self._decide(rows)
            self._give_command()
        return 0

    def prepare(self, applied: Array) -> None:
        known = self._take_applied(applied)
        if self._started:
            self._record(known)
            self._learn()
            self._sample += 1

    def miss(self) -> None:
        if self._started:
            self.signals.readings[:] = math.nan
            self._predict()
            self._record(self._take_applied(self.signals.u))
            self._sample += 1

    def _predict(self) -> None:
        self.planner.forecast(self._sample)
        error = self._enter(self._sample % len(self.history.rows))
        self._wrong = error > self._epsilon or (self.learner.used < self._fewest and error >= 0)

    def _decide(self, rows: int) -> None:
        sample, command, planner = self._sample, self.signals.command, self.planner
        if sample < self._held_until:
            return
        if self._wrong:
            command[:] = self._random.uniform(-1, 1, len(command))
            self._status, self._held_until = "probing", sample + self._hold
            return
        planner.prepare(sample, rows)
        self._start_inside()
        self._solved = planner.solve(sample)
        self._status = "control" if self._solved else "failed"
        command[:] = planner.moves[0] if self._solved else self.cost.previous

    def _record(self, known: bool) -> None:
        slot = self._sample % len(self.history.rows)
        self.history.rows[slot, : self.history.inputs] = self.signals.applied
        self.history.marks[slot].known = known

    def _learn(self) -> None:
        sample, marks = self._sample, self.history.marks
        if (
            self._wrong
            and not self.learner.busy
            and (not sample or marks[(sample - 1) % len(marks)].known)
        ):
            self.learner.samples.state["step_clock"] += 1
            self.learner.add(sample, 1, 1.0)
        if self.learner.busy:
            self.learner.work(self._budget)
            if not self.learner.busy:
                self.learner.publish()

    @property
    def started(self) -> bool:
        return self._started

    @property
    def status(self) -> str:
        return self._status

    @property
    def prediction(self) -> Array:
        return self._prediction

    @property
    def trusted(self) -> bool:
        return self._solved

    @property
    def model_size(self) -> int:
        return self.learner.support

    @property
    def diagnosis(self) -> int:
        return DIAGNOSES[self.status] if self._started else Diagnosis.WAITING

    def forecast(self) -> tuple[Array, Array, Array]:
        ahead, outputs = self.planner.path()
        return ahead, outputs, outputs * math.nan

    def planned(self) -> Array | None:
        return self.planner.planned(self._sample)

    def stored(self) -> dict[str, Any]:
        held = self.learner.held
        return {
            "rows": self.learner.samples.rows[held].reshape(
                -1, LAGS + 1, self.history.rows.shape[1]
            )
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        rows = stored["rows"]
        if rows.shape[1:-1] != (LAGS + 1,):
            raise ValueError("its arrays have wrong shapes")
        clocks = np.outer(np.eye(len(CLOCKS))[STEP_CLOCK], np.arange(len(rows)))
        self.learner.hold(rows.reshape(len(rows), -1), np.ones((len(rows), 1)), clocks)
        self.learner.rebuild()
        self.learner.work(math.inf)
        self.learner.publish()
