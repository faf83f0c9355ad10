"""The latest steps' signals, in a ring. The estimator recalls them, and the learner takes them."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..settings import LONGEST, STILL

RING = 2 * LONGEST  # rows: room for the longest memory, and for those not yet taken


class Log(NamedTuple):
    table: Array  # (RING, columns) as in `History`
    outputs: Records
    state: Records


def empty_log(channels: int, outputs: int) -> Log:
    rests = records(outputs, level=float, still=int)  # where each has stood, and for how long
    state = records(rows=int)  # that it has ever had
    return Log(np.full((RING, channels + outputs), 0.0), rests, state)


def rows_since(log: Log, first: int) -> bytes:
    """From the row of this number to the latest."""
    start, count = first % RING, log.state.item()[0] - first
    rows = log.table[start : start + count].tobytes()
    return rows if start + count <= RING else rows + log.table[: start + count - RING].tobytes()


@portable
def recent(log: Log, age: int, channel: int) -> float:
    return recent_row(log, age)[channel]


@portable
def recent_row(log: Log, age: int) -> Array:
    return log.table[(log.state[0].rows - 1 - age) % RING]


@portable
def append(log: Log, commands: Array, now: Array, screens: Records, learned: bool) -> bool:
    """Add a row, and return whether it has any weight: only readings that are `learned` do.

    It has the commands, where `now` has the positions that the actuators are taken to have reached.
    """
    row, weighted = log.table[log.state[0].rows % RING], False
    for channel in range(len(now)):
        row[channel] = commands[channel] if channel < len(commands) else now[channel]
    for o in range(len(screens)):
        row[len(now) + o] = learned and not screens[o].unread
        weighted |= row[len(now) + o] > 0
    log.state[0].rows += 1
    return weighted


@portable
def steps_still(log: Log, now: Array, sensors: Records) -> int:
    """Enter a step. Return for how many all the outputs have stood still."""
    least = log.outputs[0].still + 1
    for o in range(len(sensors)):
        output, y = log.outputs[o], now[len(now) - len(sensors) + o]
        output.still += 1
        if abs(y - output.level) > STILL * sensors[o].deviation:
            output.level, output.still = y, 0
        least = min(least, output.still)
    return least
