import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC
from svmpc.svm import OnlineSVC, separate


def blobs(classes, count=90, spread=2.5):
    x, y = make_blobs(count, centers=classes, cluster_std=spread, random_state=1)
    return x / 5, y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("C", [0.1, 10])
def test_a_sliding_window_matches_a_batch_solve(C, kernel, classes):
    x, y = blobs(classes, 150)
    options = {"C": C, "kernel": kernel, "gamma": 0.5, "coef0": 1}
    online, batch = OnlineSVC(**options, window=70), SVC(**options, tol=1e-9).fit(x[-70:], y[-70:])
    for row, label in zip(x, y, strict=True):
        online.learn_one(row, label)
    assert online.decision_function(x) == pytest.approx(batch.decision_function(x), abs=2e-3)
    assert online.intercept_ == pytest.approx(batch.intercept_, abs=2e-3)
    assert list(online.predict(x)) == list(batch.predict(x)) == list(map(online.predict_one, x))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0.01, 1, 1000]), st.sampled_from(["rbf", "linear"]))
def test_no_duality_gap_after_adds_and_forgets_of_repeated_samples(seed, C, kernel):
    random = np.random.default_rng(seed)
    x, y = random.integers(-2, 3, (40, 2)) / 2, random.choice([-1, 1], 40)
    svc, held = OnlineSVC(C, kernel).partial_fit(x, y, classes=[-1, 1]), list(range(40))
    for index in random.integers(-8, 8, 30):
        svc.forget(index)
        del held[index]
        theta = np.zeros(len(held))
        theta[svc.support_] = svc.dual_coef_[0]
        pull = pairwise_kernels(x[held], metric=kernel, filter_params=True, gamma=1) @ theta
        primal = theta @ pull / 2 + C * (1 - y[held] * (pull + svc.intercept_)).clip(0).sum()
        assert primal == pytest.approx(y[held] @ theta - theta @ pull / 2, abs=1e-4 * C)


def test_a_large_fit_matches_a_batch_solve_and_takes_a_new_class():
    x, y = make_blobs(800, 10, centers=4, cluster_std=8, random_state=1)
    x, y = x[order := np.argsort(y == 3, kind="stable")] / 10, y[order]
    svc = OnlineSVC(C=3, gamma=0.3).fit(x[:590], y[:590])
    for held in 590, 610:
        batch = SVC(C=3, gamma=0.3, tol=1e-9).fit(x[:held], y[:held])
        assert svc.decision_function(x) == pytest.approx(batch.decision_function(x), abs=1e-4)
        assert svc.predict_one(x[0]) == batch.predict(x[:1])[0]
        svc.partial_fit(x[held : held + 20], y[held : held + 20])


def test_a_hard_margin_is_the_widest():
    svc = OnlineSVC(np.inf, "linear").fit([[0, 0], [-1, 3], [2, 0], [5, 1]], list("aabb"))
    assert (svc.dual_coef_ @ svc.support_vectors_)[0] == pytest.approx([1, 0], abs=1e-9)
    assert svc.intercept_ == pytest.approx([-1])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([1e-3, 1, 1e3]), st.booleans())
def test_a_hard_margin_is_refused_just_when_there_is_none(seed, unit, on_grid):
    random = np.random.default_rng(seed)
    x = unit * (random.integers(0, 4, (9, 3)) if on_grid else random.normal(size=(9, 3)))
    y = random.permutation(9) % 2
    if separate(x[y == 1], x[y == 0]).separable:
        values = OnlineSVC(np.inf, "linear").fit(x, y).decision_function(x)
        assert (values * (2 * y - 1)).min() == pytest.approx(1, abs=1e-3)
    else:
        with pytest.raises(ValueError, match="hard margin"):
            OnlineSVC(np.inf, "linear").fit(x, y)


@pytest.mark.parametrize(("row", "label"), [([5], 0), ([3.5], 2)])
def test_a_sample_that_breaks_a_hard_margin_changes_nothing(row, label):
    x = [[0.0], [1], [3], [4]]
    svc = OnlineSVC(np.inf, "linear", window=4).fit(x, [0, 0, 1, 1])
    with pytest.raises(ValueError, match="hard margin"):
        svc.learn_one(row, label)
    assert svc.n_samples_ == 4
    assert svc.decision_function(x) == pytest.approx([-2, -1, 1, 2])


def test_classes_may_come_one_after_another():
    iris = load_iris()
    x, y = iris.data[::-1], iris.target_names[iris.target][::-1]
    svc = OnlineSVC().partial_fit(x[:30], y[:30])
    assert svc.predict_one(x[-1]) == "virginica"
    svc = pickle.loads(pickle.dumps(svc.partial_fit(x[30:70], y[30:70])))
    svc.partial_fit(x[70:], y[70:])
    batch = SVC(gamma=1, tol=1e-9).fit(x, y)
    assert svc.decision_function(x) == pytest.approx(batch.decision_function(x), abs=1e-4)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([np.nan, 0], 0, "NaN"),
        ([np.nan, 0], 7, "NaN"),
        ([0], 7, "1 features"),
        ([0, 0], "a", "Mix"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(x, y, message):
    data = blobs(2)
    svc = OnlineSVC().fit(*data)
    before = svc.decision_function(data[0])
    with pytest.raises(ValueError, match=message):
        svc.learn_one(x, y)
    assert (svc.decision_function(data[0]) == before).all()
