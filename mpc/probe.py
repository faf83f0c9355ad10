"""Gentle probing: listen, nudge each input until the plant answers, then wiggle them all."""

import math
from collections.abc import Generator

import numpy as np

from ..optim.jit import Array
from .limits import Limits

LISTEN = 10  # samples
FIRST = 0.04  # scaled, so 2% of an input's range
GROWTH = 2.5  # samples in which a nudge grows by as much again
HALF_RANGE, STUBBORN = 1.0, 100  # a nudge stops here for so many samples before it grows on
PATIENCE = 1500  # samples; then it tries the other direction, and then gives up on that input
CLEAR = 12.0  # noise deviations that an answer must reach ...
FAINTEST, LOUDEST = 0.01, 0.15  # ... within these scaled sizes
BAND = 0.2  # scaled; how far the outputs may stray before the wiggle pushes them back
WIGGLES = 30  # samples for each input


def probe(
    limits: Limits, start: Array, y: Array, noise: Array, random: np.random.Generator
) -> Generator[Array, None, int]:
    """Yield inputs, and return the longest wait for an answer, or 0 if none came.

    The caller keeps `y` and `noise` current.
    """
    level = y.copy()
    for k in range(LISTEN):
        level += (y - level) / min(k + 1, 4)
        yield start
    floor, ceiling = limits.outputs["floor"], limits.outputs["ceiling"]
    margin = np.minimum((ceiling - floor) / 4, BAND / 3)
    least = np.maximum(level - BAND, np.minimum(floor + margin, level))
    most = np.minimum(level + BAND, np.maximum(ceiling - margin, level))
    nudges, effects, pace = np.zeros_like(start), np.zeros((len(start), len(y))), 0
    for i in range(len(start)):
        for sign in (-1, 1) if start[i] > 0 else (1, -1):
            wait, nudges[i], effects[i] = yield from _nudge(start, i, sign, y, noise)
            if effects[i].any():
                pace = max(pace, wait)
                break
    if not pace:
        return 0
    sizes, up, due = abs(nudges), nudges > 0, np.zeros_like(start)
    for k in range(max(WIGGLES * len(start), int(1.25 * pace))):
        flip = k >= due
        up ^= flip
        due[flip] = k + 1 + random.uniform(0.1, 0.7, flip.sum()) * max(pace, 6)
        if (stray := y - y.clip(least, most)).any():
            up, sizes = effects @ stray < 0, np.maximum(sizes * (1 - 1 / max(pace, 6)), FIRST)
        yield (start + np.where(up, sizes, -sizes)).clip(-1, 1)
    return pace


def _nudge(
    start: Array, i: int, sign: int, y: Array, noise: Array
) -> Generator[Array, None, tuple[int, float, Array]]:
    """Return the wait, the nudge that was reached, and its effect on each output, or zeros."""
    before, smooth, u, room = y.copy(), y.copy(), start.copy(), 1 - sign * start[i]
    for wait in range(1, PATIENCE if room > FIRST else 0):
        size = FIRST * (1 + (wait - 1) / GROWTH)
        size = min(size, HALF_RANGE * math.sqrt(max(wait / STUBBORN, 1)))
        u[i] = start[i] + sign * min(size, room)
        yield u
        smooth += (y - smooth) / (1 + wait / 10)
        if (abs(smooth - before) > (CLEAR * noise).clip(FAINTEST, LOUDEST)).any():
            return wait, u[i] - start[i], sign * (smooth - before)
    return PATIENCE, sign * FIRST, 0 * y
