"""Support vector classification that learns and forgets one sample at a time."""

import math
from copy import copy
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from .._native.jit import Array
from .batch import Problem
from .dual import ABSENT
from .estimator import ROWS, OnlineEstimator
from .window import Window

HARD_ERROR = 1e-4  # of the margin: how far rounding may bend a hard one


class OnlineSVC(ClassifierMixin, OnlineEstimator):
    """After every call, the model is the exact SVC of the samples that it holds.

    The parameters are those of `sklearn.svm.SVC`, and `C=inf` is a hard margin. Each pair of
    classes has a machine, and they vote. With `window`, it holds only the newest samples.
    `dual_coef_` has a row for each pair.

    It refuses what `OnlineSVR` does, with room for 8,660 samples of three classes or 2,553 of ten;
    more than 100 classes; and a hard margin where the classes overlap, or where their gap is under
    about 1e-4 of the samples' norms in the kernel's space.
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float = 1.0,
        degree: int = 3,
        coef0: float = 0.0,
        window: int | None = None,
    ) -> None:
        self.C, self.window = C, window
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more samples. A new class may come at any time; naming it early saves a refit."""
        fresh = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=fresh, **ROWS)
        check_classification_targets(y)
        self._admit(X.shape[1], y, *([] if classes is None else [classes]))
        self._learn_rows(X, y)
        return self

    def learn_one(self, x: Any, y: Any) -> None:
        """Learn one sample, skipping scikit-learn's slow checks."""
        if not hasattr(self, "_window") or y not in self._roles:
            return self._learn_first_of_class(x, y)
        before = list(self._window.order) if self._bound == math.inf else None
        self._learn(x, y)
        if before is not None and not self._margin_holds():
            self._relearn(self._window, before)
            raise ValueError("no hard margin separates this sample from the others: use a finite C")

    def decision_function(self, X: Any) -> Array:
        """For two classes, positive means the second. For more, each class's votes, within ⅓."""
        values = self._evaluate(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        confidence = values @ self._sides
        return self._votes(values) + confidence / (3 * (abs(confidence) + 1))

    def predict(self, X: Any) -> Any:
        winners = self._votes(self._evaluate(X)).argmax(axis=1)
        return self.classes_[winners]

    def predict_one(self, x: Any) -> Any:
        if not hasattr(self, "_window"):
            check_is_fitted(self)
        window = self._window
        values = window.evaluate_one(x) + window.biases
        if math.isnan(values.sum() if len(values) else sum(x) * 0):
            raise ValueError("x holds NaN or infinity")
        return self.classes_[self._votes(values).argmax()]

    def _votes(self, values: Array) -> Array:
        return np.where(values > 0, 1.0, -1.0) @ self._sides / 2 + (len(self.classes_) - 1) / 2

    def _fit(self, X: Any, y: Any) -> None:
        if len(self.partial_fit(X, y).classes_) < 2:
            raise ValueError("y holds only one class")

    def _learn_first_of_class(self, x: Any, y: Any) -> None:
        check_classification_targets([y])
        wider = copy(self)  # so that a refused sample leaves no class behind
        wider._admit(len(x), [y])
        wider.learn_one(x, y)
        vars(self).update(vars(wider))

    def _admit(self, features: int, *labels: Any) -> None:
        """Make sure that each pair of classes has its machine."""
        old = getattr(self, "_window", None)
        if old and features != self.n_features_in_:
            raise ValueError(f"x has {features} features, but the model has {self.n_features_in_}")
        known = [*labels, *([self.classes_] if old else [])]
        classes = unique_labels(*known) if len(known) > 1 else np.unique(known[0])
        if old and len(classes) == len(self.classes_):
            return
        count = len(classes) * (len(classes) - 1) // 2
        if old:
            self._window = old.emptied(count)
        else:
            self._start(features, count)
            self._labels: dict[int, Any] = {}  # by slot
        # As in scikit-learn, a pair's first class is the positive one, unless there are only two.
        self.classes_, self._sides = classes, np.zeros((count, len(classes)))
        for sides, pair in zip(self._sides, combinations(range(len(classes)), 2), strict=True):
            sides[list(pair)] = (-1, 1) if count == 1 else (1, -1)
        self._roles = {
            label: [(m, side) for m, side in enumerate(sides) if side]
            for label, sides in zip(classes.tolist(), self._sides.T.tolist(), strict=True)
        }
        if old:
            self._relearn(old, list(old.order))

    def _add(self, slot: int, y: Any, ridge: float) -> None:
        self._labels[slot] = y
        for m, side in self._roles[y]:
            box = (0.0, self._bound) if side > 0 else (-self._bound, 0.0)
            self._window.machines[m].add(slot, side, *box, 0.0, ridge)

    def _problems(self, y: Any) -> list[Problem]:
        self._labels, problems = dict(enumerate(y.tolist())), []
        places = np.searchsorted(self.classes_, y)
        for sides in self._sides:
            slots = np.flatnonzero(sides[places])
            side = sides[places[slots]]
            box = np.minimum(side * self._bound, 0.0), np.maximum(side * self._bound, 0.0)
            problems.append(Problem(slots, side, *box, 0.0))
        return problems

    def _relearn(self, old: Window, slots: list[int]) -> None:
        samples = [(old.points[:, slot], self._labels[slot]) for slot in slots]
        self._window, self._labels = old.emptied(len(self._sides)), {}
        for x, y in samples:
            self._learn(x, y)

    def _margin_holds(self) -> bool:
        """Where no margin exists, θ grows until the ridge takes up the shortfall."""
        window = self._window
        for m, _ in self._roles[self._labels[newest := window.order[-1]]]:
            dual = window.machines[m].dual
            bent = abs(dual.theta).max() * dual.samples["ridge"].max()
            if not bent <= HARD_ERROR or dual.samples["role"][newest] == ABSENT:
                return False
        return True
