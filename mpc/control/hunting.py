"""Watches the outcome. A loop that hunts backs off until it is quiet, whatever the cause.

An output hunts if, under steady set points, it makes several swings in a row that hardly shrink
and that the model did not foresee. Each further swing doubles its `backoff`, which slows the answer
to surprises and makes moves dearer. That wears off slowly, since the cause may still be there.
"""

from ..._native.jit import Records, portable, records
from ..settings import (
    LEAST_SWING,
    MOST_BACKOFF,
    NOISE_BAND,
    PROBE_SWING,
    RECOVERY,
    RELENTING,
    SHRINKING,
    SLOWEST_SWING,
    SWINGS,
    UNFORESEEN,
    Settings,
)
from .law import Law


def empty_swings(outputs: int) -> Records:
    return records(
        outputs,
        rising=bool,
        turned=float,  # where the present swing began
        farthest=float,  # that it has gone
        age=int,  # steps since it was noticed
        unforeseen=bool,  # some step of it surprised the model
        last_size=float,  # of the swing before
        last_age=int,
        streak=int,  # swings in a row that count
        backoff=float,  # in response times
    )


def relent(swings: Records) -> None:
    """There is a new model, which may have removed the cause."""
    swings["backoff"] *= RELENTING


@portable
def is_hunting(swings: Records, o: int) -> bool:
    return swings[o].streak >= SWINGS


@portable
def watch(
    swings: Records,
    law: Law,
    o: int,
    y: float,
    innovation: float,
    steady: bool,
    probing: bool,
    settings: Settings,
) -> None:
    """Enter a step. steady: only the plant, the plan and any probe are moving the outputs."""
    swing = swings[o]
    swing.backoff *= 1 - 1 / (RECOVERY * law.time)
    swing.age += 1
    swing.unforeseen |= abs(innovation) > UNFORESEEN
    if not steady or swing.age > max(SLOWEST_SWING * law.time, 2 * swing.last_age):
        swing.streak = 0
    harmless = LEAST_SWING + 2 * NOISE_BAND * law.noise[o] + PROBE_SWING * probing
    if (y > swing.farthest) == swing.rising:
        swing.farthest = y
    elif abs(y - swing.farthest) > harmless:
        _turn(swings, o, y, law.design.ahead[o, 0])
        if is_hunting(swings, o):
            swing.backoff = min(2 * swing.backoff + settings.backoff, MOST_BACKOFF)


@portable
def _turn(swings: Records, o: int, y: float, shortest: int) -> None:
    """No loop swings in less than its dead time, though a noisy sensor does."""
    swing = swings[o]
    size = abs(swing.farthest - swing.turned)
    counts = swing.unforeseen and swing.age >= shortest and size > SHRINKING * swing.last_size
    swing.streak = swing.streak + 1 if counts else 1
    swing.last_size, swing.last_age = size, swing.age
    swing.turned, swing.farthest = swing.farthest, y
    swing.rising, swing.age, swing.unforeseen = not swing.rising, 0, False
