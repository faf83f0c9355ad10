"""Gives the loop its margin: the plan is told of each surprise only gradually.

A model that is a little wrong meets surprises after each of its own moves. To answer those at once
makes the loop ring. So the part of the outputs' coming course that is due to a surprise k steps old
is withheld from the plan in the share βᵏ⁺¹. This is the filter of internal model control (Morari
and Zafiriou, 1989), in a form that leaves no offset on a plant that integrates. Set points do not
pass through it.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..model.fitted import Flags
from ..settings import LONGEST, RISE_MARKS


class Hesitation(NamedTuple):
    withheld: Array  # (outputs, LONGEST + 1) of each output, so many steps from now
    state: Records


def empty_hesitation(outputs: int) -> Hesitation:
    state = records(steps=int)  # of `withheld` that are kept up to date
    return Hesitation(np.full((outputs, LONGEST + 1), 0.0), state)


def apparent_dead_times(steps: Array, seen: Flags) -> Array:
    """Of each output's strongest response: with the small lags and any inverse response.

    It is where the line through two points of the rise meets zero.
    steps: (outputs, inputs, steps). seen: (outputs, inputs).
    """
    (low, high), times = RISE_MARKS, []
    for pairs, flags in zip(steps, seen, strict=True):
        step = pairs[(abs(pairs).max(axis=1) * flags).argmax()]
        step = np.append(0.0, step * np.sign(step[-1]))
        steepest = (step[1:] / np.arange(1, len(step))).argmax() + 1
        rise = np.maximum.accumulate(step[: steepest + 1])
        early, late = np.interp([low * rise[-1], high * rise[-1]], rise, np.arange(len(rise)))
        times.append(max(early - (late - early) * low / (high - low), 0.0) + 0.5)  # and the hold
    return np.where(seen.any(axis=1), times, 0.0)


@portable
def adopt(hesitation: Hesitation, steps: int) -> None:
    """The new model's responses have so many steps. Beyond its end, a course stays level."""
    known = hesitation.state[0].steps
    for o in range(len(hesitation.withheld)):
        for j in range(known + 1, steps + 1):
            hesitation.withheld[o, j] = hesitation.withheld[o, known]
    hesitation.state[0].steps = steps


@portable
def withhold(course: Array, surprise: float, response: Array, jump: float, wait: float) -> None:
    """Enter a step, whose surprise leads to this response, and which also moved the level.

    wait: the steps that a surprise is withheld for, on average.
    """
    share, steps = wait / (1 + wait), len(response)
    for j in range(steps):
        course[j] = share * (course[j + 1] + surprise * response[j] + jump)
    course[steps] = course[steps - 1]
