"""Finds the best plan for the model, from the present and the coming references."""

import math

import numpy as np

from ..._native.jit import Array, bind, compiled
from ..._native.vectors import assign, clip
from ...optim import Optimiser, Stop
from ..limits import Limits
from ..narx.history import History, gather
from ..narx.rollout import output_index, predict, row_start
from ..policy import PLAN_LIFE
from .cost import Cost

APPROACH = 0.75  # the share of the way to a soft limit that one plan may go: the model may be off


@compiled
def solve(cost: Cost, optimiser: Optimiser, plan: Array, low: Array, high: Array) -> float:
    """Improve the plan in place. Return its cost, or NaN if the solve failed."""
    result = optimiser.minimise(cost, plan, low, high)
    return math.nan if result.stop == Stop.NOT_FINITE else result.value


@compiled
def load(cost: Cost, history: History, sample: int, steps: int) -> None:
    """Put the past into the trace, and hold the disturbances over the steps to come."""
    model, values = cost.model, cost.trace.values
    channels, now = model.size[0].channels, row_start(model, 0)
    gather(history, values[row_start(model, -model.size[0].depth) : now], sample, 1)
    for channel in range(history.inputs, channels - len(model.bias)):
        for k in range(steps):
            values[now + k * channels + channel] = values[now - channels + channel]


@compiled
def _forecast(cost: Cost, history: History, out: Array, sample: int) -> None:
    load(cost, history, sample - 1, 0)
    predict(cost.model, cost.trace, 1)
    assign(out, cost.trace.values[output_index(cost.model, 0, 0) :])


@compiled
def _prepare(
    cost: Cost,
    history: History,
    limits: Limits,
    ref: Array,
    bounds: Array,
    sample: int,
    rows: int,
) -> None:
    steps, inputs = cost.settings[0].steps, history.inputs
    load(cost, history, sample, steps)
    for o in range(len(limits.outputs)):
        output, now = limits.outputs[o], cost.trace.values[output_index(cost.model, -1, o)]
        low = max(output.floor, now + APPROACH * (output.floor - now))
        high = min(output.ceiling, now + APPROACH * (output.ceiling - now))
        for k in range(steps):
            goal, wanted = cost.goals[k, o], ref[min(k + 1, rows - 1), o]
            goal.low, goal.high = low, high
            goal.reference = clip((wanted - output.centre) / output.half, goal.low, goal.high)
    assign(cost.previous, history.rows[(sample - 1) % len(history.rows)])
    # Later moves may go as far as the rate limit carries an input by the middle of their block.
    move, first, middle_before = 0, 0, -1.0
    for k in range(1, steps + 1):
        if k == steps or cost.block[k] != move:
            middle = first if k == steps else (first + k - 1) / 2
            for i in range(inputs):
                v, rate = move * inputs + i, limits.inputs[i].rate
                bounds[0, v] = clip(cost.previous[i] - rate * (middle + 1), -1.0, 1.0)
                bounds[1, v] = clip(cost.previous[i] + rate * (middle + 1), -1.0, 1.0)
                cost.moves[v].limit = rate * (middle - middle_before)
            move, first, middle_before = move + 1, k, middle


class Planner:
    def __init__(
        self, cost: Cost, optimiser: Optimiser, history: History, limits: Limits, ref: Array
    ) -> None:
        self.cost = cost
        self.plan = np.zeros(len(cost.moves))
        self.moves = self.plan.reshape(-1, history.inputs)
        self.bounds = np.zeros((2, len(self.plan)))
        self.expected = np.zeros(len(limits.outputs))
        problem = cost, history, limits, ref, self.bounds
        self._prepare = bind(_prepare, *problem, rest=(int, int))
        self._forecast = bind(_forecast, cost, history, self.expected, rest=(int,))
        self._solve = bind(solve, cost, optimiser, self.plan, *self.bounds)
        self._good, self._made = self.plan.copy(), -(1 << 40)

    def prepare(self, sample: int, rows: int) -> None:
        """Set the problem up for this sample, with so many rows of the reference."""
        self._prepare(sample, rows)

    def solve(self, sample: int) -> bool:
        """Improve the plan. If that fails, the last good plan is kept."""
        if solved := math.isfinite(self._solve()):
            self._good[:], self._made = self.plan, sample
        else:
            self.plan[:] = self._good
        return solved

    def planned(self, sample: int) -> Array | None:
        step = sample - self._made
        return self.moves[self.cost.block[int(step)]] if step < PLAN_LIFE else None

    def path(self) -> tuple[Array, Array]:
        model, steps = self.cost.model, int(self.cost.settings["steps"][0])
        channels, past = model.size[["channels", "past"]].item()
        rows = self.cost.trace.values.reshape(-1, channels)[past : past + steps]
        return np.arange(1.0, steps + 1), rows[:, -len(model.bias) :]

    def forecast(self, sample: int) -> None:
        """Set `expected`: the outputs at this sample, predicted from those before."""
        self._forecast(sample)
