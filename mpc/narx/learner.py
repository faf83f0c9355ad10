"""Fits the NARX model online: one support vector machine for each output, on shared samples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, bind, compiled, records
from ..._native.vectors import add_rows, dot, fill, multiply
from ...svm.dual import empty_dual
from ...svm.machine import Machine
from .history import History, gather
from .kernel import (
    GAUSSIAN,
    LAGS,
    LOAD,
    LOAD_CLOCK,
    PLANT,
    RIDGE,
    STEP_CLOCK,
    Points,
    Row,
    Weights,
    empty_points,
    empty_row,
    empty_weights,
    kernel_row,
)
from .rollout import (
    LANES,
    Narx,
    Trace,
    differentiate,
    empty_trace,
    output_index,
    predict,
    row_start,
)

Loss = Callable[[float], tuple[float, float, float]]  # a sample's own variance → C, ε, ridge

INSTALL_WORK = 300  # multiply-adds that a kernel entry is worth
YOUNG = 14.0  # steps over which a new sample's protection from eviction wears off
PERSISTENCE = 0.9  # an output's assumed slope on its last value, before there is a model
MODEL_ERROR = 0.0051  # of each step's change
FLOOR = 0.67  # of the sensor noise: the part of the error that is independent


class Samples(NamedTuple):
    """What was seen, and all that is derived from it."""

    rows: Array  # (slots, (past + 1) * channels) φ at full depth, then the row that it predicts
    noise: Array  # (slots, outputs) the sensors' standard deviation
    points: Points
    linear_map: Array  # (features, past * channels) L, on the newest `depth` rows
    gaussian_map: Array  # G
    weights: Weights
    nearest: Array  # (slots,) the squared distance, in the kernel's terms, to a newer sample
    lengths: Array  # (outputs, slots) the plant's kernel of each sample with itself
    gram: Array  # (outputs, slots, slots)
    theta: Array  # (outputs, slots)
    row: Row
    state: Records


@compiled
def _install(samples: Samples, model: Narx, trace: Trace, slot: int, count: int) -> None:
    """Work out a stored sample's features, and its kernel with the first `count` slots."""
    state, points, row, size = samples.state[0], samples.points, samples.row, model.size[0]
    rows, outputs, end = samples.rows[slot], len(model.bias), row_start(model, 0)
    phi = rows[end - state.depth * size.channels : end]
    for features, projection in (
        (points.linear, samples.linear_map),
        (points.gaussian, samples.gaussian_map),
    ):
        for f in range(len(features)):
            features[f, slot] = dot(phi, projection[f])
    if state.modelled:
        for j in range(end):
            trace.values[j] = rows[j]
        predict(model, trace, 1)
        differentiate(model, trace, 1)
    distances = samples.nearest[len(samples.rows) :]
    fill(distances, 0.0)
    for o in range(outputs):
        y, noise = output_index(model, 0, o), samples.noise[slot, o]
        change = rows[y] - rows[y - size.channels]
        points.targets[o, slot] = change if state.increments else rows[y]
        points.ridge[o, slot] = (FLOOR * noise) ** 2 + (MODEL_ERROR * change) ** 2
        points.noise[o, 0, slot] = noise
        for lag in range(1, LAGS + 1):
            slope = PERSISTENCE if lag == 1 else 0.0
            if state.modelled:
                index = output_index(model, -lag, o) - row_start(model, -size.depth)
                slope = trace.gradients[0, o, index]
            points.noise[o, lag, slot] = -noise * slope
        kernel_row(row, points, samples.weights, o, slot, count)
        gram, lengths = samples.gram[o], samples.lengths[o]
        lengths[slot] = row.plant[slot]
        for j in range(count):
            gram[slot, j] = gram[j, slot] = row.total[j]
            distances[j] += (lengths[slot] + lengths[j] - 2 * row.plant[j]) / noise**2
    steps, samples.nearest[slot] = points.clocks[STEP_CLOCK], math.inf
    for j in range(count):
        if j != slot and j != state.free:
            older = j if steps[j] < steps[slot] else slot
            samples.nearest[older] = min(samples.nearest[older], distances[j])


@compiled
def _most_redundant(samples: Samples, newest: int) -> int:
    """The older of the two most alike samples, unless it is young."""
    victim, least, steps = 0, math.inf, samples.points.clocks[STEP_CLOCK]
    for j in range(len(samples.rows)):
        youth = 1 + (YOUNG / (steps[newest] - steps[j] + 1e-9)) ** 2
        worth = (samples.nearest[j] + 1e-3) * youth
        if worth < least:
            victim, least = j, worth
    return victim


