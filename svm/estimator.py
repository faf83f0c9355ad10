"""What the scikit-learn estimators share: parameters, the window of samples, and forgetting."""

import math
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from .._native.jit import Array
from .batch import Problem
from .kernels import KERNELS, Kernel
from .window import Window

ROWS: dict[str, Any] = {"dtype": np.float64, "order": "C"}


class OnlineEstimator(BaseEstimator, ABC):
    C: float
    kernel: str
    gamma: float
    degree: int
    coef0: float
    window: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_window")

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, with the parameters as they now are. A failure leaves no model."""
        vars(self).pop("_window", None)
        try:
            self._fit(X, y)
        except BaseException:
            vars(self).pop("_window", None)
            raise
        return self

    @abstractmethod
    def learn_one(self, x: Any, y: Any) -> None: ...

    @abstractmethod
    def _fit(self, X: Any, y: Any) -> None: ...

    @abstractmethod
    def _add(self, slot: int, y: Any, ridge: float) -> None:
        """File a stored sample with the machines that are to learn it."""

    @abstractmethod
    def _problems(self, y: Any) -> list[Problem]:
        """What each machine is to learn of a first batch."""

    def forget(self, index: int = 0) -> Self:
        """Unlearn one sample exactly: the oldest, or the one at `index` in order of age."""
        check_is_fitted(self)
        if not -self.n_samples_ <= index < self.n_samples_:
            raise IndexError(f"no sample {index}: the model holds {self.n_samples_}")
        self._window.forget(index % self.n_samples_)
        return self

    @property
    def n_samples_(self) -> int:
        return len(self._window.order)

    @property
    def support_(self) -> Any:
        """The support vectors' places among the samples held, oldest first."""
        return np.flatnonzero(self._window.theta[:, list(self._window.order)].any(axis=0))

    @property
    def support_vectors_(self) -> Array:
        return self._window.points[:, self._support_slots].T

    @property
    def dual_coef_(self) -> Array:
        return self._window.theta[:, self._support_slots]

    @property
    def intercept_(self) -> Array:
        return np.array(self._window.biases)

    @property
    def _support_slots(self) -> Any:
        return np.array(self._window.order, int)[self.support_]

    def _start(self, features: int, machines: int) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {self.kernel!r}")
        for name in ("C", "gamma"):
            if not check_scalar(getattr(self, name), name, Real) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")
        if not math.isfinite(self.gamma + check_scalar(self.coef0, "coef0", Real)):
            raise ValueError("gamma and coef0 must be finite")
        check_scalar(self.degree, "degree", Integral, min_val=0)
        if self.window is not None:
            check_scalar(self.window, "window", Integral, min_val=1)
        kind = KERNELS.index(self.kernel)
        kernel = Kernel(kind, float(self.gamma), int(self.degree), float(self.coef0))
        self._window = Window(kernel, features, self.window, machines)
        self.n_features_in_, self._bound = features, float(self.C)

    def _learn_rows(self, X: Array, y: Any) -> None:
        window, newest = self._window, slice(-(self._window.size or 0), None)
        window.reserve(self.n_samples_ + len(X))
        X, y = X[newest], y[newest]
        if window.takes_batch and self._bound < math.inf:
            window.fit(np.require(X, requirements="W"), self._problems(y), self._bound)
        else:  # each sample may be refused
            for row, target in zip(X, y.tolist(), strict=True):
                self.learn_one(row, target)

    def _learn(self, x: Any, y: Any) -> None:
        window = self._window
        self._add(window.put(x), y, window.ridge(self._bound))
        window.settle()

    def _evaluate(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows: Any = validate_data(self, X, reset=False, **ROWS)  # pyright: ignore[reportArgumentType]
        return self._window.evaluate(rows)
