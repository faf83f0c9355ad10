"""The default controller."""

import math

import numpy as np

from ..optim import BoxSettings, box_solver
from .learner import Structure
from .limits import Limits
from .policy import Capacity, Policy
from .probe import probe
from .survey import MAX_DELAY, MAX_STRIDE, Survey, survey
from .tuning import Tuning


class P:
    blocks = (1, 1, 1, 2, 2, 3, 5, 10)
    horizon = 28
    upools = (1, 1, 1, 1, 2, 2, 3, 4)
    ypools = (1, 1, 1, 1, 2, 2)
    level, diff, ydecay, push, udecay = 0.15, 1.0, 0.7, 1.0, 0.8
    gy, gdy, gu, gw = 0.7, 0.5, 0.5, 1.0
    gupools = (1, 1, 2, 4)
    plastic, load, fade, fade_load = 0.1, 0.1, 0.002, 0.01
    ridge, floor, eps, huber, active = 1.0, 3e-4, 0.05, 3.0, 0.03
    gain, gain2 = 0.1, 0.3
    lam, lam2, lamk = 0.05, 3.0, 5.0
    iters = 3
    jump, jump_load = 0.02, 0.3
    gate = 5.0
    l1 = 0.0


def pools(widths, delay, depth):
    rows, lag = np.zeros((len(widths), depth)), delay
    for row, width in zip(rows, widths, strict=True):
        row[lag : lag + width], lag = 1 / width, lag + width
    return rows[:, ::-1]


def structure(found: Survey, outputs: int) -> Structure:
    drivers = len(found.delays)
    channels, depth = drivers + outputs, max(max(found.delays) + sum(P.upools), sum(P.ypools))
    push = max(found.push.max(), 1e-3)
    rate = min(push, 1.0)
    linear, gaussian = [], []

    def put(where, channel, rows):
        block = np.zeros((len(rows), depth, channels))
        block[:, :, channel] = rows
        where.append(block)

    for i, delay in enumerate(found.delays):
        rows = pools(P.upools, delay, depth)
        put(linear, i, rows * P.push * push * P.udecay ** np.arange(len(rows))[:, None])
        put(
            gaussian, i, pools(P.gupools, delay, depth) * P.gu / math.sqrt(len(P.gupools) * drivers)
        )
    for o in range(drivers, channels):
        rows = pools(P.ypools, 0, depth)
        steps = rows[:-1] - rows[1:]
        put(linear, o, rows[:1] * P.level)
        put(linear, o, steps * P.diff * P.ydecay ** np.arange(len(steps))[:, None])
        put(
            gaussian,
            o,
            np.array([rows[0] * P.gy, (rows[0] - rows[2]) * P.gdy]) / math.sqrt(outputs),
        )
    return Structure(
        found.stride,
        np.vstack(linear),
        np.vstack(gaussian),
        (P.gw * rate) ** 2,
        P.plastic,
        (P.load * rate) ** 2,
        True,
    )


