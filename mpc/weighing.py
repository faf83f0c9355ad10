"""Sets the default controller's cost before each solve: what an error costs, and what a move."""

import math

from .._native.jit import Array, Records, compiled, portable, records
from .._native.vectors import clip
from .narx.cost import Cost
from .narx.rollout import output_index
from .observer import Observer, recall

# An error's weight falls with its size in the last plan, so that the squares act like absolute
# values, which overshoot less. Errors count as small below the sum of:
SMALL_SHARE = 0.096  # this share of the present error, and ...
SMALL_NOISE = 13.0  # ... so many noise deviations
LARGEST = 1000  # small errors; the last plan may have been wild, or not finite
# The penalty on a move, relative to the square of its effect in one step.
MOVING_PENALTY = 0.0066
RESTING_PENALTY = 0.051  # added as the error falls to ...
NEAR = 3.7  # ... so many noise deviations
CHATTER_PENALTY = 1.2  # added for each unit of recent reversals of the input
CHATTER_MEMORY = 0.021
DELAY_PENALTY = 0.066  # the share added for each step of dead time
# An input that keeps moving under a steady set point is made ever dearer, until it stops.
GRACE = 14  # steps, after the dead time
CAUTION_RISE = 0.3  # of the penalty's logarithm, for each unit of travel
STRONG = 0.12  # the effect in one step beyond which travel counts for more
CAUTION_FALL = 0.01  # in each step
MOST_CAUTION = 7.0


def empty_habits(inputs: int) -> Records:
    return records(
        inputs,
        push=float,  # the square of a unit move's effect in one step
        previous=float,  # the input at the last decision
        moved=float,  # its change then
        chatter=float,
        caution=float,
        goal=float,  # the sum of the set points at the last decision
        steady=int,  # steps for which that has not changed
    )


@compiled
def weigh(
    observer: Observer, cost: Cost, plan: Array, habits: Records, weights: Array, delay: int
) -> None:
    """Also starts the solve from the observer's estimates, and from the last plan one step on."""
    recall(observer, cost)
    far, goals, last = 0.0, 0.0, cost.settings[0].steps - 1
    for k in range(last + 1):
        now = planned = noise = goals = 0.0  # squares, summed over the outputs
        for o in range(len(weights)):
            reference, j = cost.goals[k, o].reference, output_index(cost.model, min(k + 1, last), o)
            now += weights[o] * (reference - observer.state[1, o]) ** 2
            planned += weights[o] * (reference - cost.trace.values[j]) ** 2
            noise += weights[o] * observer.outputs[o].noise ** 2
            goals += reference
        size = math.sqrt(planned) / (SMALL_SHARE * math.sqrt(now) + SMALL_NOISE * math.sqrt(noise))
        for o in range(len(weights)):
            cost.goals[k, o].weight = weights[o] / (1 + size if size < LARGEST else LARGEST)
        if delay <= k < delay + 6:
            far = max(far, now / (NEAR**2 * noise))
    for i in range(len(habits)):
        penalty = _move_penalty(habits, i, cost.previous[i], far, goals, delay)
        for v in range(i, len(plan), len(habits)):
            cost.moves[v].weight = penalty
        for k in range(1, len(cost.block)):
            if k == 1 or cost.block[k - 1] != cost.block[k - 2]:  # step k − 1 begins a block
                plan[cost.block[k - 1] * len(habits) + i] = plan[cost.block[k] * len(habits) + i]


@portable
def _move_penalty(habits: Records, i: int, u: float, far: float, goals: float, delay: int) -> float:
    habit = habits[i]
    moved = u - habit.previous
    habit.chatter += CHATTER_MEMORY * (math.sqrt(max(-moved * habit.moved, 0.0)) - habit.chatter)
    habit.steady = habit.steady + 1 if goals == habit.goal else 0
    travel = abs(moved) * max(math.sqrt(habit.push) / STRONG, 1.0)
    travel *= habit.steady > delay + GRACE
    habit.caution = clip(habit.caution + CAUTION_RISE * travel - CAUTION_FALL, 0.0, MOST_CAUTION)
    habit.previous, habit.moved, habit.goal = u, moved, goals
    penalty = MOVING_PENALTY + RESTING_PENALTY / (1 + far) + CHATTER_PENALTY * habit.chatter
    return penalty * math.exp(habit.caution) * (1 + DELAY_PENALTY * delay) * habit.push
