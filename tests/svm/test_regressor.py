import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVR
from svmpc.svm import OnlineSVR


def stream(seed, count, dimension=2, quantum=0.0):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (count, dimension))
    y = np.sin(2 * x.sum(axis=1)) + 0.1 * random.standard_normal(count)
    return (np.round(x / quantum) * quantum, np.round(y / quantum) * quantum) if quantum else (x, y)


def kkt_violation(svr, x, y):
    """From the public attributes alone."""
    theta = np.zeros(len(x))
    theta[svr.support_] = svr.dual_coef_[0]
    kernel = {"gamma": svr.gamma, "degree": svr.degree, "coef0": svr.coef0}
    gram = pairwise_kernels(x, metric=svr.kernel, filter_params=True, **kernel)
    h = gram @ theta + svr.intercept_ - y
    near = 1e-9 * svr.C
    floor = svr.epsilon * np.where(theta < -near, 1.0, -1.0)
    ceiling = svr.epsilon * np.where(theta > near, -1.0, 1.0)
    floor[theta > svr.C - near], ceiling[theta < near - svr.C] = -np.inf, np.inf
    return max(*(floor - h), *(h - ceiling), *(abs(theta) - svr.C), abs(theta.sum()))


PROBLEMS = {
    "seed": st.integers(0, 2**32),
    "C": st.sampled_from([0.01, 1, 30, 1000]),
    "epsilon": st.sampled_from([0, 0.01, 0.25, 5]),
    "kernel": st.sampled_from(["rbf", "linear", "poly"]),
    "quantum": st.sampled_from([0, 0.25, 1]),
    "dimension": st.integers(1, 3),
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(**PROBLEMS)
def test_kkt_holds_after_every_add_and_forget(seed, C, epsilon, kernel, quantum, dimension):
    x, y = stream(seed, 50, dimension, quantum)
    svr, held = OnlineSVR(C, epsilon, kernel, coef0=1, window=20), []
    random = np.random.default_rng(seed)
    for i in random.integers(0, len(x), 60):
        svr.learn_one(x[i], y[i])
        held = [*held, i][-20:]
        while len(held) > 1 and random.random() < 0.25:
            index = random.integers(len(held))
            svr.forget(index)
            del held[index]
        assert kkt_violation(svr, x[held], y[held]) < 1e-6


@settings(max_examples=300, deadline=None, derandomize=True)
@given(count=st.integers(1, 150), **PROBLEMS)
def test_a_batch_fit_is_exact_and_can_go_on(count, seed, C, epsilon, kernel, quantum, dimension):
    x, y = stream(seed, count + 5, dimension, quantum)
    svr = OnlineSVR(C, epsilon, kernel, coef0=1, window=count).fit(x[:count], y[:count])
    assert kkt_violation(svr, x[:count], y[:count]) < 1e-6
    assert kkt_violation(svr.partial_fit(x[count:], y[count:]), x[5:], y[5:]) < 1e-6


@pytest.mark.parametrize(
    ("dimension", "quantum", "offset", "options"),
    [
        (4, 0, 0, {"C": 100}),
        (6, 0, 0, {"C": 10, "gamma": 5}),  # nearly all on the margin
        (8, 0, 0, {"C": 3, "gamma": 0.3, "epsilon": 0}),
        (9, 1, 50, {"gamma": 0.2}),
        (9, 0, 0, {"C": 10, "kernel": "linear"}),
        (3, 0.5, 0, {"C": 30, "kernel": "poly"}),
    ],
)
def test_a_large_fit_is_exact_before_and_after_its_first_update(
    dimension, quantum, offset, options
):
    x, y = stream(7, 705, dimension, quantum)
    x += offset
    svr = pickle.loads(pickle.dumps(OnlineSVR(**options).fit(x[:700], y[:700])))
    assert svr._window.gram.size == 0
    assert kkt_violation(svr, x[:700], y[:700]) < 1e-6
    assert svr.predict_one(x[-1]) == pytest.approx(svr.predict(x)[-1])
    assert kkt_violation(svr.forget().partial_fit(x[700:], y[700:]), x[1:], y[1:]) < 1e-6


def test_clusters_far_apart_keep_their_distances_exact():
    x, y = stream(8, 100, 9)
    near = OnlineSVR(C=100, gamma=0.1).fit(x + 30 * (side := np.arange(100)[:, None] % 2), y)
    far = OnlineSVR(C=100, gamma=0.1).fit(x + 1e6 * side, y)
    assert far.predict(x + 1e6 * side) == pytest.approx(near.predict(x + 30 * side), abs=1e-6)


def test_the_path_finishes_a_fit_that_runs_out_of_rounds(monkeypatch):
    monkeypatch.setattr("svmpc.svm.batch.MAX_ROUNDS", 1)
    x, y = stream(9, 500)
    assert kkt_violation(OnlineSVR(C=10).fit(x, y), x, y) < 1e-6


@pytest.mark.parametrize("quantum", [0, 0.25])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("C", "epsilon"), [(0.02, 0.1), (1, 0.01), (20, 0.1), (1, 3)])
def test_predictions_match_a_batch_solve(C, epsilon, kernel, quantum):
    x, y = stream(1, 200, quantum=quantum)
    options = {"C": C, "epsilon": epsilon, "kernel": kernel, "gamma": 0.7, "coef0": 1}
    online = OnlineSVR(**options, window=60)
    for row, target in zip(x, y, strict=True):
        online.learn_one(row, target)
    batch = SVR(**options, tol=1e-9).fit(x[-60:], y[-60:]).predict(x)
    assert online.predict(x) == pytest.approx(batch, abs=2e-4)  # libsvm's kernel is float32
    assert online.predict_one(x[0]) == pytest.approx(batch[0], abs=2e-4)


