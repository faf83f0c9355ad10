"""The default controller.

Before the command goes out: weigh the readings, plan, and add the probe.
After it: update the estimate, check the model, prepare the next plan, and learn.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native.jit import Array
from ..optim import optimiser
from . import settings
from .control import estimator
from .control.design import MOVES, Preferences
from .control.forecast import forecast
from .control.planner import FAILED, Planner
from .control.probe import Probe, for_relay
from .control.switching import Switching
from .control.trust import Trust
from .diagnosis import Diagnosis
from .learner import Learner, rehearse
from .learning.fit import Known
from .learning.history import CAPACITY, Tape
from .limits import Limits, each
from .model.regressors import LONGEST
from .model.storage import checked_tape
from .policy import PLAN_LIFE, Policy
from .relay import Relay
from .study import Findings
from .tuning import Tuning

ITERATIONS, GOOD_ENOUGH = 3, 1e-6  # from the last plan; the share of the cost worth a step
WORK = 4e3  # multiply-adds in a microsecond
HOLD = 4  # horizons, after which a still plant has nothing more to teach
ENDLESS = 1 << 62


class Adaptive(Policy):
    """It works in steps of `stride` samples, on their means."""

    def __init__(
        self, limits: Limits, seed: int, tuning: Tuning, relays: dict[int, Relay], learns: bool
    ) -> None:
        super().__init__(limits, LONGEST * (tuning.stride or 1) + 1)
        (inputs, disturbances, outputs), constants = map(len, limits), settings.DEFAULT
        self._tuning, self._constants, self._random = tuning, constants, np.random.default_rng(seed)
        self.estimator = estimate = estimator.empty_estimator(inputs + disturbances, outputs)
        self.trust, self.prediction = Trust(estimate.sensors, constants), estimate.expected
        choice = tuning.optimiser, MOVES * inputs, ITERATIONS, tuning.line_search, GOOD_ENOUGH
        signals = estimate, self.trust.checks, self.ref
        regulated = np.count_nonzero(each("weights", tuning.weights, 1.0, outputs))
        self.planner = Planner(limits, *signals, optimiser(*choice), int(regulated), constants)
        self.relays, self.learning = relays, learns
        self._switching = Switching(relays, limits, self.planner, estimate) if relays else None
        self.tape, self._unread = Tape(inputs, disturbances, outputs), estimate.sensors["unread"]
        calls = estimator.bound(estimate, self.readings, self.applied, self.tape, constants)
        self._weigh, self._enter, self._recall, self._record = calls
        self._behind, self._wary, self._measures = False, True, disturbances > 0
        self._start(tuning.stride or 1)
        rehearse()

    def _start(self, stride: int) -> None:
        tuning, outputs, self.stride = self._tuning, self.limits.outputs, stride
        noise = each("noise", tuning.noise, 0.0, len(outputs)) / outputs["half"] / stride**0.5
        known = Known(noise, (tuning.dead_time or 0) // stride, tuning.window, tuning.epsilon)
        weights = each("weights", tuning.weights, 1.0, len(outputs))
        smoothness = each("smoothness", tuning.smoothness, 1.0, len(self.command))
        preferences = Preferences(weights / weights.max(), smoothness, tuning.horizon)
        self.learner = Learner(self.tape, known, preferences, self._constants)
        self.probes = [
            Probe(
                i,
                self._random,
                for_relay(self._constants, len(self.relays[i].levels))
                if i in self.relays
                else self._constants,
            )
            for i in range(len(self.command))
        ]
        self._pool = np.zeros((stride, self.tape.rows.shape[1]))  # the samples of this step
        self._hold, self._stuck, self._prepared = CAPACITY, 0, None
        self._known, self._solved, self._probing = 1.0, -math.inf, True

    def begin(self) -> None:
        if not self.learning and not self.planner.design:
            raise RuntimeError("with learn=False, load() a model before the first sample")
        now, memory = self.estimator.now, self.estimator.sensors["memory"].max()
        now[:] = self._pool[:] = np.append(self.command, self.readings)
        self.planner.problem.levels[:], self.estimator.pending[:] = self.command, 0.0
        self.tape.extend(np.tile(now, (memory, 1)), 0.0)

    def decide(self, sample: int, rows: int) -> None:
        if due := self.stride == 1 or self._pool_readings(sample):
            self._behind = True
            if self._weigh() or self._wary:
                self._absorb()
            if rows:
                self._plan(sample, rows)
        if self._switching and rows:
            self._switching.switch(self.command, due and self.status != "failed")

    def _pool_readings(self, sample: int) -> bool:
        """Return whether a step has ended. Then `readings` are its means."""
        pool = self._pool[:, len(self.command) :]
        pool[sample % self.stride] = self.readings
        if ended := sample % self.stride == 0:
            self.readings[:] = np.nansum(pool, axis=0) / _or_nan(np.isfinite(pool).sum(axis=0))
        return ended

    def _absorb(self) -> None:
        """What can wait until the command has gone out, unless something is amiss."""
        if not self._behind:
            return
        self._behind, trust = False, self.trust
        self._enter()
        if self.planner.design:
            trust.check()
            if trust.changed and self.learning and not self.learner.changed:
                self.learner.start_over(trust.checks["since"].max(), trust.gains())
                for probe in self.probes:
                    probe.restart()
        self._wary = self._measures or trust.strained

    def _plan(self, sample: int, rows: int) -> None:
        planner = self.planner
        moved = planner.follow()
        if moved and self.status == "failed" and not planner.design:
            self._start(self.stride)
        if planner.design:
            afresh = moved or not self._behind or self._prepared is not planner.design
            self._stuck = planner.solve(rows, self.stride, afresh)
            if self._stuck == FAILED:
                self.status = "failed"
                return
        self._solved, self.status = sample, "unreachable" if self._stuck else "control"
        self.command[:] = planner.first
        if self._probing:
            self._probe()
        elif not planner.design:
            self.status = "failed"

    def _probe(self) -> None:
        outputs, y = self.limits.outputs, self.estimator.now[-len(self.prediction) :]
        blind, room = (
            bool(self._unread.any()),
            np.minimum(outputs["ceiling"] - y, y - outputs["floor"]),
        )
        missing = not np.isfinite(self.readings).all()
        self._probing, self.status = any(probe.active for probe in self.probes), "probing"
        for i, probe in enumerate(self.probes):
            if not self.driving:
                probe.stop()
            level = probe.advance(blind, missing, room) if self.driving else 0.0
            creep = probe.creep if self.driving and not blind else 0.0
            self.command[i] = self.planner.disturbed(i, level, creep, self.stride)

    def record(self, sample: int, known: bool) -> None:
        tape, planner = self.tape, self.planner
        self._absorb()
        if self.stride > 1:
            self._pool[sample % self.stride, : len(self.applied)] = self.applied
            if (sample + 1) % self.stride:
                return
            self.applied[:] = self._pool[:, : len(self.applied)].mean(axis=0)
        if tape.length == CAPACITY:
            tape.cut()
        hold = ENDLESS if self._probing else self._hold
        self.learner.count(self._record(tape.length, self._known, hold))
        tape.length, self._known = tape.length + 1, float(known)
        if planner.design:
            planner.prepare(self._constants.large_error)
            self._prepared = planner.design
        if self._switching:
            self._switching.record(self.driving, self.stride)

    def learn(self, sample: int, budget: float) -> None:
        if (sample + 1) % self.stride == 0:
            changed, eager = self.learner.changed, self._probing or self.planner.held()
            if findings := self.learner.work(budget * self.stride / WORK, eager):
                self._adopt(findings)
                if changed and findings.design:
                    self.trust.start_over()

    def _adopt(self, findings: Findings) -> None:
        fit, seen, _, predictors, design, reach, movement = findings
        if not design and self.trust.proved:
            return
        tape, seen, unexamined = self.tape, seen.sum(axis=0) > 0, self.learner.unexamined
        for probe, answered in zip(self.probes, seen, strict=True):
            probe.adopt(
                design if answered else None, unexamined, self.learner.known.dead_time, movement
            )
        self._probing |= any(probe.needed for probe in self.probes)
        self.planner.adopt(design, seen, fit.noise, reach)
        if not design:
            self.trust.trusted, self.trust.confidence, self._stuck = False, 0.0, 0
            self.estimator.sensors["deviation"] = [each.variance**0.5 for each in fit.outputs]
            return
        estimator.adopt(self.estimator, fit.curves, predictors, tape.length - 2)
        self._recall(tape.length)
        if self._switching:
            self._switching.adopt()
        tape.memory = int(self.estimator.sensors["memory"].max())
        waiting = any(probe.needed and not probe.design for probe in self.probes)
        doubt = math.inf if waiting else design.doubt[seen].max()
        delay, time = design.ahead[:, 0].max(), design.times[seen].max()
        self._hold = HOLD * int(design.ahead.max())
        self.trust.adopt(doubt, int(time), predictors)
        self.reach = min(
            int(delay + self._constants.foresight * max(time - delay, 4)) * self.stride + 1,
            len(self.ref),
        )

    @property
    def trusted(self) -> bool:
        return self.trust.trusted

    @property
    def confidence(self) -> float:
        return self.trust.confidence

    @property
    def modelled(self) -> bool:
        return self.planner.design is not None

    @property
    def model_size(self) -> int:
        return self.learner.support

    @property
    def diagnosis(self) -> int:
        if self.status == "failed":
            return Diagnosis.UNSOLVED if self.planner.design else Diagnosis.DEAD
        if complaint := self.trust.complaint():
            return complaint
        for o, unread in enumerate(self._unread.tolist()):
            if unread > estimator.LONGEST_SPIKE:
                return Diagnosis.BLIND.of(o)
        for i, probe in enumerate(self.probes):
            if probe.active and not (self.trusted and not self.driving):
                probed = Diagnosis.UNSURE if probe.design else Diagnosis.UNANSWERED
                return (probed if self.driving else Diagnosis.UNMOVED).of(i)
            if not probe.design:
                return Diagnosis.DEAD.of(i)
        if (design := self.planner.design) and design.ignored:
            return Diagnosis.DEAF.of(design.ignored[0])
        if self.status == "unreachable":
            spare = len(self.prediction) > len(self.command)
            return (Diagnosis.CONFLICT if spare else Diagnosis.SATURATED).of(self._stuck - 1)
        return Diagnosis.FINE if self.trusted else Diagnosis.UNTESTED

    def forecast(self) -> tuple[Array, Array, Array] | None:
        if not self.planner.design:
            return None
        self._absorb()
        past = self.tape.rows[: self.tape.length]
        ahead, path, band = forecast(self.planner, self.estimator, self.trust.checks, past)
        return ahead * self.stride, path, band

    def planned(self, sample: int) -> Array | None:
        step = (sample - self._solved) / self.stride
        return self.planner.level(int(step)) if step < PLAN_LIFE and self.planner.design else None

    def settings(self) -> dict[str, Any]:
        measured: dict[str, Any] = {"spikes": int(self.estimator.sensors["spikes"].sum())}
        findings, stride = self.learner.findings, self.stride
        noise = findings.fit.noise if findings else self.learner.known.noise
        measured["noise"] = (noise * self.limits.outputs["half"] * stride**0.5).tolist()
        if findings and findings.design:
            measured["stride"] = stride
            measured["dead_time"] = [
                stride * each for each in findings.fit.dead_times(self._constants)
            ]
            measured["response_time"] = stride * findings.design.response_time(findings.delays)
        return measured

    def stored(self) -> dict[str, Any]:
        rows, weights = (each[: self.tape.length] for each in (self.tape.rows, self.tape.weights))
        return {"rows": rows, "weights": weights, "stride": self.stride}

    def restore(self, stored: Mapping[str, Array]) -> None:
        *tape, stride = checked_tape(stored, len(self.prediction))
        self.tape.length = 0
        self.tape.extend(*tape)
        self._start(stride)
        self.learner.settle()
        assert self.learner.findings
        self._adopt(self.learner.findings)
        if not self.learning:
            if not self.planner.design:
                raise ValueError("it shows no effect of any input, so it cannot be frozen")
            for probe in self.probes:
                probe.needed, probe.creep = False, 0.0
        if self.planner.design:
            self.trust.vouch()
            self._probing = any(probe.needed for probe in self.probes)


def _or_nan(counts: Array) -> Array:
    return np.where(counts, counts, math.nan)
