import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import sigmoid_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator
from svmpc.svm import OnlineSVC, OnlineSVR

both = pytest.mark.parametrize("kind", [OnlineSVR, OnlineSVC])
pairs = pytest.mark.parametrize(("kind", "peer"), [(OnlineSVR, SVR), (OnlineSVC, SVC)])


@both
def test_scikit_learns_checks_pass(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 40


@pairs
def test_a_search_over_a_pipeline_scores_as_scikit_learns_does(kind, peer):
    def scores(model):
        pipeline = make_pipeline(StandardScaler(), model)
        grid = {f"{pipeline.steps[1][0]}__C": [0.3, 10]}
        search = GridSearchCV(pipeline, grid, cv=[(np.arange(0, 150, 2), np.arange(1, 150, 2))])
        return search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"]

    assert scores(kind()) == pytest.approx(scores(peer(gamma=1, tol=1e-8)), abs=1e-4)


@pairs
def test_a_definite_sigmoid_matrix_gives_the_batch_answer(kind, peer):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30, 60)), np.arange(30) % 2
    options = {"kernel": "sigmoid", "gamma": 0.005}
    online = kind(**options, window=12)
    for row, target in zip(x, y, strict=True):
        online.learn_one(row, target)
    batch = peer(**options, tol=1e-9).fit(x[-12:], y[-12:])
    method = "predict" if kind is OnlineSVR else "decision_function"
    assert getattr(online, method)(x) == pytest.approx(getattr(batch, method)(x), abs=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_just_the_samples_that_make_the_matrix_indefinite_are_refused(seed):
    random, held = np.random.default_rng(seed), []
    svr = OnlineSVR(epsilon=9, kernel="sigmoid", gamma=0.3)  # so wide that no θ ever moves
    for x in random.normal(size=(20, 4)):
        if np.linalg.eigvalsh(sigmoid_kernel([*held, x], gamma=0.3, coef0=0))[0] > 0:
            svr.learn_one(x, 0.0)
            held.append(x)
        else:
            with pytest.raises(ValueError, match="indefinite"):
                svr.learn_one(x, 0.0)
        if random.random() < 0.3 and held:
            svr.forget(index := random.integers(len(held)))
            del held[index]
    assert svr.n_samples_ == len(held)


@both
@pytest.mark.parametrize("options", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}])
def test_a_failed_fit_leaves_no_model(kind, options):
    x, y = load_iris(return_X_y=True)
    model = kind(**options)
    with pytest.raises(ValueError, match="indefinite"):
        model.fit(x - x.mean(axis=0), y)
    with pytest.raises(NotFittedError):
        model.predict(x)


@pytest.mark.parametrize(
    ("kind", "rows", "classes"), [(OnlineSVR, 13_000, 2), (OnlineSVC, 3000, 10)]
)
def test_a_size_past_the_memory_limit_is_refused(kind, rows, classes):
    with pytest.raises(ValueError, match="memory limit"):
        kind().fit(np.zeros((rows, 1)), np.arange(rows) % classes)


def test_new_parameters_wait_for_the_next_fit():
    x, y = load_iris(return_X_y=True)
    svr = OnlineSVR().fit(x[::2], y[::2]).set_params(C=50, epsilon=0).partial_fit(x[1::2], y[1::2])
    assert svr.predict(x) == pytest.approx(OnlineSVR().fit(x, y).predict(x), abs=1e-6)
