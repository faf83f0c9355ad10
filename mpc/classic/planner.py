"""Finds the best plan for the model, from the present and the coming references."""

import math

import numpy as np

from ..._native.jit import Array, bind, compiled, portable
from ..._native.vectors import assign, clip
from ...optim import Optimiser, Stop
from ...optim.apart import Apart, apart
from ..narx.history import History, gather
from ..narx.rollout import output_index, predict, row_start
from ..settings import PLAN_LIFE
from ..signals import Signals
from .cost import Cost


@compiled
def solve(cost: Apart, optimiser: Optimiser, plan: Array, low: Array, high: Array) -> float:
    """Improve the plan in place. Return its cost, or NaN if the solve failed."""
    result = optimiser.minimise(cost, plan, low, high)
    return math.nan if result.stop == Stop.NOT_FINITE else result.value


@portable
def _load(cost: Cost, history: History, sample: int) -> None:
    """Put the past into the trace."""
    first, now = row_start(cost.model, -cost.model.size[0].depth), row_start(cost.model, 0)
    gather(history, cost.trace.values[first:now], sample, 1)


@compiled
def _forecast(cost: Cost, history: History, out: Array, sample: int) -> None:
    _load(cost, history, sample - 1)
    predict(cost.model, cost.trace, 1)
    assign(out, cost.trace.values[output_index(cost.model, 0, 0) :])


@compiled
def _prepare(
    cost: Cost, history: History, signals: Signals, bounds: Array, sample: int, rows: int
) -> None:
    _load(cost, history, sample)
    for o in range(len(signals.limits.outputs)):
        output = signals.limits.outputs[o]
        for k in range(len(cost.references)):
            wanted = signals.ref[min(k + 1, rows - 1), o]
            cost.references[k, o] = (wanted - output.centre) / output.half
    assign(cost.previous, history.rows[(sample - 1) % len(history.rows)])
    for v in range(bounds.shape[1]):
        move, i = divmod(v, history.inputs)
        bounds[0, v] = clip(cost.previous[i] - cost.rates[i] * (move + 1), -1.0, 1.0)
        bounds[1, v] = clip(cost.previous[i] + cost.rates[i] * (move + 1), -1.0, 1.0)


class Planner:
    def __init__(
        self, cost: Cost, optimiser: Optimiser, history: History, signals: Signals
    ) -> None:
        self.cost = cost
        self.plan = np.zeros(len(cost.hessian))
        self.moves = self.plan.reshape(-1, history.inputs)
        self.bounds = np.zeros((2, len(self.plan)))
        self.expected = np.zeros(len(cost.model.bias))
        problem = cost, history, signals, self.bounds
        self._prepare = bind(_prepare, *problem, rest=(int, int))
        self._forecast = bind(_forecast, cost, history, self.expected, rest=(int,))
        self._solve = bind(solve, apart(cost), optimiser, self.plan, *self.bounds)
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
        return self.moves[min(step, len(self.moves) - 1)] if step < PLAN_LIFE else None

    def path(self) -> tuple[Array, Array]:
        model, steps = self.cost.model, len(self.cost.references)
        channels, past = model.size[["channels", "past"]].item()
        rows = self.cost.trace.values.reshape(-1, channels)[past : past + steps]
        return np.arange(1.0, steps + 1), rows[:, -len(model.bias) :]

    def forecast(self, sample: int) -> None:
        """Set `expected`: the outputs at this sample, predicted from those before."""
        self._forecast(sample)
