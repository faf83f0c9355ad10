"""NARX samples of the flexible joint under random steps, scaled to [−1, 1]."""

import numpy as np
from svmpc.plants import PLANTS, Simulation

LAGS = 4


def joint_samples(count, seed=0, quantum=0.0):
    """Rows of (u, y) for four samples, oldest first, and the next y."""
    draw, joint = np.random.default_rng(seed), Simulation(PLANTS["flexible-joint"], noise=0.002)
    u = np.repeat(draw.random(count + LAGS), draw.integers(2, 20, count + LAGS))[: count + LAGS]
    rows = np.empty((count + LAGS, 2))
    for k, command in enumerate(u):
        rows[k] = 2 * command - 1, joint.read()[0] / 0.6 - 1
        joint.advance([command])
    if quantum:
        rows = np.round(rows / quantum) * quantum
    x = np.lib.stride_tricks.sliding_window_view(rows.ravel(), 2 * LAGS)[::2]
    return np.ascontiguousarray(x[:-1]), rows[LAGS:, 1]
