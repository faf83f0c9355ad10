"""Each sample, finds the best plan from the present estimate and the coming references.

As in real-time iteration (Diehl, Bock and Schlöder, 2005), `prepare` weighs the cost and factors
its Hessian once a command has gone out. When the reading comes, `solve` then needs one Newton step,
unless a bound is in the way. After a surprise or a new set point it prepares afresh.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._native.jit import Array, Records, bind, compiled, portable, records
from ..._native.vectors import clip, dot
from ...optim import Optimiser, Stop
from ...optim.trust_region import Box
from ..limits import Limits
from ..model.curves import bend, slope, unbend
from ..model.regressors import LONGEST, Lags
from ..settings import Settings
from . import economy
from .cost import Cost, empty_cost, error
from .design import CERTAIN, MOVES, POINTS, Design
from .economy import Economy, allow, empty_economy, settle
from .estimator import ECHO, FORCED, Estimator, foresee
from .newton import Newton, empty_newton, factorise, newton_step
from .trust import STUCK

FAILED = -1  # and the levels stay as they were
FAR = 1e3  # stands in for no limit
NEAR = 0.01  # an error that is beyond this and the noise is worth a word
PACE = 16.0  # time constants of a spare input's move, within the moves of a plan
FADING = 8  # horizons, over which the size of a ripple is forgotten
INSIDE = 0.15  # of a zone's width: an output that has left it is brought back in so far


class Problem(NamedTuple):
    """Variable (j, i) is input i's bent level in move j, less its present one, over `scale`."""

    cost: Cost
    ahead: Lags  # (outputs, POINTS)
    starts: Lags
    backwards: Array  # (outputs, LONGEST) the response to an innovation, last sample first
    scale: Array  # (variables,)
    x: Array
    low: Array
    high: Array
    levels: Array  # (MOVES, inputs) the plan, in the inputs' own scale
    inputs: Records
    outputs: Records
    checks: Records  # of trust
    newton: Newton
    economy: Economy
    ripple: Array  # (outputs, LONGEST + 1) what relays add to the outputs that their means give


class Planner:
    def __init__(
        self,
        limits: Limits,
        estimator: Estimator,
        checks: Records,
        ref: Array,
        optimiser: Optimiser,
        regulated: int,
        settings: Settings,
    ) -> None:
        """regulated: the number of outputs that matter."""
        inputs, outputs = len(limits.inputs), len(limits.outputs)
        goals = records(
            outputs,
            **dict.fromkeys(("last", "move", "slope"), float),  # of the set point
            streak=int,  # steps for which that has moved steadily
            trend=int,  # and for which it is taken to go on
            origin=float,  # where the output was when the set point last moved
            margin=float,  # the share of the way to a soft limit that is kept clear
            noise=float,
            swing=float,  # how far relays have lately taken it from its mean
            stuck=bool,
            returning=bool,  # to its zone
        )
        fields = "sensitivity", "probe", "base", "least", "most"
        self.problem = problem = Problem._make((
            empty_cost(outputs * POINTS, MOVES * inputs),
            np.ones((outputs, POINTS), np.int64),
            np.arange(MOVES),
            np.zeros((outputs, LONGEST)),
            *np.zeros((4, MOVES * inputs)),
            np.zeros((MOVES, inputs)),
            records(inputs, seen=bool, **dict.fromkeys(fields, float)),
            goals,
            checks,
            empty_newton(MOVES * inputs if isinstance(optimiser, Box) else 0),
            empty_economy(limits, regulated),
            np.zeros((outputs, LONGEST + 1)),
        ))  # fmt: skip
        self.design: Design | None = None
        self.first, self._settings = problem.levels[0], settings
        situation = problem, estimator, limits, ref, optimiser, settings
        self.solve = bind(solve, *situation, rest=(int, int, bool))
        self.prepare = bind(_prepare, problem, rest=(float,))
        self.follow = bind(_follow, goals, ref)
        self.held = bind(_held, problem.inputs, problem.levels)
        signals = problem.inputs, limits.inputs, self.first, estimator.now
        self.disturbed = bind(_disturbed, *signals, rest=(int, float, float, int))

    def adopt(
        self, design: Design | None, seen: NDArray[np.bool_], noise: Array, reach: Array
    ) -> None:
        problem, settings, self.design = self.problem, self._settings, design
        problem.inputs["seen"] = seen
        if not design:
            problem.levels[:], problem.cost.rows[:] = self.first.copy(), 0
            return
        problem.ahead[:] = design.ahead
        problem.starts[:] = design.starts
        problem.scale[:] = design.scale
        problem.backwards[:, -design.shocks.shape[1] :] = design.shocks[:, ::-1]
        problem.cost.matrix[:], rows = design.matrix.T, problem.cost.rows
        problem.cost.curvatures[:] = math.nan
        rows["usual"], rows["stiffness"] = design.weights, design.stiffness
        problem.inputs["sensitivity"] = settings.hunting_caution * design.sensitivity
        margin = math.sqrt(settings.approach**2 + CERTAIN**2 * design.doubt[seen].max())
        problem.outputs["margin"], problem.outputs["noise"] = min(margin, 0.9), noise
        problem.outputs["trend"] = settings.foresight * design.times[seen].max()
        problem.inputs["least"], problem.inputs["most"] = reach
        ends = design.steps[np.arange(len(design.steps)), :, design.ahead[:, -1] - 1]
        matters = design.weights[: POINTS * len(ends) : POINTS, None] > 0
        economy.adopt(problem.economy, ends * matters)

    def level(self, step: int) -> Array:
        """The inputs that the plan has for so many steps from now."""
        return self.problem.levels[np.searchsorted(self.problem.starts, step, "right") - 1]


