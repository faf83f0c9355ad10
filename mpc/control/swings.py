"""Finds where a signal turns, and counts its swings in a row that are alike."""

from typing import NamedTuple

from ..._native.jit import Records, portable, records


class Likeness(NamedTuple):
    """What a swing must be like, to go on with a row."""

    least: float  # times the size of the one before
    most: float
    longest: float  # steps


def empty_swings(count: int) -> Records:
    return records(
        count,
        value=float,  # the signal, smoothed
        rising=bool,
        turned=float,  # where the present swing began
        farthest=float,  # that it has gone
        age=int,  # steps since it was noticed
        excused=bool,  # a set point, a disturbance or a person had a part in it
        last_size=float,  # of the last swing that was not excused
        last_age=int,
        streak=int,  # such swings in a row
        alarm=int,  # steps for which the signal still counts as hunting
    )


@portable
def smooth(swings: Records, k: int, value: float, steps: float) -> None:
    """Enter a signal's step, through a lag of so many."""
    swings[k].value += (value - swings[k].value) / (1 + steps)


@portable
def has_swung(swings: Records, k: int, harmless: float, steady: bool, alike: Likeness) -> bool:
    """Return whether a swing that has no excuse has just ended."""
    swing, value = swings[k], swings[k].value
    swing.age, swing.alarm = swing.age + 1, max(swing.alarm - 1, 0)
    swing.excused |= not steady
    if swing.age > alike.longest:
        swing.streak = 0
    if (value > swing.farthest) == swing.rising:
        swing.farthest = value
    if abs(value - swing.farthest) <= harmless:
        return False
    counts, size, last = not swing.excused, abs(swing.farthest - swing.turned), swing.last_size
    if counts:
        swing.streak = swing.streak + 1 if alike.least * last < size < alike.most * last else 1
        swing.last_size, swing.last_age = size, swing.age
    swing.turned, swing.farthest = swing.farthest, value
    swing.rising, swing.age, swing.excused = not swing.rising, 0, False
    return counts