class Adaptive(Policy):
    def __init__(self, limits: Limits, seed: int, tuning: Tuning) -> None:
        channels, inputs, outputs = sum(map(len, limits)), len(limits.inputs), len(limits.outputs)
        depth = MAX_DELAY + sum(P.upools)
        capacity = Capacity(
            tuning.window,
            depth,
            10 * channels,
            P.blocks,
            P.horizon + MAX_DELAY,
            MAX_STRIDE,
            1 << 15,
        )
        settings = BoxSettings(
            max_iterations=P.iters,
            max_evaluations=P.iters + 2,
            max_inner_iterations=8 * inputs * 4,
            decrease_tolerance=1e-3,
            inner_accuracy=1e-3,
            initial_radius=2.0,
        )
        super().__init__(limits, capacity, box_solver(len(P.blocks) * inputs, settings), False)
        self.tuning, self.random = tuning, np.random.default_rng(seed)
        self.probe = probe(limits, self.command.copy(), self.random)
        next(self.probe)
        self.job = self.found = self.next_found = None
        self.ready, self.cursor, self.decided, self.next_survey = False, 0, -1, math.inf
        self.spread, self.residual, self.drift = (
            np.full(outputs, 0.01),
            np.zeros(outputs),
            np.zeros(outputs),
        )
        self.mask = len(self.y) - 1
        self.notes = np.zeros((len(self.y), 2))
        self.suspect, self.last_ref = None, np.zeros(outputs)
        self.lspread = self.spread

    def sense(self, sample: int) -> None:
        y, mask, s = self.y, self.mask, self.planner.stride
        outputs = y.shape[1]
        reading, last = self.readings[-outputs:], y[(sample - 1) & mask]
        if self.ready:
            expected = self.planner.forecast(sample).copy()
            before = self.cost.trace.values[: self.model.linear.shape[1]][-outputs:]
            change = expected - before
            self.prediction[:] = last + change / s
        else:
            self.prediction[:] = last
        y[sample & mask] = np.where(np.isnan(reading), self.prediction, reading)
        if not self.ready:
            return
        mean = y[np.arange(sample - s + 1, sample + 1) & mask].mean(axis=0)
        r = mean - expected
        self.spread *= np.exp(0.03 / s * np.sign(abs(r) - 0.675 * self.spread))
        self.spread[:] = np.maximum(self.spread, 1e-5)
        scale = np.hypot(np.maximum(self.spread, P.floor), 0.1 * change)
        self.drift += (r / scale - self.drift) * 0.4 / s
        alarm = np.clip(abs(self.drift) - 1.0, 0, 1)
        self.model.offset[:] += (P.gain + P.gain2 * alarm) / s * r
        self.notes[sample & mask] = min((abs(change) / scale).max() / 3, 1) ** 2, alarm.max()

    def decide(self, sample: int, rows: int) -> None:
        if self.probe is not None:
            try:
                self.command[:] = self.probe.send(self.y[sample & self.mask])
                return
            except StopIteration as stop:
                self.pace, self.noise = stop.value
                self.probe, self.next_survey = None, sample
                self.command[:] = self.u[0]
        if not self.ready:
            return
        planner, cost = self.planner, self.cost
        s = planner.stride
        if (
            sample < self.decided + s
            and not (abs(self.ref[0] - self.last_ref) > 0.02 * self.limits.outputs["half"]).any()
        ):
            return
        self.last_ref[:] = self.ref[0]
        self.decided = sample
        planner.prepare(sample, rows)
        steps = cost.settings["steps"][0]
        planner.moves[:] = planner.moves[cost.block[np.cumsum((1, *P.blocks[:-1]))]]
        delay = min(self.found.delays)
        error = abs(cost.goals["reference"][delay : delay + 8] - self.y[sample & self.mask]).max(
            axis=0
        )
        calm = 1 / (1 + ((error / (P.lamk * np.maximum(self.spread, P.floor))) ** 2).max())
        push = self.found.push.max(axis=0)[: len(self.command)]
        cost.moves["weight"] = np.tile((P.lam + P.lam2 * calm) * push**2, len(P.blocks))
        solved = math.isfinite(planner.solve())
        self.status = "control" if solved else "failed"
        self.command[:] = planner.moves[0] if solved else cost.previous

    def learn(self, sample: int, budget: float) -> None:
        if self.job is None and sample >= self.next_survey:
            self.job = survey(
                self.history, self.y.shape[1], sample, sample, max(1, self.pace // 30)
            )
            self.next_survey = 2 * sample if sample < 600 * self.planner.stride else math.inf
        if self.job is not None:
            try:
                for _ in range(4):
                    next(self.job)
            except StopIteration as stop:
                self.job, self.next_found = None, stop.value
                self.learner.restart(structure(stop.value, self.y.shape[1]))
                self.cursor = max(sample - 400 * stop.value.stride, 2 * stop.value.stride)
                self.lspread = stop.value.spread.copy()
        found = self.next_found or self.found
        if found is None:
            return
        learner, s = self.learner, found.stride
        while budget > 0 and (learner.busy or self.cursor <= sample):
            if not learner.busy:
                n = self.cursor
                change = abs(self.y[n & self.mask] - self.y[(n - s) & self.mask])
                sigma = np.hypot(np.maximum(self.lspread, P.floor), P.active * change)
                ridge = P.ridge * sigma**2
                activity, alarm = (0.3, 0) if self.next_found else self.notes[n & self.mask]
                losses = zip(P.huber * sigma / ridge, P.eps * sigma, ridge, strict=True)
                learner.add(
                    n,
                    list(losses),
                    math.exp(-P.fade * activity - P.jump * alarm),
                    math.exp(-P.fade_load - P.jump_load * alarm),
                )
                self.cursor += s
            budget = learner.work(budget - 2e4)
        if not learner.busy and self.cursor > sample:
            learner.publish()
            if self.next_found:
                self.found, self.next_found, self.ready = found, None, True
                self.spread = self.lspread
                self.planner.stride = s
                self.model.offset[:] = 0
                self.cost.settings["steps"] = P.horizon + max(found.delays)
                self.planner.reach = (P.horizon + max(found.delays)) * s + 1
