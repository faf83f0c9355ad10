"""Batch fit and predict beside scikit-learn's. Ours are exact; libsvm stops at its default 1e-3.

libsvm has room to cache its whole kernel matrix, and both have one thread.
"""

import numpy as np
from sklearn.svm import SVC, SVR
from svmpc.svm import OnlineSVC, OnlineSVR
from threadpoolctl import threadpool_limits

from .figure import Figure, times

CACHE, PREDICTED = 2000, 1000  # MB; rows
CASES = (  # rows, features, C, γ, noise
    (200, 4, 1, 0.5, 0.1),
    (2000, 4, 1, 0.5, 0.1),
    (2000, 2, 100, 2, 0.05),  # few support vectors
    (2000, 8, 10, 0.5, 0.3),  # many, and ill-conditioned
    (2000, 100, 10, 0.03, 0.2),  # most rows on the margin
    (10_000, 4, 1, 0.5, 0.1),
    (10_000, 20, 1, 0.1, 0.1),
)


def compare(ours, theirs, x, y, case):
    repeats, figures = 5 if len(x) < 5000 else 2, []
    for method, given in ("fit", (x, y)), ("predict", (x[:PREDICTED],)):
        calls = [(getattr(model, method),) for model in (ours, theirs)] * repeats
        taken = times(lambda call, given=given: call(*given), calls)
        own, peer = taken.reshape(-1, 2).min(axis=0)
        name = f"{method}, {case}: {type(theirs).__name__} / {type(ours).__name__}"
        detail = f"{1e3 * peer:.4g} ms / {1e3 * own:.3g} ms; {len(ours.support_)} support vectors"
        target = 2 if method == "fit" and len(x) >= 2000 else None
        figures.append(Figure(name, peer / own, detail, at_least=target))
    return figures


def run(cases=CASES):
    figures = []
    with threadpool_limits(1):
        for rows, features, C, gamma, noise in cases:
            random = np.random.default_rng(0)
            x = random.uniform(-1, 1, (rows, features))
            y = (
                np.sin(2 * x[:, 0])
                + x[:, 1] * x[:, 2 % features]
                + noise * random.normal(size=rows)
            )
            case, options = f"{rows:,} × {features}, C = {C}", {"C": C, "gamma": gamma}
            figures += compare(OnlineSVR(**options), SVR(**options, cache_size=CACHE), x, y, case)
            figures += compare(
                OnlineSVC(**options), SVC(**options, cache_size=CACHE), x, y > 0, case
            )
    return figures
