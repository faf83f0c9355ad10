"""Exact incremental and decremental learning: the path from one optimum to the next.

One sample's θ moves, up to its optimum or down to zero, while all others stay optimal. For each
unit of it, the margin set's θ changes by β and the bias by β_b, where

    (K + diag ρ) β + β_b = −k   and   Σβ = −1   over the margin set,

and every other sample's h changes by γ = k + Kβ + β_b. The path is straight until a sample changes
sets. With no margin set, only the bias can move.

G. Cauwenberghs and T. Poggio (2001); J. Ma, J. Theiler and S. Perkins (2003).
"""

import math

from .._native.jit import compiled, portable
from .._native.vectors import add_scaled, clip, dot, fill, finite
from ..optim import cholesky
from .dual import (
    ABSENT,
    ADD,
    FORGET,
    MARGIN,
    NOTHING,
    Dual,
    exact_h,
    join_margin,
    leave_margin,
    next_stop,
    note_size,
    pin,
    solve_column,
    withdraw,
)

SLACK = 1e-11  # of the targets' scale: how far h may pass a limit, so that ties cause no steps
DRIFT = 1e-7  # of the targets' scale: the error in h at which the solution is rebuilt
ROUNDING = 1e-11  # of the sum of magnitudes: the part of any sum that is no drift
STEP_COST = 500  # multiply-adds that a step is worth even with no margin set
ROW_COST = 100  # likewise for starting on a row of the factor
LONG_PATH = 50  # steps, after which the slack grows with each, so that ties cannot cycle
STEPS_PER_SAMPLE = 20  # a longer path is taken for a cycle


@compiled
def settle(dual: Dual, budget: float) -> float:
    """Carry out the samples' requests. Return the budget left, which is negative if work remains.

    The budget counts multiply-adds. A later call goes on where this one stopped.
    """
    state = dual.state[0]
    while not state.indefinite:
        if state.moving < 0 and not _begin_next(dual):
            if state.rebuilding or not _has_drifted(dual):
                state.rebuilding = False
                _centre_bias(dual)
                break
            _rebuild(dual)
        elif budget <= 0:
            return -1.0
        else:
            budget -= STEP_COST + 2 * state.margin_size * (state.margin_size + ROW_COST)
            budget -= state.used * min(state.margin_size, state.used - state.margin_size)
            _step(dual)
    return max(budget, 0.0)


@portable
def _begin_next(dual: Dual) -> bool:
    """Find a sample whose θ has to move. Those that need no move are dealt with on the way."""
    state = dual.state[0]
    for request in (ADD, FORGET):
        for i in range(state.used):
            sample = dual.samples[i]
            if sample.request != request:
                continue
            if request == FORGET:
                if sample.role == MARGIN:
                    leave_margin(dual, i)
                withdraw(dual, i)
                moves, direction = dual.theta[i] != 0, -dual.theta[i]
            else:
                note_size(dual, i)
                pin(dual, i, dual.theta[i])
                h = dual.h[i] = exact_h(dual, i)
                low, high, slack = dual.floor[i], dual.ceiling[i], SLACK * state.scale
                free = low == high and dual.theta[i] != 0  # where a head start left it
                moves, direction = free or not low - slack <= h <= high + slack, low - h
                if moves:
                    withdraw(dual, i)
            if moves:
                state.moving, state.direction = i, math.copysign(1.0, direction)
                state.steps, state.barred = 0, -1
                solve_column(dual, i, dual.column)
                return True
            sample.request = NOTHING
    return False


@portable
def _find_rates(dual: Dual) -> float:
    """Fill in β and γ for a unit step in the moving sample's direction, and return β_b."""
    state = dual.state[0]
    size, sign, c = state.margin_size, state.direction, state.moving
    beta, gamma, ones = dual.beta[:size], dual.gamma[: state.used], dual.ones[:size]
    if size == 0:
        fill(gamma, sign)
        return sign
    rise = sign * (1 - dot(ones, dual.column)) / dot(ones, ones)
    for j in range(size):
        beta[j] = -sign * dual.column[j] - rise * ones[j]
    cholesky.solve_upper(dual.factor, beta)
    if 2 * size < state.used:  # sum the margin set's rows, or the others': whichever are fewer
        fill(gamma, rise)
        add_scaled(gamma, sign, dual.gram[c])
        for j in range(size):
            add_scaled(gamma, beta[j], dual.gram[dual.members[j]])
        for j in range(size):  # their h stays, but the sum above lacks their ridge
            gamma[dual.members[j]] = 0.0
    else:
        spread = dual.scratch[: state.used]
        fill(spread, 0.0)
        spread[c] = sign
        for j in range(size):
            spread[dual.members[j]] = beta[j]
        for i in range(state.used):
            gamma[i] = 0.0 if dual.samples[i].role == MARGIN else rise + dot(spread, dual.gram[i])
    gamma[c] += sign * dual.samples[c].ridge
    return rise


