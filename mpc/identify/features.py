"""What the offline model sees of the past, and how much it expects each part to matter.

Older lags are pooled into averages, which covers a long memory with few dimensions. Outputs enter
as a level and its differences, because successive levels are nearly equal.
"""

from collections.abc import Sequence

import numpy as np

from ..._native.jit import Array
from ..narx.kernel import LAGS, Weights

INPUT_POOLS = 1, 1, 1, 1, 2, 2, 4  # widths, newest first
OUTPUT_POOLS = 1, 1, 1, 1, LAGS - 4
GAUSSIAN_POOLS = 1, 1, 4  # of each input; an output gives its level and its slope
DEPTH = sum(INPUT_POOLS)  # rows that the model sees, after the dead time

# Expected sizes of the coefficients; those of inputs are relative to their measured effect.
INPUT_SIZE = 0.3
INPUT_DECAY = 0.51
LEVEL_SIZE = 0.086
DIFFERENCE_SIZE = 0.48
DIFFERENCE_DECAY = 0.42
GAUSSIAN_SIZE = 0.35
LOAD_SIZE = 0.17
PLANT_SIZE = 1.0
# Inverse widths of the Gaussian.
INPUT_SHARPNESS = 0.17
LEVEL_SHARPNESS = 0.93
SLOPE_SHARPNESS = 0.71
# How far the evidence may move a weight, in natural logarithms.
LINEAR_SPREAD = 2.5
SHARPNESS_SPREAD = 2.9
GAUSSIAN_SPREAD = 3.9
PLANT_SPREAD = 0.4
LOAD_SPREAD = 1.3
NOISE_SPREAD = 0.48
RIDGE_SPREAD = 1.6


def feature_counts(drivers: int, outputs: int) -> tuple[int, int]:
    """Of the linear and the Gaussian term. Drivers are inputs and measured disturbances."""
    linear = drivers * len(INPUT_POOLS) + outputs * len(OUTPUT_POOLS)
    return linear, drivers * len(GAUSSIAN_POOLS) + outputs * 2


def write_maps(linear: Array, gaussian: Array, delays: Sequence[int], outputs: int) -> int:
    """Fill in L and G for these dead times, and return the rows that they span."""
    depth, channels = max(delays) + DEPTH, len(delays) + outputs
    levels = _pools(OUTPUT_POOLS, 0, depth)
    differences = np.vstack([levels[0], levels[:-1] - levels[1:]])
    slope = np.vstack([levels[0], levels[0] - levels[2]])
    for out, pools, own in ((linear, INPUT_POOLS, differences), (gaussian, GAUSSIAN_POOLS, slope)):
        out[:], row = 0.0, 0
        for c, rows in enumerate([_pools(pools, d, depth) for d in delays] + [own] * outputs):
            out[row : row + len(rows), c : depth * channels : channels] = rows
            row += len(rows)
    return depth


def write_prior(prior: Weights, spread: Weights, push: Array) -> None:
    """`push` is how far a unit step of each driver moves each output in one model step."""
    outputs, drivers = push.shape
    most = push.max(axis=1, keepdims=True).clip(1e-4)
    driven = INPUT_SIZE * (push + most)[..., None] / 2 * INPUT_DECAY ** np.arange(len(INPUT_POOLS))
    own = DIFFERENCE_SIZE * DIFFERENCE_DECAY ** np.arange(-1.0, len(OUTPUT_POOLS) - 1)
    own[0] = LEVEL_SIZE
    coupling = np.where(np.eye(outputs), 1.0, 0.3)
    sizes = driven.reshape(outputs, -1), (coupling[..., None] * own).reshape(outputs, -1)
    prior.linear[:] = np.hstack(sizes) ** 2
    widths = [INPUT_SHARPNESS] * len(GAUSSIAN_POOLS) * drivers
    prior.sharpness[:] = np.square(widths + [LEVEL_SHARPNESS, SLOPE_SHARPNESS] * outputs) / outputs
    for terms, size in zip(prior.terms, most.ravel().clip(max=1), strict=True):
        terms[:] = (GAUSSIAN_SIZE * size) ** 2, PLANT_SIZE, (LOAD_SIZE * size) ** 2, 1, 1
    spread.linear[:], spread.sharpness[:] = LINEAR_SPREAD, SHARPNESS_SPREAD
    spread.terms[:] = GAUSSIAN_SPREAD, PLANT_SPREAD, LOAD_SPREAD, NOISE_SPREAD, RIDGE_SPREAD


def _pools(widths: Sequence[int], delay: int, depth: int) -> Array:
    rows, end = np.zeros((len(widths), depth)), depth - delay
    for row, width in zip(rows, widths, strict=True):
        row[end - width : end], end = 1 / width, end - width
    return rows
