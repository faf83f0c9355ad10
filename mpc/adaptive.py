"""The default controller. Each sample: estimate, check the model, plan, probe, and then learn."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native.jit import Array, bind, compiled
from ..optim import optimiser
from . import estimator, settings, trust
from .estimator import Estimator, empty_estimator, move
from .excitation import Probe
from .limits import Limits, each
from .model.curves import straight
from .model.learning import Known
from .model.regressors import LONGEST
from .model.tape import CAPACITY, Tape
from .planning.design import MOVES, Wishes
from .planning.planner import Planner
from .policy import Policy
from .study import Brief, Findings, Study
from .tuning import Tuning

ITERATIONS, GOOD_ENOUGH = 3, 1e-6  # of Box, from the last plan; the share of the cost worth a step
WORK = 4e3  # multiply-adds in a microsecond
FEWEST = 8  # rows for a fit


class Adaptive(Policy):
    def __init__(self, limits: Limits, seed: int, tuning: Tuning) -> None:
        stride = tuning.stride or 1
        super().__init__(limits, LONGEST * stride + 1)
        inputs, disturbances, outputs = map(len, limits)
        self.stride, self.constants = stride, (constants := settings.DEFAULT)
        noise = each("noise", tuning.noise, 0.0, outputs) / limits.outputs["half"] / stride**0.5
        self._known = Known(noise, (tuning.dead_time or 0) // stride, tuning.window, tuning.epsilon)
        weights = each("weights", tuning.weights, 1.0, outputs)
        self._wishes = Wishes(weights / weights.max(), tuning.smoothness, tuning.horizon)
        self.tape = Tape(sum(map(len, limits)), outputs)
        self.estimator = estimate = empty_estimator(inputs + disturbances, outputs)
        self.prediction, self.checks = estimate.expected, trust.empty_checks(outputs)
        iterations = ITERATIONS if tuning.optimiser == "box" else 3 * ITERATIONS
        solver = optimiser(tuning.optimiser, MOVES * inputs, iterations, tuning.line_search, GOOD_ENOUGH)
        self.planner = Planner(limits, estimate, self.ref, solver, constants)
        random = np.random.default_rng(seed)
        self.probes = [Probe(i, self._known.dead_time, random, constants) for i in range(inputs)]
        self.findings: Findings | None = None
        self._curves, self._support = straight(len(estimate.now)), 0
        self._study: Study | None = None
        self._credit, self._fresh, self._due, self._memory = 0.0, 0, FEWEST, 10.0
        self._misfit, self._doubt, self._lost, self._probing = 0.0, math.inf, False, True
        problem = self.planner.problem
        self._sense = bind(estimator.sense, estimate, self.readings, constants)
        self._check = bind(trust.check, self.checks, estimate.sensors, constants, rest=(float,))
        self._amend = bind(estimator.amend, estimate, self.checks, problem.outputs)
        self._recall = bind(estimator.recall, estimate, self.tape.rows, rest=(int,))
        self._record = bind(_record, estimate, self.tape.rows, self.tape.weights, self.applied, rest=(int, bool))
        self._known_before, self._held = True, False

    def begin(self) -> None:
        now, problem = self.estimator.now, self.planner.problem
        now[:] = np.append(self.command, self.readings)
        problem.levels[:] = self.command
        memory = int(self.estimator.sensors["memory"].max())
        self.tape.extend(np.tile(now, (memory, 1)), 0.0, memory)

    def sense(self, sample: int) -> None:
        self._sense()
        if self._doubt < math.inf:
            self._misfit = self._check(self._memory)
            self._amend()
            error = math.sqrt(self._doubt + self._misfit**2) / self.constants.misfit
            self.confidence = 1 / (1 + error**2)
            self.trusted = error < (1.0 if self.trusted else 0.5)
            if self._misfit > self.constants.misfit and not self._lost and self.checks["telling"].max() > self.constants.persistence:
                self._forget()

    def decide(self, sample: int, rows: int) -> None:
        problem = self.planner.problem
        self.planner.follow()
        if self._doubt < math.inf and not self.planner.solve(rows, self.stride):
            self.status = "failed"
            return
        self.command[:], self.status = problem.levels[0], "control"
        self._held = self.planner.held()
        if self._probing:
            self._probe()

    def _probe(self) -> None:
        problem, now = self.planner.problem, self.estimator.now[-len(self.prediction) :]
        room = np.minimum(self.limits.outputs["ceiling"] - now, now - self.limits.outputs["floor"])
        blind = not self.estimator.sensors["read"].all()
        self._probing, self.status = any(probe.active for probe in self.probes), "probing"
        for i, probe in enumerate(self.probes):
            probe.advance(blind, room) if self.driving else probe.stop()
            base, now, rate = problem.levels[0, i], self.estimator.now[i], self.limits.inputs[i].rate * self.stride
            size = min(abs(probe.level), 1.0)
            self.command[i] = min(max(min(max(base, size - 1), 1 - size) + probe.level, -1.0, now - rate), 1.0, now + rate)
            problem.inputs[i].probe = self.command[i] - base

    def record(self, sample: int, known: bool) -> None:
        tape = self.tape
        if tape.length == CAPACITY:
            tape.cut(int(self.estimator.sensors["memory"].max()))
        self._record(tape.length, self._known_before)
        tape.length, self._fresh, self._known_before = tape.length + 1, self._fresh + 1, known

    def learn(self, sample: int, budget: float) -> None:
        if self._study is None:
            if self._fresh < self._due and not self._held:
                return
            self._start_study()
        study = self._study
        assert study
        self._credit = study.work(min(self._credit, 0.0) + budget / WORK)
        if study.findings and study.findings is not self.findings:
            self._adopt(study.findings)
        if study.curves:
            self._curves, self._support, self._study = study.curves, study.support, None

    def _start_study(self) -> None:
        tape, inputs = self.tape, len(self.command)
        data = tape.rows[: tape.length].copy(), tape.weights[: tape.length].copy()
        self._study = Study(Brief(*data, self._curves, self.findings, self._lost, inputs, self._known, self._wishes, self.constants))
        self._fresh = 0
        self._due = self.constants.refit * tape.length * (0.25 if self._probing else 1.0)

    def _adopt(self, findings: Findings) -> None:
        fit, responses, banks, seen, design = self.findings = findings
        seen, self._doubt = seen.any(axis=0), math.inf
        self.planner.problem.inputs["seen"] = seen
        y = self.tape.rows[: self.tape.length, -len(self.prediction) :]
        drift = 0.0 if design else abs(y.mean(axis=0) - y[0]).max()
        for probe, answered in zip(self.probes, seen, strict=True):
            probe.adopt(responses, design if answered else None, self._fresh, drift)
        self._probing |= any(probe.needed for probe in self.probes)
        if not design:
            return
        for ours, new in zip(self.estimator.curves, fit.curves, strict=True):
            ours[:] = new
        for o, (output, bank) in enumerate(zip(fit.outputs, banks, strict=True)):
            estimator.adopt(self.estimator, o, output, bank, self.tape.length - 2)
        self._recall(self.tape.length)
        shocks = np.array([each.shock for each in responses])
        self.planner.adopt(design, shocks, seen, fit.noise, self.constants)
        for i, state in enumerate(self.planner.problem.inputs):
            shown = self.tape.rows[: max(self.tape.length - self._fresh - design.times[i], 1), i]
            least, most = shown.min(), shown.max()
            room = self.constants.reach * max(most - least, self.constants.first_probe) / max(design.vague[i], 1e-3)
            state.least, state.most = least - room, most + room
        self._doubt = design.doubt[seen].max()
        self._memory = max(float(design.times[seen].max()), 10.0)
        self.reach = int(design.ahead.max()) * self.stride + 1
        if self._lost:
            self.checks[:], self._lost = 0, False

    def _forget(self) -> None:
        """The plant has changed: what came before is worth as little as its model has proved."""
        before = self.tape.length - int(self.checks["since"].max()) - 3
        tape, before = self.tape, max(before, 1)
        gains, inputs, old = 1 + self.checks["gain"], len(self.command), tape.rows[:before]
        stretch = np.append(np.ones(old.shape[1] - len(gains)), gains)
        stretch[:inputs] /= max(abs(gains).max(), 1.0)
        stretch[inputs:] = np.append(gains[:0], stretch[inputs:] / max(abs(gains).max(), 1.0))
        old[:] = old[-1] + stretch * (old - old[-1])
        self._curves = straight(len(stretch))
        for probe in self.probes:
            probe.restart()
        moves = (np.diff(tape.rows[: tape.length, : len(self.command)], axis=0) ** 2).sum(axis=1)
        old = moves[:before] @ tape.weights[:before].mean(axis=1) + 1e-12
        tape.weights[:before] *= min(self.constants.heritage * moves[before:].sum() / old, 1.0)
        self._lost, self._study, self._due = True, None, 0

    @property
    def model_size(self) -> int:
        return self._support

    @property
    def diagnosis(self) -> str:
        return ""

    def path(self) -> tuple[Array, Array]: ...
    def planned(self, sample: int) -> Array | None: ...

    def stored(self) -> dict[str, Any]:
        return {"rows": self.tape.rows[: self.tape.length], "weights": self.tape.weights[: self.tape.length], "stride": self.stride}

    def restore(self, stored: Mapping[str, Array]) -> None:
        self.tape.extend(stored["rows"], stored["weights"])
        for _ in range(8):
            self._due = 0
            self.learn(0, math.inf)
            self.learn(0, math.inf)


@compiled
def _record(
    estimator: Estimator, rows: Array, weights: Array, applied: Array, row: int, known: bool
) -> None:
    for i in range(len(applied)):
        move(estimator, i, applied[i])
    for channel in range(len(estimator.now)):
        rows[row, channel] = estimator.now[channel]
    for o in range(len(estimator.sensors)):
        weights[row, o] = 1.0 if known and estimator.sensors[o].read else 0.0
