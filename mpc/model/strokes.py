"""An actuator with a motor follows its command at a limited speed.

Its *stroke* is the steps that it takes to move by 1, which is 0 if it has shown no such limit.
"""

import numpy as np

from ..._native.jit import Array, compiled
from ..._native.vectors import clip


@compiled
def _follow(positions: Array, speed: float) -> None:
    for t in range(1, len(positions)):
        positions[t] = clip(positions[t], positions[t - 1] - speed, positions[t - 1] + speed)


def positions(commands: Array, stroke: float) -> Array:
    reached = commands.copy()
    _follow(reached, 1 / stroke if stroke else np.inf)
    return reached


def followed(rows: Array, strokes: Array) -> Array:
    """These rows, with each actuator's positions in place of its commands."""
    rows = rows.copy()
    for i in np.flatnonzero(strokes):
        rows[:, i] = positions(rows[:, i], strokes[i])
    return rows