@portable
def _first_change(dual: Dual, length: float) -> tuple[float, int, float]:
    """How far the path runs straight, up to `length`; who then changes sets, and in which sense."""
    state = dual.state[0]
    who, sense, slack = -1, 0.0, SLACK * state.scale * max(state.steps - LONG_PATH, 1)
    for j in range(state.margin_size):
        i, rate = dual.members[j], dual.beta[j]
        limit = dual.samples[i].most if rate > 0 else dual.samples[i].least
        if rate != 0 and (limit - dual.theta[i]) / rate < length:
            length, who, sense = max((limit - dual.theta[i]) / rate, 0.0), i, rate
    reach, h, gamma = dual.scratch[: state.used], dual.h, dual.gamma
    for i in range(len(reach)):
        above, below = dual.ceiling[i] + slack - h[i], h[i] + slack - dual.floor[i]
        reach[i] = (above if gamma[i] > 0 else below) / abs(gamma[i])
    if state.barred >= 0 and gamma[state.barred] * state.barred_sense > 0:
        reach[state.barred] = math.inf  # only rounding can send it straight back
    for i in range(len(reach)):
        if reach[i] < length:
            length, who, sense = max(reach[i], 0.0), i, -gamma[i]
    return length, who, sense


@portable
def _step(dual: Dual) -> None:
    state, theta = dual.state[0], dual.theta
    c, sign = int(state.moving), float(state.direction)
    sample, rise = dual.samples[c], _find_rates(dual)
    adding = sample.request == ADD
    goal = next_stop(dual, c, sign)
    to_goal = abs(goal - theta[c]) if state.margin_size else math.inf
    to_margin = math.inf
    if adding and dual.gamma[c] * sign > 0:
        edge = -math.copysign(sample.epsilon, goal + theta[c])
        to_margin = max((edge - dual.h[c]) / dual.gamma[c], 0.0)
    length, who, sense = _first_change(dual, min(to_goal, to_margin))
    if length < math.inf:
        state.bias += length * rise
        theta[c] += length * sign if state.margin_size else 0.0
        add_scaled(dual.h[: state.used], length, dual.gamma)
        for j in range(state.margin_size):
            theta[dual.members[j]] += length * dual.beta[j]
    state.barred, state.steps = -1, state.steps + 1
    if who < 0:
        sample.request, state.moving = NOTHING, -1
        if to_margin < to_goal:
            join_margin(dual, c, sign, dual.column)
        elif goal != 0:
            pin(dual, c, goal)
        else:  # forgotten, or back from a head start on the wrong side
            theta[c], sample.request = 0.0, ADD if adding else NOTHING
    elif state.steps > STEPS_PER_SAMPLE * state.used:
        if state.rebuilding:  # a second cycle: go on without this sample
            sample.request = FORGET
        _rebuild(dual)
    elif dual.samples[who].role == MARGIN:
        leave_margin(dual, who)
        pin(dual, who, dual.samples[who].most if sense > 0 else dual.samples[who].least)
        state.barred, state.barred_sense = who, sense
    else:
        solve_column(dual, who, dual.scratch)
        join_margin(dual, who, sense, dual.scratch)


@portable
def _has_drifted(dual: Dual) -> bool:
    """Compare the running h of one sample, a different one each time, with its definition."""
    state = dual.state[0]
    i = state.audited = (state.audited + 1) % max(state.used, 1)
    if dual.samples[i].role == ABSENT:
        return False
    total = magnitude = 0.0
    for j in range(state.used):
        total += dual.theta[j]
        magnitude += abs(dual.theta[j])
    error = abs(exact_h(dual, i) - dual.h[i]) + abs(total) * state.largest_diagonal
    return not error <= DRIFT * state.scale + ROUNDING * magnitude * state.largest_diagonal


@portable
def _rebuild(dual: Dual) -> None:
    state = dual.state[0]
    for i in range(state.used):
        sample = dual.samples[i]
        kept = sample.request == ADD or (sample.role != ABSENT and sample.request != FORGET)
        sample.request, dual.theta[i], dual.h[i] = ADD if kept else NOTHING, 0.0, 0.0
        withdraw(dual, i)
    state.margin_size, state.moving, state.bias, state.rebuilding = 0, -1, 0.0, True
    state.rebuilds += 1


@portable
def _centre_bias(dual: Dual) -> None:
    """With every θ at an end of its interval the bias is not unique: centre it, as libsvm does."""
    state = dual.state[0]
    largest = state.scale / state.largest_diagonal
    for i in range(state.used):
        largest = max(largest, abs(dual.theta[i]))
    for j in range(state.margin_size):
        sample, theta = dual.samples[dual.members[j]], dual.theta[dual.members[j]]
        if min(theta - sample.least, sample.most - theta) > ROUNDING * largest:
            return
    for j in range(state.margin_size):
        sample, theta = dual.samples[dual.members[j]], dual.theta[dual.members[j]]
        nearer = sample.least if theta - sample.least < sample.most - theta else sample.most
        pin(dual, dual.members[j], nearer)
    down, up, state.margin_size = -math.inf, math.inf, 0
    for i in range(state.used):
        down, up = max(down, dual.floor[i] - dual.h[i]), min(up, dual.ceiling[i] - dual.h[i])
    move = (down + up) / 2 if finite(down + up) else clip(0.0, down, up)
    state.bias += move
    for i in range(state.used):
        dual.h[i] += move
