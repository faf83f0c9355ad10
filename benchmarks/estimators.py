"""Batch fit and predict beside scikit-learn's. Ours are exact; libsvm stops at its default 1e-3."""

import numpy as np
from sklearn.svm import SVC, SVR
from svmpc.svm import OnlineSVC, OnlineSVR

from .figure import Figure, times


def compare(ours, theirs, x, y):
    repeats, figures = 3 if len(x) < 5000 else 1, []
    for method, given in ("fit", (x, y)), ("predict", (x,)):
        own, peer = (times(getattr(m, method), [given] * repeats).min() for m in (ours, theirs))
        name = f"{method}, {len(x):,} rows: {type(theirs).__name__} / {type(ours).__name__}"
        detail = f"{1e3 * peer:.3g} ms / {1e3 * own:.3g} ms; {len(ours.support_)} support vectors"
        figures.append(Figure(name, peer / own, detail))
    return figures


def run(sizes=(200, 2000, 10_000)):
    figures = []
    for rows in sizes:
        random = np.random.default_rng(0)
        x = random.uniform(-1, 1, (rows, 4))
        y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * random.normal(size=rows)
        figures += compare(OnlineSVR(gamma=0.5), SVR(gamma=0.5), x, y)
        figures += compare(OnlineSVC(gamma=0.5), SVC(gamma=0.5), x, y > 0)
    return figures