@compiled
def _follow(outputs: Records, ref: Array) -> bool:
    """Track the set points' slopes. Return whether one has changed."""
    changed = False
    for o in range(len(outputs)):
        output, move = outputs[o], ref[0, o] - outputs[o].last
        steady = move * output.move > 0 and abs(move - output.move) < 0.5 * abs(move + output.move)
        output.streak = output.streak + 1 if steady else 0
        output.slope = move if output.streak >= 2 else 0.0
        output.last, output.move, changed = ref[0, o], move, changed or move != 0
    return changed


@compiled
def _held(inputs: Records, levels: Array) -> bool:
    """Whether an input would go farther than it has earned."""
    for i in range(len(inputs)):
        if inputs[i].seen and not inputs[i].least + 1e-6 < levels[-1, i] < inputs[i].most - 1e-6:
            return True
    return False


@portable
def _unreachable(outputs: Records, cost: Cost, levels: Array) -> int:
    """The number, from 1, of an output that has stopped short with no input to spare; or 0."""
    free, found = 0, 0
    for level in levels[-1]:
        if abs(level) < 1:
            free += 1
    for o in range(len(outputs)):
        output, end = outputs[o], (o + 1) * POINTS - 1
        left, noise = abs(error(cost.rows, end, cost.values[end])), 3 * output.noise
        arrived = abs(cost.values[end]) < (0.2 if output.stuck else 0.02) * left + noise
        output.stuck = free < len(outputs) and arrived and left > NEAR + noise
        found = o + 1 if output.stuck and cost.rows[end].usual else found
    return found


@compiled
def _disturbed(
    inputs: Records,
    limits: Records,
    plan: Array,
    now: Array,
    i: int,
    level: float,
    creep: float,
    stride: int,
) -> float:
    """The plan's input plus a probe, which is shifted to fit within the bounds.

    The next plan takes the probe away again, but not the creep.
    """
    plan[i] -= clip(plan[i], -creep, creep)
    wanted, rate = clip(plan[i], abs(level) - 1, 1 - abs(level)) + level, limits[i].rate * stride
    command = clip(wanted, now[i] - rate, now[i] + rate)
    inputs[i].probe = command - plan[i]
    return command


