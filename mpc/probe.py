"""Gentle probing: listen, nudge each input until the plant answers, then wiggle them all."""

from collections.abc import Generator

import numpy as np

from ..optim.jit import Array
from .limits import Limits

LISTEN = 10  # samples
FIRST, LARGEST = 0.04, 1.0  # amplitudes; an input's range is 2
GROW_EVERY, GROWTH = 3, 1.6
CLEAR, SMALLEST_ANSWER = 12.0, 0.01  # noise deviations; scaled output
BAND = 0.3  # how far the outputs may stray, scaled
PATIENCE = 2000  # samples to wait for an answer
WIGGLES = 30


def probe(
    limits: Limits, start: Array, random: np.random.Generator
) -> Generator[Array, Array, tuple[int, Array]]:
    """Yields inputs and is sent outputs. Returns the longest wait for an answer, and the noise."""
    heard = []
    for _ in range(LISTEN):
        heard.append((yield start).copy())
    noise = np.sqrt(np.mean(np.diff(heard, 2, axis=0) ** 2, axis=0) / 6)
    home, y = np.mean(heard[-4:], axis=0), heard[-1]
    clear = np.maximum(CLEAR * noise, SMALLEST_ANSWER)
    inward = np.where(start > 0, -1.0, 1.0)
    sizes, waits, effects = np.zeros_like(start), [], []
    for i in range(len(start)):
        before, u, wait, loud = y.copy(), start.copy(), 0, 0
        while loud < 1 and wait < PATIENCE:
            sizes[i] = min(FIRST * (1 + wait / GROW_EVERY) ** 1.4, LARGEST)
            u[i] = start[i] + inward[i] * sizes[i]
            y, wait = (yield u), wait + 1
            loud = loud + 1 if (abs(y - before) > clear).any() else 0
        waits.append(wait)
        effects.append(inward[i] * (y - before))
    pace = max(waits)
    low, high = (start - sizes).clip(-1, 1), (start + sizes).clip(-1, 1)
    up, due = inward > 0, np.zeros_like(start)
    for k in range(max(WIGGLES * len(start), 2 * pace)):
        flip = k >= due
        up ^= flip
        due[flip] = k + random.uniform(0.15, 0.7, flip.sum()) * max(pace, 6)
        stray = y - y.clip(home - BAND, home + BAND)
        if stray.any():
            up = np.array(effects) @ stray < 0
        y = yield np.where(up, high, low)
    return pace, noise