def test_a_coarse_stream_of_mostly_repeats_never_cycles():
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-1, 1, 2000), random.integers(2, 20, 2000))[:12_000]
    rows = np.round(2 * np.c_[u, lfilter([0, 0.1, 0.1], [1, -1.3, 0.5], u)]) / 2
    x, y = sliding_window_view(rows.ravel(), 8)[::2][:-1], rows[4:, 1]
    svr = OnlineSVR(C=1000, epsilon=0.01, window=100)
    for row, target in zip(x, y, strict=True):
        svr.learn_one(row, target)
    assert svr._window.machines[0].dual.state["rebuilds"] == 0
    assert kkt_violation(svr, x[-100:], y[-100:]) < 1e-6


def test_without_a_window_it_grows_and_keeps_every_sample():
    x, y = stream(2, 600)
    svr = OnlineSVR(C=3)
    for row, target in zip(x, y, strict=True):
        svr.learn_one(row, target)
    assert kkt_violation(svr, x, y) < 1e-6


def test_forgetting_everything_leaves_a_model_that_learns_again():
    x, y = stream(3, 20)
    svr = OnlineSVR(C=10).fit(x, y)
    before = svr.predict(x)
    for _ in x:
        svr.forget()
    assert len(svr.support_) == 0
    assert svr.partial_fit(x, y).predict(x) == pytest.approx(before, abs=1e-7)


def test_a_drifted_solution_is_rebuilt():
    x, y = stream(4, 120)
    svr = OnlineSVR(C=10, window=30).fit(x[:60], y[:60])
    svr._window.theta[0, 3] += 0.01
    svr.partial_fit(x[60:63], y[60:63])
    assert kkt_violation(svr, x[33:63], y[33:63]) < 1e-6


def test_a_copy_goes_on_learning_like_the_original():
    x, y = stream(5, 80)
    svr = OnlineSVR(window=30).fit(x[:40], y[:40])
    twin = pickle.loads(pickle.dumps(svr))
    assert (svr.partial_fit(x, y).predict(x) == twin.partial_fit(x, y).predict(x)).all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [([np.nan, 0], 1, "NaN"), ([0, 0], np.inf, "finite"), ([0], 1, "1 features")],
)
def test_a_bad_sample_is_refused_and_changes_nothing(x, y, message):
    data = stream(6, 20)
    svr = OnlineSVR(window=20).fit(*data)
    before = svr.predict(data[0])
    with pytest.raises(ValueError, match=message):
        svr.learn_one(x, y)
    assert (svr.predict(data[0]) == before).all()


@pytest.mark.parametrize(
    "option", [{"C": 0}, {"epsilon": -1}, {"kernel": "rfb"}, {"window": 0}, {"window": 10**6}]
)
def test_a_bad_parameter_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        OnlineSVR(**option).learn_one([0.0], 0.0)