@compiled
def solve(
    problem: Problem,
    estimator: Estimator,
    limits: Limits,
    ref: Array,
    optimiser: Optimiser,
    settings: Settings,
    rows: int,
    stride: int,
    afresh: bool,
) -> int:
    """Improve `levels`, given so many rows of `ref`. Return `FAILED`, or as `_unreachable`."""
    inputs, curves = len(problem.inputs), estimator.curves
    for o in range(len(problem.outputs)):
        _set_goals(problem, estimator, limits.outputs, ref[:rows], o, stride, settings.detour)
    for i in range(inputs):
        _set_bounds(problem, estimator, i, limits.inputs[i].rate * stride)
    if len(problem.economy.x):
        settle(problem.economy, limits.inputs, curves, problem.inputs)
        _free_moves(problem)
    if afresh:
        _prepare(problem, settings.large_error)
    newton_step(problem.newton, problem.cost, problem.x, problem.low, problem.high)
    result = optimiser.minimise(problem.cost, problem.x, problem.low, problem.high)
    if result.stop == Stop.NOT_FINITE:
        return FAILED
    if result.stop != Stop.STATIONARY:
        problem.cost.value(problem.x)
    for v in range(len(problem.x)):
        j, i = divmod(v, inputs)
        bent = bend(curves, i, estimator.now[i]) + problem.x[v] * problem.scale[v]
        level = unbend(curves, i, bent)
        problem.levels[j, i] = level if abs(level) < 1 - 1e-9 else math.copysign(1.0, level)
    return _unreachable(problem.outputs, problem.cost, problem.levels)


@compiled
def _prepare(problem: Problem, large_error: float) -> None:
    _reweigh(problem, large_error)
    factorise(problem.newton, problem.cost, problem.x, problem.low, problem.high)


