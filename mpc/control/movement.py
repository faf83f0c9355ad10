"""How far the outputs have gone while no input has shown an effect. It sizes the probe."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..settings import NOISE_BAND


class Movement(NamedTuple):
    drift: float  # smoothly, as by themselves, and beyond what noise or a faint answer could be
    swing: float  # about that, as if from the probe


def movement(y: Array, noise: Array) -> Movement:
    """The later half of the readings is split into a parabola, and what is left."""
    recent = y[len(y) // 2 :]
    powers = np.vander(np.linspace(-1, 1, len(recent)), 3)
    trend = powers @ np.linalg.lstsq(powers, recent)[0]
    swing = np.maximum(abs(recent - trend).max(axis=0) - NOISE_BAND * noise, 0.0)
    drift = abs(trend.mean(axis=0) - y[0]) - NOISE_BAND * (swing + noise)
    return Movement(max(drift.max(), 0.0), swing.max())
