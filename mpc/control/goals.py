"""Writes each output's rows of the cost: where it is heading, should go, and must stay.

All are changes from now, through the output's curve. A plant that is stronger than its model is
asked for less, and one that is reversed for the opposite.
"""

from typing import TYPE_CHECKING

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import clip, dot
from ..model.curves import slope, warp
from ..settings import INSIDE, NARROWEST, POINTS, RIPPLE_MEMORY, STEADY_MOVES, STEADY_SHARE
from .course import bend
from .economy import allow
from .hesitation import tell
from .law import Law
from .trust import allowed_excess

if TYPE_CHECKING:
    from .state import State

FAR = 1e3  # stands in for no limit


def empty_goals(outputs: int) -> Records:
    return records(
        outputs,
        last=float,  # the set point, in the user's units
        move=float,  # its latest change
        streak=int,  # steps for which it has moved steadily
        slope=float,  # at which it is taken to go on
        origin=float,  # where the output was when the set point last moved
        astray=int,  # steps for which it has since been far off the way to its set point
        swing=float,  # how far relays have lately taken the output from its mean
        returning=bool,  # to its zone
    )


@portable
def follow_set_points(goals: Records, ref: Array) -> bool:
    """Track their slopes. Return whether one has changed."""
    changed = False
    for o in range(len(goals)):
        goal, move = goals[o], ref[0, o] - goals[o].last
        alike = abs(move - goal.move) < STEADY_SHARE * abs(move + goal.move)
        goal.streak = goal.streak + 1 if alike and move * goal.move > 0 else 0
        goal.slope = move if goal.streak >= STEADY_MOVES else 0.0
        goal.last, goal.move, changed = ref[0, o], move, changed or move != 0
    return changed


@portable
def hold_set_point(ref: Array, law: Law, o: int, stride: int) -> None:
    """Hide each change of an output's set point until it is a dead time away, or its ramp is."""
    last = min((law.design.ahead[o, 0] - 1) * stride + 1, len(ref) - 1)
    slope = ref[last, o] - ref[max(last - 1, 0), o]
    while last + 1 < len(ref) and (ref[last + 1, o] - ref[last, o]) * slope > 0:
        last += 1
    for row in range(last + 1, len(ref)):
        ref[row, o] = ref[last, o]


@portable
def set_goals(state: "State", law: Law, o: int, rows: int) -> None:
    """Given so many rows of set points."""
    gain, channel = 1 + allowed_excess(state.trust, o), len(law.curves.nodes) - len(state.goals) + o
    factor = (-1.0 if gain < 0 else 1.0) / max(abs(gain), 1.0)
    _set_free_response(state, law, o, factor)
    _set_targets(state, law, o, channel, rows, factor)
    _set_corridor(state, law, o, channel, rows, factor)
    if state.signals.limits.outputs[o].slack:
        _keep_zone(state, o, channel)


@portable
def _set_free_response(state: "State", law: Law, o: int, factor: float) -> None:
    """Where the output goes if the inputs stay as they are, as far as the plan is to know."""
    estimator, ahead, backwards = state.estimator, law.design.ahead[o], law.design.backwards[o]
    coming = tell(estimator, law, o, ahead[-1])
    excess, forced, echo = allowed_excess(state.trust, o), estimator.forced[o], estimator.echo[o]
    for j in range(len(coming) if excess else 0):
        coming[j] += excess * (forced[j] - echo[j])
    free = state.planner.course.free[o]
    for g in range(POINTS):
        free[g] = dot(coming[: ahead[g]], backwards[len(backwards) - ahead[g] :])
    if len(law.variation.slopes):
        bend(state.planner.course, o)
    for g in range(POINTS):
        hidden = state.relays.ripple[o, ahead[g]] + estimator.hesitations[o].level
        state.planner.problem.cost.free[o * POINTS + g] = factor * (free[g] - hidden)


@portable
def _set_targets(state: "State", law: Law, o: int, channel: int, rows: int, factor: float) -> None:
    """The set point at each point of the horizon, or the part of a zone that is aimed for."""
    goal, limit, cost = state.goals[o], state.signals.limits.outputs[o], state.planner.problem.cost
    curves, ahead, now = law.curves, law.design.ahead[o], state.estimator.now[channel]
    floor, ceiling = limit.floor + law.noise[o], limit.ceiling - law.noise[o]
    fading = 1 - 1 / (RIPPLE_MEMORY * ahead[-1])
    goal.swing = max(abs(state.relays.ripple[o, 0]), goal.swing * fading)
    inset = limit.slack * (1 - 2 * INSIDE) if goal.returning else limit.slack
    inset = max(inset - goal.swing / slope(curves, channel, now), NARROWEST * limit.slack)
    present, middle, half = warp(curves, channel, now), 0.0, 0.0
    for g in range(POINTS):
        if g == 0 or rows > 1 or goal.slope:
            wanted = (_set_point(state, law, o, g, rows) - limit.centre) / limit.half
            top = warp(curves, channel, clip(wanted + inset, floor, ceiling))
            bottom = warp(curves, channel, clip(wanted - inset, floor, ceiling)) if inset else top
            middle, half = (bottom + top) / 2 - present, (top - bottom) / 2
        cost.goal[o * POINTS + g], cost.slack[o * POINTS + g] = factor * middle, abs(factor) * half


