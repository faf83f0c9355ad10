"""Each step, finds the best plan from the present estimate and the coming set points.

As in real-time iteration (Diehl, Bock and Schlöder, 2005), `prepare` weighs the cost and factors
its Hessian once a command has gone out. When the reading comes, `solve` then needs one Newton step,
unless a bound is in the way. After a surprise or a new set point it prepares afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.routines import Routine
from ..._native.vectors import clip
from ...optim import Optimiser
from ...optim.trust_region import Box
from ..limits import Limits
from ..model.curves import slope, unwarp, warp
from ..settings import (
    ARRIVED,
    BACKOFF_CAUTION,
    MOVES,
    NEAR,
    NOISE_BAND,
    PACE,
    POINTS,
    STILL_ARRIVED,
    Settings,
)
from . import economy
from .cost import Cost, error
from .course import Course, empty_course, follow, note_paths
from .economy import Economy, empty_economy
from .law import Law, largest_move, no_law
from .newton import Newton, empty_newton, factorise, newton_step
from .problem import Problem, empty_problem, improver
from .trust import Trust


class Planner(NamedTuple):
    """Variable (j, i) is input i's warped level in move j, less its present one, over its scale."""

    problem: Problem
    levels: Array  # (MOVES, inputs) the plan, in the inputs' own scale
    added: Array  # (inputs,) to the plan in the latest command, by a probe or a relay
    bases: Array  # (inputs,) as applied, without that
    reach: Records  # of the inputs
    outputs: Records
    newton: Newton
    economy: Economy
    course: Course
    follow: Routine
    improve: Routine
    refactor: Routine


def empty_planner(
    limits: Limits, optimiser: Optimiser, regulated: int, trust: Trust, settings: Settings
) -> Planner:
    """regulated: the number of outputs that matter."""
    inputs, outputs = len(limits.inputs), len(limits.outputs)
    problem = empty_problem(outputs * POINTS, MOVES * inputs)
    newton = empty_newton(MOVES * inputs if isinstance(optimiser, Box) else 0)
    channels = sum(map(len, limits))
    course, levels = empty_course(inputs, channels, outputs), np.zeros((MOVES, inputs))
    return Planner(
        problem,
        levels=levels,
        added=np.zeros(inputs),
        bases=np.zeros(inputs),
        reach=records(
            inputs,
            least=float,  # the values that it has earned
            most=float,
            waited=int,  # steps for which it has wanted to go farther
        ),
        outputs=records(outputs, stuck=bool),  # it has stopped short of its set point
        newton=newton,
        economy=empty_economy(limits, regulated),
        course=course,
        follow=Routine(follow, course, problem.cost, no_law(1, 0, 1), levels, np.zeros(channels)),
        improve=improver(optimiser, problem),
        refactor=Routine(_refactor, settings, problem, newton, no_law(1, 0, 1), trust),
    )


def planned_inputs(planner: Planner, law: Law, step: int) -> Array:
    """What the plan has for so many steps from now."""
    return planner.levels[move_at(law, step)]


@portable
def move_at(law: Law, step: int) -> int:
    """The move that is in force so many steps from now."""
    move = 0
    for j in range(len(law.design.starts)):
        move = j if law.design.starts[j] <= step else move
    return move


@portable
def adopt(planner: Planner, law: Law) -> None:
    cost, design = planner.problem.cost, law.design
    if not law.modelled:
        for j in range(MOVES):
            for i in range(len(planner.bases)):
                planner.levels[j, i] = planner.levels[0, i]
        return
    for i in range(len(planner.reach)):
        reach, facts = planner.reach[i], design.inputs[i]
        reach.least, reach.most, reach.waited = facts.least, facts.most, 0
    for r in range(len(cost.stiffness)):
        cost.stiffness[r], cost.curvatures[r] = design.stiffness[r], math.nan
        for v in range(len(planner.problem.x)):
            cost.matrix[v, r] = design.matrix[v, r]
    if len(planner.economy.problem.x):
        economy.adopt(planner.economy, law)


@portable
def start_from(planner: Planner, law: Law, limits: Records, now: Array, stride: int) -> None:
    """Set the bounds of the next plan, and its first guess, given the inputs as they are now."""
    curves, design, cost, inputs = law.curves, law.design, planner.problem.cost, len(limits)
    for i in range(inputs):
        facts, rate = design.inputs[i], largest_move(law, limits, i, stride)
        base = planner.bases[i] = clip(now[i] - planner.added[i], -1.0, 1.0)
        present, steepness = warp(curves, i, now[i]), slope(curves, i, now[i])
        usable = facts.seen and not facts.contrary
        least = clip(planner.reach[i].least, -1.0, base) if usable else base
        most = clip(planner.reach[i].most, base, 1.0) if usable else base
        for j in range(MOVES):
            v, start = j * inputs + i, design.starts[j]
            low, high = max(least, base - rate * (start + 1)), min(most, base + rate * (start + 1))
            planner.problem.low[v] = (warp(curves, i, low) - present) / design.scale[v]
            planner.problem.high[v] = (warp(curves, i, high) - present) / design.scale[v]
            guess = warp(curves, i, planner.levels[j, i])
            planner.problem.x[v] = (guess - present) / design.scale[v]
            r = len(planner.outputs) * POINTS + v
            cost.free[r] = 0.0 if j else present - warp(curves, i, base)
            cost.high[r] = rate * (start - design.starts[j - 1]) * steepness if j else math.inf
            cost.low[r] = -cost.high[r]


