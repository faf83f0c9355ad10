"""Gentle probing: listen, nudge each input until the plant answers, then wiggle them all."""

import math
from collections.abc import Generator

import numpy as np

from .._native.jit import Array
from .limits import Limits

LISTEN = 10  # samples
DRIFT = 5.0  # noise deviations that an output must move while it listens, to count as drifting
DOUBT = 0.5  # the share by which a drift may speed up or slow down by itself
FUTILE = 2  # waits for an answer, after which pushing back has failed
FIRST = 0.04  # scaled, so 2% of an input's range
GROWTH = 2.5  # samples in which a nudge grows by as much again
HALF_RANGE, STUBBORN = 1.0, 100  # a nudge stops here for so many samples before it grows on
PATIENCE = 1500  # samples; then it tries the other direction, and then gives up on that input
CLEAR = 12.0  # noise deviations that an answer must reach ...
FAINTEST, LOUDEST = 0.01, 0.15  # ... within these scaled sizes
BAND = 0.2  # scaled; how far the outputs may stray before the wiggle pushes them back
WIGGLES = 30  # samples for each input


def probe(
    limits: Limits,
    start: Array,
    y: Array,
    noise: Array,
    random: np.random.Generator,
    heeded: int | None = None,
) -> Generator[Array, None, int]:
    """Yield inputs, and return the longest wait for an answer, or 0 if none came.

    The caller keeps `y` and `noise` current. If one output is `heeded`, the others' answers count
    only past their soft limits, or once the nudge has reached half the range.
    """
    level, slope = yield from _listen(start, y, noise)
    floor, ceiling = limits.outputs["floor"], limits.outputs["ceiling"]
    margin = np.minimum((ceiling - floor) / 4, BAND / 3)
    soft = np.array([floor + margin, ceiling - margin])
    band, quiet = _band(level, soft), soft.copy()
    quiet[:, slice(None) if heeded is None else heeded] = math.nan
    nudges, effects, pace = np.zeros_like(start), np.zeros((len(start), len(y))), 0
    for i in range(len(start)):
        for sign in (-1, 1) if start[i] > 0 else (1, -1):
            wait, nudges[i], effects[i] = yield from _nudge(start, i, sign, y, noise, slope, quiet)
            if effects[i].any():
                pace = max(pace, wait)
                break
    if not pace:
        return 0
    sizes, up, due, astray = abs(nudges), nudges > 0, np.zeros_like(start), 0
    for k in range(max(WIGGLES * len(start), int(1.25 * pace))):
        flip = k >= due
        up ^= flip
        due[flip] = k + 1 + random.uniform(0.1, 0.7, flip.sum()) * max(pace, 6)
        stray = y - y.clip(*band)
        astray = astray + 1 if stray.any() else 0
        if astray > FUTILE * max(pace, 6):  # a drift is too strong: at least learn something
            band, sizes = _band(y, soft), abs(nudges)
        elif astray:
            up, sizes = effects @ stray < 0, np.maximum(sizes * (1 - 1 / max(pace, 6)), FIRST)
        yield (start + np.where(up, sizes, -sizes)).clip(-1, 1)
    return pace


def _band(level: Array, soft: Array) -> tuple[Array, Array]:
    least, most = np.minimum(soft[0], level), np.maximum(soft[1], level)
    return np.maximum(level - BAND, least), np.minimum(level + BAND, most)


def _listen(start: Array, y: Array, noise: Array) -> Generator[Array, None, tuple[Array, Array]]:
    """Return the outputs' level, and their change in a sample where that is clearly not zero."""
    heard = np.empty((LISTEN, len(y)))
    for row in heard:
        row[:] = y
        yield start
    earlier, level = np.median(heard.reshape(2, -1, len(y)), axis=1)
    change = 2 * (level - earlier)
    return level, np.where(abs(change) > DRIFT * noise + FAINTEST / 4, change / LISTEN, 0.0)


def _nudge(
    start: Array, i: int, sign: int, y: Array, noise: Array, slope: Array, quiet: Array
) -> Generator[Array, None, tuple[int, float, Array]]:
    """Return the wait, the nudge that was reached, and its effect on each output, or zeros."""
    before, smooth, u, room = y.copy(), y.copy(), start.copy(), 1 - sign * start[i]
    for wait in range(1, PATIENCE if room > FIRST else 0):
        size = FIRST * (1 + (wait - 1) / GROWTH)
        size = min(size, HALF_RANGE * math.sqrt(max(wait / STUBBORN, 1)))
        u[i] = start[i] + sign * min(size, room)
        yield u
        smooth += (y - slope * wait - smooth) / (1 + wait / 10)
        clear = (CLEAR * noise).clip(FAINTEST) + DOUBT * wait * abs(slope)
        unheard = (quiet[0] < y) & (y < quiet[1]) & (size < min(room, HALF_RANGE))
        if (~unheard & (abs(smooth - before) > clear.clip(max=LOUDEST))).any():
            return wait, u[i] - start[i], sign * (smooth - before)
    return PATIENCE, sign * FIRST, 0 * y