@portable
def _set_point(state: "State", law: Law, o: int, g: int, rows: int) -> float:
    """Its mean over the samples that point g stands for. The last row given goes on for ever."""
    ref, ahead, stride = state.signals.ref, law.design.ahead[o], state.clock[0].stride
    t, final = ahead[g], ref[rows - 1, o]
    if rows == 1:
        return final + state.goals[o].slope * min(t, int(state.settings.foresight * law.time))
    start = min((t + ahead[g - 1] + 2) // 2, t) if g else t
    stop = (t + ahead[g + 1]) // 2 if g + 1 < POINTS else t
    first, last, total = (start - 1) * stride + 1, stop * stride, 0.0
    for k in range(first, min(last + 1, rows)):
        total += ref[k, o] - final
    return final + total / (last + 1 - first)


@portable
def _set_corridor(state: "State", law: Law, o: int, channel: int, rows: int, factor: float) -> None:
    """Keep clear of the soft limits and, while the inputs move, make no long detour."""
    goal, limit, cost = state.goals[o], state.signals.limits.outputs[o], state.planner.problem.cost
    curves, ahead, now = law.curves, law.design.ahead[o], float(state.estimator.now[channel])
    present, share, detour = warp(curves, channel, now), 1 - law.margin, state.settings.detour
    floor, ceiling = max(limit.floor + law.noise[o], -FAR), min(limit.ceiling - law.noise[o], FAR)
    start = cost.free[o * POINTS] / factor  # from the estimate, or the inputs would chase the noise
    low = start + share * (warp(curves, channel, floor) - present - start)
    high = start + share * (warp(curves, channel, ceiling) - present - start)

    goal.origin = now if goal.move else goal.origin
    first = (state.signals.ref[0, o] - limit.centre) / limit.half
    last = (state.signals.ref[rows - 1, o] - limit.centre) / limit.half
    lowest = warp(curves, channel, min(goal.origin, first - limit.slack, last) - detour)
    highest = warp(curves, channel, max(goal.origin, first + limit.slack, last) + detour)
    end = cost.values[(o + 1) * POINTS - 1] / factor  # is for the weights to settle, and no detour
    lowest, highest = min(lowest - present, end, 0.0), max(highest - present, end, 0.0)

    moving = law.design.starts[-1] + ahead[0]
    if not law.design.weights[(o + 1) * POINTS - 1]:  # with no set point, nothing is a detour
        moving = 0
    if _is_stranded(state, law, o, now, first):
        moving = 0
    lows, highs = cost.low[o * POINTS :], cost.high[o * POINTS :]
    for g in range(POINTS):
        bottom, top = low, high
        if ahead[g] <= moving:
            bottom, top = max(bottom, min(lowest, top)), min(top, max(highest, bottom))
        lows[g], highs[g] = min(factor * bottom, factor * top), max(factor * bottom, factor * top)


@portable
def _is_stranded(state: "State", law: Law, o: int, now: float, wanted: float) -> bool:
    """Enter a step. Return whether a detour has lasted for half a horizon.

    Then its limit must go, or each plan could put off a move that needs more room, for ever.
    """
    goal = state.goals[o]
    off = abs(now - clip(now, min(goal.origin, wanted), max(goal.origin, wanted)))
    goal.astray = goal.astray + 1 if off > state.settings.detour / 2 else 0
    return goal.astray > law.design.horizon / 2


@portable
def _keep_zone(state: "State", o: int, channel: int) -> None:
    goal, limit, cost = state.goals[o], state.signals.limits.outputs[o], state.planner.problem.cost
    end = (o + 1) * POINTS - 1
    off, slack = cost.goal[end] - cost.free[end], cost.slack[end]  # where it would come to rest
    if goal.returning:
        middle = (limit.middle - limit.centre) / limit.half
        outside = abs(state.estimator.now[channel] - middle) > limit.slack
        goal.returning = outside or abs(off) - slack > INSIDE * slack
    else:
        goal.returning = abs(off) > slack
    if state.planner.economy.priced:
        room = slack * (1 if goal.returning else 1 - 2 * INSIDE)
        allow(state.planner.economy, o, off - room, off + room)