@compiled
def _publish(samples: Samples, model: Narx, newest: int, count: int) -> int:
    """Copy the support vectors to the model, and fold the other terms into its weights."""
    state, size, theta = samples.state[0], model.size[0], samples.theta
    points, weights, row = samples.points, samples.weights, samples.row
    kernel_row(row, points, weights, 0, newest, count)
    support, shares, vectors = row.total, row.plant[:count], 0
    for j in range(count):
        support[vectors], active = j, False
        for o in range(len(theta)):
            active |= theta[o, j] != 0
        vectors += active
    size.depth, size.features = state.depth, len(weights.sharpness)
    size.vectors, width = -(-vectors // LANES) * LANES, state.depth * size.channels
    fill(model.norms, 0.0)
    for f in range(size.features):
        scale = math.sqrt(weights.sharpness[f])
        for j in range(width):
            model.projection[f, j] = scale * samples.gaussian_map[f, j]
        for j in range(vectors):
            model.centres[f, j] = scale * points.gaussian[f, int(support[j])]
            model.norms[j] += model.centres[f, j] ** 2
        fill(model.centres[f, vectors:], 0.0)
    for o in range(len(theta)):
        terms, linear = weights.terms[o], row.scratch[: len(points.linear)]
        for j in range(count):
            shares[j] = theta[o, j] * (1 + terms[PLANT])
        for j in range(vectors):
            model.alpha[o, j] = terms[GAUSSIAN] * shares[int(support[j])]
        fill(model.alpha[o, vectors:], 0.0)
        multiply(linear, points.linear, shares, 0)
        for f in range(len(linear)):
            linear[f] *= weights.linear[o, f]
        fill(model.linear[o], 0.0)
        model.linear[o, width - len(theta) + o] = state.increments
        add_rows(model.linear[o, :width], linear, samples.linear_map)
        model.bias[o] += terms[LOAD] * dot(theta[o, :count], row.recent)
    return vectors


@compiled
def _store(samples: Samples, history: History, slot: int, sample: int, stride: int) -> None:
    gather(history, samples.rows[slot], sample, stride)
    state, clocks = samples.state[0], samples.points.clocks
    clocks[LOAD_CLOCK, slot], clocks[STEP_CLOCK, slot] = state.load_clock, state.step_clock


class Learner:
    """`add` a sample, `work` until it is no longer `busy`, then `publish` the model."""

    def __init__(
        self,
        history: History,
        model: Narx,
        window: int,
        linear: int,
        loss: Loss,
    ) -> None:
        (outputs, width), gaussian, slots = model.linear.shape, len(model.projection), window + 1
        points = empty_points(linear, gaussian, outputs, slots)
        clocks = dict.fromkeys(("load_clock", "step_clock"), float)
        self.samples = samples = Samples(
            np.zeros((slots, width + history.rows.shape[1])),
            np.ones((slots, outputs)),
            points,
            np.zeros((linear, width)),
            np.zeros((gaussian, width)),
            empty_weights(linear, gaussian, outputs),
            np.zeros(2 * slots),  # the second half is scratch
            np.zeros((outputs, slots)),
            np.zeros((outputs, slots, slots)),
            np.zeros((outputs, slots)),
            empty_row(points),
            records(**clocks, depth=int, free=int, increments=bool, modelled=bool),
        )
        samples.gram.fill(0.0)  # the first touch of a page is slow: have it now
        duals = map(empty_dual, samples.gram, samples.theta, strict=True)
        self.machines, self.model, self._loss = [Machine(dual) for dual in duals], model, loss
        for machine in self.machines:
            machine.dual.factor.fill(0.0)
        self._store = bind(_store, samples, history, rest=(int, int, int))
        self._install = bind(_install, samples, model, empty_trace(model, 1, 0), rest=(int, int))
        self._most_redundant = bind(_most_redundant, samples, rest=(int,))
        self._publish = bind(_publish, samples, model, rest=(int, int))
        self._free, self.oldest_first = samples.state["free"], False
        self.clear()

    @property
    def held(self) -> list[int]:
        """The slots that hold a sample, oldest first."""
        order = np.argsort(self.samples.points.clocks[STEP_CLOCK, : self.used]).tolist()
        return [slot for slot in order if slot != self._free[0]]

    def clear(self) -> None:
        """Forget every sample. The published model stays until the next `publish`."""
        self.used = self.newest = self.support = self._free[0] = 0
        self.rebuild()

    def hold(self, rows: Array, noise: Array, clocks: Array) -> None:
        """Take the newest of these samples, given oldest first, in place of all that it has."""
        samples, count = self.samples, min(len(rows), len(self.samples.rows) - 1)
        samples.rows[:count], samples.noise[:count] = rows[-count:], noise[-count:]
        samples.points.clocks[:, :count] = clocks[:, -count:]
        samples.state[["load_clock", "step_clock"]] = tuple(clocks[:, -1])
        self.used, self.newest, self._free[0] = count, count - 1, count

    def rebuild(self) -> None:
        """Start to learn the samples again, after a change to the maps or the weights."""
        for machine in self.machines:
            machine.clear()
        self._installed, self.busy = 0, self.used > 0

    def add(self, sample: int, stride: int, noise: Array | float) -> None:
        """Start to learn the model step that ends at this sample."""
        slots, slot = len(self.samples.rows), self._free.item()
        self._store(slot, sample, stride)
        self.samples.noise[slot] = noise
        self.newest, self.busy, self._free[0] = slot, True, slot + 1
        self.used = self._installed = max(self.used, slot + 1)
        if self.used == slots:
            self._free[0] = -1
        self._enter(slot)
        if self.used == slots:
            victim = (slot + 1) % slots if self.oldest_first else self._most_redundant(slot)
            self._free[0] = victim
            for machine in self.machines:
                machine.forget(victim)

    def work(self, budget: float) -> float:
        """Spend about `budget` multiply-adds, and return what is left."""
        while True:
            for machine in self.machines:
                if (budget := machine.settle(budget)) < 0:
                    return budget
            self.busy = self._installed < self.used
            if not self.busy or budget <= 0:
                return budget
            slot, self._installed = self._installed, self._installed + 1
            if slot != self._free[0]:
                self._enter(slot)
            budget -= INSTALL_WORK * (self._installed + 100) * len(self.machines)

    def publish(self) -> None:
        for o, machine in enumerate(self.machines):
            self.model.bias[o] = machine.bias
        self.support = self._publish(self.newest, self.used)

    def _enter(self, slot: int) -> None:
        self._install(slot, self._installed)
        samples = self.samples
        for o, machine in enumerate(self.machines):
            ridge = samples.points.ridge.item(o, slot) * samples.weights.terms.item(o, RIDGE)
            c, epsilon, ridge = self._loss(ridge)
            machine.add(slot, samples.points.targets.item(o, slot), -c, c, epsilon, ridge)
