"""A million quantised samples through `OnlineSVR`, with its optimality checked along the way."""

import numpy as np
from svmpc.svm import OnlineSVR

from .figure import Figure
from .narx_data import joint_samples

WINDOW, STREAM, CHECK_EVERY = 100, 250_000, 500


def violation(svr, x, y):
    theta = np.zeros(len(x))
    theta[svr.support_] = svr.dual_coef_[0]
    h, near = svr.predict(x) - y, 1e-9 * svr.C
    floor = np.where(theta > svr.C - near, -np.inf, np.where(theta < -near, 1, -1) * svr.epsilon)
    ceiling = np.where(theta < near - svr.C, np.inf, np.where(theta > near, -1, 1) * svr.epsilon)
    return max(*(floor - h), *(h - ceiling), abs(theta.sum()))


def run():
    worst, rebuilds = 0.0, 0
    for seed, quantum in enumerate((0.5, 0.1, 0.02, 0.005)):
        x, y = joint_samples(STREAM, seed, quantum)
        svr = OnlineSVR(C=1000, epsilon=0.01, gamma=1 / 18 if seed % 2 else 1.0, window=WINDOW)
        for end, sample in enumerate(zip(x, y.tolist(), strict=True), 1):
            svr.learn_one(*sample)
            if end % CHECK_EVERY == 0:
                worst = max(worst, violation(svr, x[end - WINDOW : end], y[end - WINDOW : end]))
        rebuilds += svr._window.machines[0].dual.state["rebuilds"].item()
    return [Figure("largest KKT violation", worst, f"{rebuilds} rebuilds", at_most=1e-6)]
