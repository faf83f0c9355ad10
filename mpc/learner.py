"""Fits the NARX model online: one support vector machine for each output, on shared samples.

With l = Lφ and z = Gφ, the kernel between a new sample and an older sample i is

    (l·lᵢ + g exp(−|z − zᵢ|²)) (1 + p freshᵢ) + s recentᵢ

`fresh` and `recent` start at 1 and fade as samples arrive, each by a factor common to all, which
makes them kernels too. They let the plant's dynamics (p) and an unmeasured load (s) drift: old
samples then explain the shape of the plant, and new ones its present state.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..optim.jit import Array, Records, bind, compiled, records
from ..optim.vectors import add_rows, assign, dot, exp, fill, multiply
from ..svm.dual import empty_dual
from ..svm.kernels import squared_distances
from ..svm.machine import Machine
from .history import History, gather
from .narx import LANES, Narx

FADED = 1e-12


class Structure(NamedTuple):
    """What the model sees. L and G have the shape (features, depth, channels), oldest row first."""

    stride: int  # samples in a model step
    linear: Array  # L
    gaussian: Array  # G
    gaussian_weight: float = 1.0  # g
    plasticity: float = 0.0  # p
    load_weight: float = 0.0  # s
    increments: bool = False  # learn each output's change, rather than its value


class Samples(NamedTuple):
    linear_map: Array  # (features, depth * channels) L
    gaussian_map: Array  # G
    linear: Array  # (features, slots) l
    gaussian: Array  # z
    fresh: Array  # (slots,)
    recent: Array  # (slots,)
    nearest: Array  # (slots,) the squared distance, in the kernel's terms, to a newer sample
    lengths: Array  # (slots,) l·l + g
    gram: Array  # (slots, slots)
    theta: Array  # (outputs, slots)
    rows: Array  # ((depth + 1) * channels,) φ of the newest sample, then the row that it predicts
    targets: Array  # (outputs,) of the newest sample
    work: Array  # (3, the longer of slots and features)
    state: Records


@compiled
def _enter(
    samples: Samples, history: History, sample: int, slot: int, fade: float, fade_load: float
) -> None:
    state, channels = samples.state[0], history.rows.shape[1]
    used, width = max(state.used, slot + 1), state.depth * channels
    rows = samples.rows[: width + channels]
    gather(history, rows, sample, state.stride)
    for o in range(len(samples.targets)):
        j = len(rows) - len(samples.targets) + o
        samples.targets[o] = rows[j] - (rows[j - channels] if state.increments else 0.0)
    linear, gaussian = samples.work[0, : state.linear], samples.work[1, : state.gaussian]
    multiply(linear, samples.linear_map, rows[:width], 0)
    multiply(gaussian, samples.gaussian_map, rows[:width], 0)
    for f in range(len(linear)):
        samples.linear[f, slot] = linear[f]
    for f in range(len(gaussian)):
        samples.gaussian[f, slot] = gaussian[f]
    kernel, fresh, recent = samples.gram[slot, :used], samples.fresh, samples.recent
    squared_distances(kernel, samples.gaussian, gaussian)
    weight, plasticity, load_weight = state.gaussian_weight, state.plasticity, state.load_weight
    for i in range(used):
        kernel[i] = weight * exp(-kernel[i])
        fresh[i] = fresh[i] * fade if fresh[i] > FADED else 0.0
        recent[i] = recent[i] * fade_load if recent[i] > FADED else 0.0
    add_rows(kernel, linear, samples.linear)
    length = samples.lengths[slot] = kernel[slot]
    fresh[slot] = recent[slot] = 1.0
    for i in range(used):
        samples.nearest[i] = min(samples.nearest[i], length + samples.lengths[i] - 2 * kernel[i])
        kernel[i] = kernel[i] * (1 + plasticity * fresh[i]) + load_weight * recent[i]
    for i in range(used):
        samples.gram[i, slot] = kernel[i]
    samples.nearest[slot], state.used = math.inf, used


@compiled
def _most_redundant(samples: Samples) -> int:
    """The older of the two most alike samples, with a lean towards stale ones."""
    victim, least = 0, math.inf
    for i in range(samples.state[0].used):
        worth = samples.nearest[i] * (samples.fresh[i] + 0.01) / (1.0001 - samples.recent[i])
        if worth < least:
            victim, least = i, worth
    return victim


@compiled
def _publish(samples: Samples, model: Narx) -> int:
    """Copy the support vectors to the model, and fold the other terms into its weights."""
    state, size, theta = samples.state[0], model.size[0], samples.theta
    size.depth, size.features, count = state.depth, state.gaussian, 0
    width, outputs = state.depth * size.channels, len(theta)
    weights, linear = samples.work[0, : state.used], samples.work[1, : state.linear]
    support = samples.work[2]
    for i in range(state.used):
        support[count], active = i, False
        for o in range(outputs):
            active |= theta[o, i] != 0
        count += active
    size.vectors = -(-count // LANES) * LANES
    fill(model.norms, 0.0)
    for f in range(state.gaussian):
        assign(model.lens[f, :width], samples.gaussian_map[f])
        for j in range(count):
            model.centres[f, j] = samples.gaussian[f, int(support[j])]
            model.norms[j] += model.centres[f, j] ** 2
        fill(model.centres[f, count : size.vectors], 0.0)
    for o in range(outputs):
        for i in range(state.used):
            weights[i] = theta[o, i] * (1 + state.plasticity * samples.fresh[i])
        for j in range(count):
            model.alpha[o, j] = state.gaussian_weight * weights[int(support[j])]
        fill(model.alpha[o, count:], 0.0)
        multiply(linear, samples.linear, weights, 0)
        fill(model.linear[o], 0.0)
        model.linear[o, width - outputs + o] = state.increments
        add_rows(model.linear[o, :width], linear, samples.linear_map)
        model.bias[o] += state.load_weight * dot(theta[o, : state.used], samples.recent)
    return count


class Learner:
    """`add` a sample, `work` until it is learned, then `publish` the model."""

    def __init__(
        self, history: History, model: Narx, window: int, features: int, oldest_first: bool
    ) -> None:
        (outputs, width), slots = model.linear.shape, window + 1
        state = records(
            **dict.fromkeys(("stride", "depth", "linear", "gaussian", "used"), int),
            **dict.fromkeys(("gaussian_weight", "plasticity", "load_weight"), float),
            increments=bool,
        )
        shapes = [(features, width)] * 2 + [(features, slots)] * 2 + [slots] * 4
        shapes += [(slots, slots), (outputs, slots), width + history.rows.shape[1], outputs]
        arrays = [*map(np.zeros, shapes), np.zeros((3, max(slots, features))), state]
        self.samples = samples = Samples(*arrays)
        self.machines = [Machine(empty_dual(samples.gram, theta)) for theta in samples.theta]
        self.model, self.window, self._oldest_first = model, window, oldest_first
        self._enter = bind(_enter, samples, history, rest=(int, int, float, float))
        self._most_redundant = bind(_most_redundant, samples)
        self._publish = bind(_publish, samples, model)
        self.count = self.free = self.support = 0
        self.busy = False

    def restart(self, structure: Structure) -> None:
        """Forget every sample. The published model stays until the next `publish`."""
        samples, (stride, linear, gaussian, *weights) = self.samples, structure
        depth, channels = gaussian.shape[1:]
        for store, rows in ((samples.linear_map, linear), (samples.gaussian_map, gaussian)):
            store[: len(rows), : depth * channels] = rows.reshape(len(rows), depth * channels)
        samples.state[0] = stride, depth, len(linear), len(gaussian), 0, *weights
        for machine in self.machines:
            machine.clear()
        self.count = self.free = 0
        self.busy = False

    def add(
        self,
        sample: int,
        losses: Sequence[tuple[float, float, float]],
        fade: float = 1.0,
        fade_load: float = 0.0,
    ) -> None:
        """Start to learn the step that ends at this sample, with each output's C, ε and ridge."""
        slot = self.free
        self._enter(sample, slot, fade, fade_load)
        targets = self.samples.targets.tolist()
        for machine, y, (c, epsilon, ridge) in zip(self.machines, targets, losses, strict=True):
            machine.add(slot, y, -c, c, epsilon, ridge)
        self.count, self.busy = self.count + 1, True
        self.free = self.count % (self.window + 1)
        if self.count > self.window:
            if not self._oldest_first:
                self.free = self._most_redundant()
            for machine in self.machines:
                machine.forget(self.free)

    def work(self, budget: float) -> float:
        """Spend about `budget` multiply-adds, and return what is left."""
        for machine in self.machines:
            if (budget := machine.settle(budget)) < 0:
                return budget
        self.busy = False
        return budget

    def publish(self) -> None:
        for o, machine in enumerate(self.machines):
            self.model.bias[o] = machine.bias
        self.support = self._publish()
