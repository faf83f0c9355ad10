"""`OnlineSVR.learn_one` with a full window, beside a scikit-learn refit on the same samples."""

import numpy as np
from sklearn.svm import SVR
from svmpc.svm import OnlineSVR

from .figure import Figure, times
from .narx_data import joint_samples

SETTINGS = {"C": 1000, "epsilon": 0.01, "gamma": 1.0}  # as in the README
SMOOTH = SETTINGS | {"gamma": 1 / 18, "epsilon": 0.002}  # the thesis's σ = 3, with a tight tube


def compare(window, settings, refits, at_least=None):
    x, y = joint_samples(window + 2000)
    svr = OnlineSVR(**settings, window=window).fit(x[:window], y[:window])
    ours = times(svr.learn_one, zip(x[window:], y[window:].tolist(), strict=True)).mean()
    starts = np.linspace(0, 2000, refits).astype(int)
    cases = [(x[k : k + window], y[k : k + window]) for k in starts]
    peer = times(SVR(**settings).fit, cases).mean()
    name = f"refit / learn_one, window {window}, γ {settings['gamma']:.2g}, ε {settings['epsilon']}"
    return Figure(name, peer / ours, f"{ours * 1e6:.0f} µs, {peer * 1e3:.1f} ms", at_least)


def run():
    return [
        compare(100, SETTINGS, 40, at_least=400),
        compare(100, SETTINGS | {"gamma": 1 / 18}, 40, at_least=400),
        compare(100, SMOOTH, 40, at_least=400),
        compare(50, SMOOTH, 40),
        compare(500, SMOOTH, 4),
        compare(2000, SETTINGS, 2),
    ]
