"""ε-insensitive support vector regression that learns and forgets one sample at a time."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from .._native.jit import Array
from .batch import Problem
from .estimator import ROWS, OnlineEstimator


class OnlineSVR(RegressorMixin, OnlineEstimator):
    """After every call, the model is the exact ε-SVR of the samples that it holds.

    The parameters are those of `sklearn.svm.SVR`. With `window`, it holds only so many of the
    newest samples. `gamma` must be a number, so scale the inputs.

    ValueError is raised for an indefinite kernel matrix, which "sigmoid" usually gives and "poly"
    may if `coef0` < 0, and for over 2.4 GB of matrices, which is 12,247 samples. A refused sample
    leaves the model as it was. In a batch, those before it stay learned.
    """

    def __init__(
        self,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float = 1.0,
        degree: int = 3,
        coef0: float = 0.0,
        window: int | None = None,
    ) -> None:
        self.C, self.epsilon, self.window = C, epsilon, window
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0

    def partial_fit(self, X: Any, y: Any) -> Self:
        fresh = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=fresh, y_numeric=True, **ROWS)
        if fresh:
            self._start(X.shape[1], 1)
        self._learn_rows(X, y)
        return self

    def predict(self, X: Any) -> Array:
        return self._evaluate(X)[:, 0]

    def learn_one(self, x: Any, y: float) -> None:
        """Learn one sample, skipping scikit-learn's slow checks."""
        if not math.isfinite(y):
            raise ValueError(f"y must be finite, not {y}")
        if not hasattr(self, "_window"):
            self._start(len(x), 1)
        self._learn(x, y)

    def predict_one(self, x: Any) -> float:
        """Predict one sample. An empty model predicts 0."""
        if not hasattr(self, "_window"):
            return 0.0
        prediction = self._window.evaluate_one(x).item() + self._window.biases[0]
        if math.isnan(prediction):
            raise ValueError("x holds NaN or infinity")
        return prediction

    def _fit(self, X: Any, y: Any) -> None:
        self.partial_fit(X, y)

    def _add(self, slot: int, y: float, ridge: float) -> None:
        self._window.machines[0].add(slot, y, -self._bound, self._bound, self._epsilon, ridge)

    def _problems(self, y: Any) -> list[Problem]:
        bound = np.full(len(y), self._bound)
        return [Problem(np.arange(len(y)), y.astype(float), -bound, bound, self._epsilon)]

    def _start(self, features: int, machines: int) -> None:
        if not 0 <= self.epsilon < math.inf or math.inf == self.C:
            raise ValueError("C must be finite, and epsilon finite and not negative")
        super()._start(features, machines)
        self._epsilon = float(self.epsilon)