@portable
def place_spare_inputs(planner: Planner, law: Law, limits: Records) -> None:
    """The way to the economy's place costs nothing, if it is gone along an exponential."""
    starts, inputs, left = law.design.starts, len(limits), 1.0
    economy.settle(planner.economy, law, limits, planner.bases)
    for j in range(MOVES - 1):
        share = left - math.exp(-PACE * starts[j + 1] / starts[-1])
        for i in range(inputs):
            r = len(planner.outputs) * POINTS + j * inputs + i
            planner.problem.cost.goal[r] = share * planner.economy.problem.x[i]
        left -= share


@portable
def follow_course(planner: Planner, law: Law, now: Array) -> None:
    """Take the model's dynamics from along the last plan's course, if they vary."""
    if len(law.variation.slopes):
        planner.follow(planner.problem.cost, law, planner.levels, now)


@portable
def prepare(planner: Planner, law: Law, trust: Trust) -> None:
    planner.refactor(planner.problem, planner.newton, law, trust)


def _refactor(
    settings: Settings, problem: Problem, newton: Newton, law: Law, trust: Trust
) -> float:
    """Weigh the cost by the last plan, and factor its Hessian."""
    problem.objective.value(problem.x)
    _reweigh(problem.cost, law, trust, settings)
    factorise(newton, problem.objective, problem.x, problem.low, problem.high)
    return 0


@portable
def solve(planner: Planner, law: Law, now: Array) -> bool:
    """Improve `levels`. Return whether that went well; if not, they stay as they were."""
    problem, x, inputs = planner.problem, planner.problem.x, len(planner.bases)
    newton_step(planner.newton, problem.objective, x, problem.low, problem.high)
    if not planner.improve(problem):
        return False
    if len(law.variation.slopes):
        note_paths(planner.course, problem.cost)
    for i in range(inputs):
        present = warp(law.curves, i, now[i])
        for j in range(MOVES):
            v = j * inputs + i
            level = unwarp(law.curves, i, present + x[v] * law.design.scale[v])
            planner.levels[j, i] = level if abs(level) < 1 - 1e-9 else math.copysign(1.0, level)
    return True


@portable
def earn_reach(planner: Planner, law: Law, holding: bool) -> bool:
    """Enter a step. Return whether an input would go farther than it has earned.

    A new model usually lets it. If none comes for a whole horizon, while the predictions are
    `holding`, its reach grows by the share that the last model gave.
    """
    held_back = False
    for i in range(len(planner.reach)):
        reach, facts, level = planner.reach[i], law.design.inputs[i], planner.levels[-1, i]
        waiting = facts.seen and not reach.least + 1e-6 < level < reach.most - 1e-6
        held_back |= waiting
        reach.waited = reach.waited + 1 if waiting and holding else 0
        if reach.waited > law.design.horizon:
            room = facts.room * (reach.most - reach.least) / (facts.most - facts.least)
            if level > (reach.least + reach.most) / 2:
                reach.most += room
            else:
                reach.least -= room
            reach.waited = 0
    return held_back


@portable
def unreachable(planner: Planner, law: Law) -> int:
    """An output that has stopped short with no input to spare; or −1."""
    cost, free, found = planner.problem.cost, 0, -1
    for level in planner.levels[-1]:
        if abs(level) < 1:
            free += 1
    for o in range(len(planner.outputs)):
        output, end = planner.outputs[o], (o + 1) * POINTS - 1
        left, noise = abs(error(cost, end)), NOISE_BAND * law.noise[o]
        arrived = (
            abs(cost.values[end]) < (STILL_ARRIVED if output.stuck else ARRIVED) * left + noise
        )
        output.stuck = free < len(planner.outputs) and arrived and left > NEAR + noise
        found = o if output.stuck and law.design.weights[end] else found
    return found


@portable
def _reweigh(cost: Cost, law: Law, trust: Trust, settings: Settings) -> None:
    """Weigh the last plan's large errors by their size, and not their square (a Huber cost).

    An error that stays is left out, so that the weights still settle a conflict between outputs.
    """
    outputs = len(trust.checks)
    usual, passing, points = law.design.weights, cost.scratch, POINTS * outputs
    largest = noise = 0.0
    for o in range(outputs):
        lasting = error(cost, (o + 1) * POINTS - 1)
        for r in range(o * POINTS, (o + 1) * POINTS):
            passing[r] = error(cost, r) - lasting
            largest = max(largest, abs(passing[r]) if usual[r] else 0.0)
        noise = max(noise, law.noise[o])
    corner, least = settings.large_error * largest + NOISE_BAND * noise, 1.0
    for r in range(points):
        share = corner / math.sqrt(corner**2 + passing[r] ** 2)
        cost.weight[r], least = usual[r] * share, min(least, share)
    for i in range(len(law.design.inputs)):
        factor = least * dearness(law, trust, i, settings)
        for r in range(points + i, len(usual), len(law.design.inputs)):
            cost.weight[r] = usual[r] * factor


@portable
def dearness(law: Law, trust: Trust, i: int, settings: Settings) -> float:
    """Moves of an input cost so many times more while the loop hunts, or has backed off."""
    variance = 0.0
    for o in range(len(trust.checks)):
        backoff = trust.hunting.backoffs[o]
        variance = max(variance, trust.checks[o].hunting ** 2 + BACKOFF_CAUTION * backoff**2)
    return 1 + settings.hunting_caution * law.design.inputs[i].sensitivity * variance