@portable
def _set_goals(
    problem: Problem,
    estimator: Estimator,
    signals: Records,
    ref: Array,
    o: int,
    stride: int,
    detour: float,
) -> None:
    """All as changes from now. A plant that is stronger than its model is asked for less."""
    curves, channel = estimator.curves, estimator.driven.shape[1] + o
    output, signal, ahead = problem.outputs[o], signals[o], problem.ahead[o]
    now = float(estimator.now[channel])
    coming = estimator.coming[o, : foresee(estimator, o, ahead[-1])]
    present, excess = bend(curves, channel, now), problem.checks[o].gain
    factor = (-1.0 if 1 + excess < -STUCK else 1.0) / max(abs(1 + excess), 1.0)
    output.origin = now if output.move else output.origin
    first = (ref[0, o] - signal.centre) / signal.half
    last = (ref[-1, o] - signal.centre) / signal.half
    floor, ceiling = signal.floor + output.noise, signal.ceiling - output.noise
    low = bend(curves, channel, max(now + (1 - output.margin) * (floor - now), -FAR)) - present
    high = bend(curves, channel, min(now + (1 - output.margin) * (ceiling - now), FAR)) - present
    # A detour is on the way: where the plan ends is for the weights to settle.
    end = problem.cost.values[(o + 1) * POINTS - 1] / factor
    lowest = min(
        bend(curves, channel, min(output.origin, first - signal.slack, last) - detour) - present,
        end,
        0.0,
    )
    highest = max(
        bend(curves, channel, max(output.origin, first + signal.slack, last) + detour) - present,
        end,
        0.0,
    )
    inset = signal.slack * (1 - 2 * INSIDE) if output.returning else signal.slack
    output.swing = max(abs(problem.ripple[o, 0]), output.swing * (1 - 1 / (FADING * ahead[-1])))
    inset = max(inset - output.swing / slope(curves, channel, now), 2 * INSIDE * signal.slack)
    for g in range(POINTS):
        row, t = problem.cost.rows[o * POINTS + g], ahead[g]
        shock, pending = problem.backwards[o, LONGEST - t :], estimator.pending[o]
        free = dot(coming[:t], shock) - problem.ripple[o, t]
        if excess:
            free += excess * (dot(shock, pending[FORCED]) - dot(shock, pending[ECHO]))
        start = min((t + ahead[g - 1] + 2) // 2, t) if g else t
        stop = (t + ahead[g + 1]) // 2 if g + 1 < POINTS else t
        wanted = _mean(ref, o, (start - 1) * stride + 1, stop * stride)
        wanted += output.slope * min(t, output.trend) if len(ref) == 1 else 0.0
        wanted = (wanted - signal.centre) / signal.half
        bottom = top = bend(curves, channel, clip(wanted + inset, floor, ceiling)) - present
        if inset:
            bottom = bend(curves, channel, clip(wanted - inset, floor, ceiling)) - present
        row.free, row.goal = factor * free, factor * (bottom + top) / 2
        row.slack = abs(factor) * (top - bottom) / 2
        share = (t - ahead[0]) / max(ahead[-1] - ahead[0], 1)  # of the way back from beyond a limit
        one, other = min(low, share * low), max(high, share * high)
        if t <= problem.starts[-1] + ahead[0]:
            one, other = max(one, min(lowest, other)), min(other, max(highest, one))
        row.low, row.high = min(factor * one, factor * other), max(factor * one, factor * other)
    if signal.slack:
        _keep_zone(problem, o, now - first, 2 * signal.slack)


@portable
def _keep_zone(problem: Problem, o: int, off: float, width: float) -> None:
    """off: how far the output is from the middle of its zone."""
    output, end = problem.outputs[o], problem.cost.rows[(o + 1) * POINTS - 1]
    beyond = abs(end.free - end.goal) - end.slack  # where it would come to rest
    if output.returning:
        output.returning = abs(off) > width / 2 or beyond > INSIDE * end.slack
    else:
        output.returning = beyond > 0
    if problem.economy.priced:
        room = end.slack * (1 if output.returning else 1 - 2 * INSIDE)
        allow(problem.economy, o, end.goal - room - end.free, end.goal + room - end.free)


@portable
def _free_moves(problem: Problem) -> None:
    """The way to the economy's place costs nothing, if it is gone along an exponential."""
    starts, inputs, left = problem.starts, len(problem.inputs), 1.0
    for j in range(MOVES - 1):
        share = left - math.exp(-PACE * starts[j + 1] / starts[-1])
        for i in range(inputs):
            problem.cost.rows[(j - MOVES) * inputs + i].goal = share * problem.economy.x[i]
        left -= share


@portable
def _mean(ref: Array, o: int, first: int, last: int) -> float:
    """Over these rows, where the last row given goes on for ever."""
    total = 0.0
    for k in range(first, min(last + 1, len(ref))):
        total += ref[k, o] - ref[-1, o]
    return ref[-1, o] + total / (last + 1 - first)


@portable
def _set_bounds(problem: Problem, estimator: Estimator, i: int, rate: float) -> None:
    """The plan starts from the input without its probe."""
    curves, state, now = estimator.curves, problem.inputs[i], estimator.now[i]
    base, present = clip(now - state.probe, -1.0, 1.0), bend(curves, i, now)
    state.base = base
    least, most = clip(state.least, -1.0, base), clip(state.most, base, 1.0)
    if not state.seen:
        least = most = base
    for j in range(MOVES):
        v, start = j * len(problem.inputs) + i, problem.starts[j]
        low, high = max(least, base - rate * (start + 1)), min(most, base + rate * (start + 1))
        problem.low[v] = (bend(curves, i, low) - present) / problem.scale[v]
        problem.high[v] = (bend(curves, i, high) - present) / problem.scale[v]
        problem.x[v] = (bend(curves, i, problem.levels[j, i]) - present) / problem.scale[v]
        row = problem.cost.rows[len(problem.outputs) * POINTS + v]
        row.free = 0.0 if j else present - bend(curves, i, base)
        row.high = rate * (start - problem.starts[j - 1]) * slope(curves, i, now) if j else math.inf
        row.low = -row.high


@portable
def _reweigh(problem: Problem, large_error: float) -> None:
    """Weigh the last plan's large errors by their size, and not their square (a Huber cost)."""
    cost, points, largest, noise = problem.cost, POINTS * len(problem.outputs), 0.0, 0.0
    cost.value(problem.x)
    for r in range(points):
        largest = max(largest, abs(_passing_error(cost, r)) if cost.rows[r].usual else 0.0)
        noise = max(noise, problem.outputs[r // POINTS].noise)
    spoiled = 0.0
    for check in problem.checks:
        spoiled = max(spoiled, check.hunting**2)
    corner, least = large_error * largest + 3 * noise, 1.0
    for r in range(points):
        share = corner / math.sqrt(corner**2 + _passing_error(cost, r) ** 2)
        cost.rows[r].weight, least = cost.rows[r].usual * share, min(least, share)
    for r in range(points, len(cost.rows)):
        sensitivity = problem.inputs[(r - points) % len(problem.inputs)].sensitivity
        cost.rows[r].weight = cost.rows[r].usual * least * (1 + sensitivity * spoiled)


@portable
def _passing_error(cost: Cost, r: int) -> float:
    """Less that which stays, so that the weights still settle a conflict between outputs."""
    last = r - r % POINTS + POINTS - 1
    return error(cost.rows, r, cost.values[r]) - error(cost.rows, last, cost.values[last])
