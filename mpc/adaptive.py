"""The default controller: probe once, then plan on a model that keeps itself up to date."""

import math
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._native.jit import Array, bind
from ..optim import EXACT_HESSIAN, optimiser
from . import observer
from .features import DEPTH, feature_counts, rescale
from .limits import Limits, each
from .modeller import Modeller, loss
from .observer import empty_observer
from .policy import Capacity, Policy
from .probe import probe
from .screen import empty_sensors
from .survey import CONVINCING, Survey, survey
from .tuning import MAX_DELAY, MAX_STRIDE, Tuning
from .watch import CHANGED, FLAT, STUCK, UNPROVED, UNREACHABLE, WRONG, Watch
from .weighing import empty_habits, weigh

RECENT = 50  # steps from which a changed plant is learned afresh
LOOK_EVERY = 40  # samples between surveys, while something else drives and there is no model
MOST_ATTEMPTS = 4  # probes in a row that give no model to trust
BLOCKS = 1, 1, 1, 2, 2, 3, 5, 13  # steps that each move of a plan lasts
MEMORY = 1 << 16  # samples of history
ITERATIONS, GOOD_ENOUGH = 3, 1e-3  # of Box, from the last plan; the share of the cost worth a step


class Adaptive(Policy):
    def __init__(self, limits: Limits, seed: int, tuning: Tuning) -> None:
        inputs, disturbances, outputs = map(len, limits)
        features = feature_counts(inputs + disturbances, outputs)
        blocks = tuple(
            b for b, end in zip(BLOCKS, np.cumsum(BLOCKS), strict=True) if end - b < tuning.horizon
        )
        horizon = blocks, tuning.horizon + MAX_DELAY, MAX_STRIDE
        capacity = Capacity(tuning.window, MAX_DELAY + DEPTH, *features, *horizon, MEMORY)
        iterations = ITERATIONS if tuning.optimiser == "box" else 3 * ITERATIONS
        choice = tuning.optimiser, len(blocks) * inputs, iterations, tuning.line_search
        solver = optimiser(*choice, decrease_tolerance=GOOD_ENOUGH)
        super().__init__(limits, capacity, solver, partial(loss, tuning.epsilon))
        self.learner.samples.state["increments"] = True
        self.cost.settings["exact"] = tuning.optimiser in EXACT_HESSIAN
        self.tuning, self._random = tuning, np.random.default_rng(seed)
        self.sensors = empty_sensors(disturbances + outputs)
        self._noise = self.sensors["noise"][-outputs:]
        noise = each("noise", tuning.noise, 0.0, outputs)
        self.sensors["stated"][-outputs:] = noise / limits.outputs["half"]
        self.observer = estimate = empty_observer(inputs, disturbances, outputs)
        self.modeller = Modeller(self.history, self.sensors, self.learner, tuning, self._publish)
        self.found: Survey | None = None  # the structure of the model in use
        habits = empty_habits(inputs)
        self._push, self._weights = habits["push"], each("weights", tuning.weights, 1.0, outputs)
        self._weights /= self._weights.max()
        signals = estimate, self.cost, self.history
        inflow = self.sensors, self.readings, self.expected
        self._sense = bind(observer.sense, *signals, *inflow, rest=(int, int, bool))
        self._restart = bind(observer.restart, *signals, rest=(int, int))
        self._rebase = bind(observer.rebase, estimate, self.cost, rest=(bool,))
        weighing = self.planner.plan, habits, self._weights
        self._weigh = bind(weigh, estimate, self.cost, *weighing, rest=(int,))
        self._watch = Watch(estimate, self.cost, self.planner.plan, self._push)
        self._stepped = self._settled = 0  # the latest model step, and reading beyond doubt
        self._since = self._next_look = 0  # where probing or watching began, and when to survey it
        self._probe: Generator[Array, None, int] | None = None
        self._now, self._attempts = np.zeros(outputs), 0
        for _ in survey(self.history, outputs, 0, 30, 1, tuning):  # numpy's first calls are slow
            pass

    def sense(self, sample: int) -> None:
        stride = self.planner.stride
        step_ends = self.found is not None and sample >= self._stepped + stride
        if not self._sense(sample, stride, step_ends):
            self._settled = sample
        if step_ends:
            self._stepped = sample
        elif sample == 0 and self.found:
            self._restart(sample, stride)

    def decide(self, sample: int, rows: int) -> None:
        planner = self.planner
        jumped = planner.follow()
        if jumped and self.status == "failed" and self.found is None:
            self._attempts = 0
        if self._explore(sample) or self.found is None:
            self.status = "probing" if self._attempts <= MOST_ATTEMPTS else "failed"
            return
        if sample != self._stepped:
            if not jumped:
                return
            self._restart(sample, planner.stride)
            self.modeller.rephase(sample)
            self._stepped = sample
        planner.prepare(sample, rows)
        self._weigh(min(self.found.delays))
        if not planner.solve(sample):
            self.status, self.command[:] = "failed", self.cost.previous
            self.observer.state[0] = 0.0
            self._restart(sample, planner.stride)
            return
        self.command[:] = planner.moves[0]
        verdict = self._watch.judge(jumped, self.driving)
        self.status = "unreachable" if verdict in (UNREACHABLE, STUCK, UNPROVED) else "control"
        self.trusted = self._watch.trusted
        self._attempts *= not self.trusted
        if verdict == CHANGED:
            since = max(sample - RECENT * planner.stride, 0)
            self.modeller.start_over(since, planner.stride, CONVINCING)
        elif verdict == STUCK:
            self.modeller.review_again()
        elif (verdict == WRONG and self.driving) or verdict == FLAT:
            self._start_probe(sample)
        elif verdict == UNPROVED and self._attempts < MOST_ATTEMPTS:
            errors = self.y[sample % len(self.y)] - self.cost.goals["reference"][0]
            self._start_probe(sample, int(np.argmax(self._weights * errors**2)))

    def learn(self, sample: int, budget: float) -> None:
        self.modeller.work(sample, self._settled, budget)

    def _explore(self, sample: int) -> bool:
        """Gather data for a new model, by probing or by watching. Return whether it is probing."""
        if not self.driving:
            self._probe = None
        if self.modeller.found is None and self._probe is None and not self.modeller.reviewing:
            if self.driving and self._attempts <= MOST_ATTEMPTS:
                self._start_probe(sample)
            elif sample >= self._next_look:
                self._next_look = sample + LOOK_EVERY + min(sample // 4, 10 * LOOK_EVERY)
                if sample >= LOOK_EVERY * len(self.command):
                    self.modeller.start_over(0, 1, 2 * CONVINCING)
        if self._probe is None:
            return False
        self._now[:] = self.y[sample % len(self.y)]
        try:
            self.command[:] = next(self._probe)
        except StopIteration as stop:
            self._probe, self.command[:] = None, self._home
            self.found = None
            if stop.value:
                stride = min(stop.value // 24 + 1, MAX_STRIDE)
                self.modeller.start_over(self._since, stride, -math.inf)
            else:
                self.modeller.abandon()
                self._attempts += MOST_ATTEMPTS
        return True

    def _start_probe(self, sample: int, heeded: int | None = None) -> None:
        lately = np.arange(sample - 20 * self.planner.stride if self.found else sample - 1, sample)
        self._home, self._since = self.u[lately % len(self.u)].mean(axis=0).clip(-1, 1), sample
        self._probe = probe(self.limits, self._home, self._now, self._noise, self._random, heeded)
        self._attempts, self.trusted = self._attempts + 1, False

    def _publish(self, found: Survey, sample: int) -> None:
        old, state = self.found, self.learner.samples.state
        if old and found[:2] == old[:2] and state["modelled"][0]:
            self._rebase(False)
            self.learner.publish()
            self._rebase(True)
        else:
            self.learner.publish()
            state["modelled"], self._stepped, self.observer.state[0] = True, sample, 0.0
            steps = self.cost.settings["steps"] = self.tuning.horizon + max(found.delays)
            self.planner.stride, self.planner.reach = found.stride, steps * found.stride + 1
            self._restart(sample, found.stride)
            self.modeller.rephase(sample)
            self._watch.reset()
        if found is not old:
            push = (self._weights @ found.push**2)[: len(self._push)]
            self.found = found
            self._push[:] = np.maximum(push, 1e-2 * push.max() + 1e-10) * self.tuning.smoothness

    def remembered(self) -> dict[str, Any]:
        found = self.modeller.found
        return {**found._asdict(), "weights": self.learner.samples.weights.every} if found else {}

    def resume(self, stored: Mapping[str, Array]) -> None:
        stretch, weights = stored["stretch"], self.learner.samples.weights
        drivers, outputs = np.split(stretch, [-len(self._now)])
        stride, delays = int(stored["stride"]), tuple(map(int, stored["delays"]))
        within = 0 < stride <= MAX_STRIDE and 0 <= min(delays) <= max(delays) <= MAX_DELAY
        if not within or len(delays) != len(drivers) or stored["weights"].min() <= 0:
            raise ValueError("its settings are out of range")
        push = stored["push"] * outputs[:, None] / drivers
        found = Survey(stride, delays, float(stored["response"]), push, float(stored["evidence"]))
        weights.every[:] = stored["weights"]
        rescale(weights, stretch)
        tuned = weights.every.copy()
        self._noise[:] = self.learner.samples.noise[self.learner.newest] * math.sqrt(stride)
        for _ in range(3):  # the samples' shared noise follows from the model that they give
            self.modeller.resume(found, tuned)
        self.observer.state[0] = self.model.offset[:] = 0.0
        self._watch.trusted = self.trusted = True

    def settings(self) -> dict[str, Any]:
        measured: dict[str, Any] = {"noise": (self._noise * self.limits.outputs["half"]).tolist()}
        if found := self.found:
            measured["stride"] = found.stride
            measured["dead_time"] = [delay * found.stride for delay in found.delays]
            measured["response_time"] = found.response * found.stride
        return measured | {"spikes": int(self.sensors["spikes"].sum())}
