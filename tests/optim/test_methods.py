import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.optimize import Bounds, minimize, rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator
from svmpc.optim import (
    LINE_SEARCHES,
    OPTIMISERS,
    Stop,
    box,
    descend,
    least_squares,
    line_minimum,
    quacan,
)

START, BOUNDS = [-1.2, 1, 0.5, 2], [(None, 0.8), (-1, None), (0.5, 0.5), (None, None)]
METHODS = pytest.mark.parametrize("method", [box, descend])


def guarded(function):
    def call(x, *rest):
        assert x[0] <= 0.8 and x[1] >= -1 and x[2] == 0.5
        return function(x, *rest)

    return call


@pytest.mark.parametrize(
    "given",
    [
        {"jac": rosen_der, "hess": rosen_hess},
        {"jac": rosen_der, "hess": lambda x: sparse.csr_array(rosen_hess(x))},
        {"jac": rosen_der, "hess": lambda x: aslinearoperator(rosen_hess(x))},
        {"jac": rosen_der, "hessp": rosen_hess_prod},
        {"jac": guarded(rosen_der)},
        {},
    ],
)
def test_box_takes_every_kind_of_hessian_and_stays_within_bounds(given):
    start = np.abs(START)
    result = minimize(guarded(rosen), start, bounds=BOUNDS, method=box, **given)
    best = minimize(rosen, start, jac=rosen_der, bounds=BOUNDS, tol=1e-14)
    assert result.success
    assert result.x == pytest.approx(best.x, abs=1e-6)
    assert result.fun == rosen(result.x)


@METHODS
def test_arguments_and_a_joint_gradient_pass_through(method):
    result = minimize(
        lambda x, c: ((x - c) @ (x - c), 2 * (x - c)),
        [0, 0],
        (3,),
        method,
        True,
        bounds=Bounds(0, [1, 5]),
    )
    assert result.x == pytest.approx([1, 3])
    assert result.jac == pytest.approx([-4, 0], abs=1e-6)


@METHODS
def test_callbacks_see_each_iterate_and_may_stop(method):
    seen = []
    result = minimize(rosen, START, jac=rosen_der, method=method, callback=seen.append)
    assert len(seen) == result.nit > 3
    assert (seen[-1] == result.x).all()

    def stop(intermediate_result):
        if intermediate_result.fun == rosen(seen[2]):
            raise StopIteration

    result = minimize(rosen, START, jac=rosen_der, method=method, callback=stop)
    assert (result.success, result.stop, result.fun) == (False, Stop.CALLBACK, rosen(seen[2]))


@METHODS
@pytest.mark.parametrize(
    ("fun", "jac", "options", "stop"),
    [
        (rosen, rosen_der, {"maxiter": 2}, Stop.ITERATIONS),
        (rosen, lambda x: -rosen_der(x), {}, Stop.STALLED),
        (lambda x: -x @ x, lambda x: -2 * x, {}, Stop.UNBOUNDED),
        (lambda x: np.nan, rosen_der, {}, Stop.NOT_FINITE),
        (rosen, lambda x: x * np.nan, {}, Stop.NOT_FINITE),
    ],
)
def test_a_failure_is_never_a_success(method, fun, jac, options, stop):
    result = minimize(fun, START, jac=jac, method=method, options=options)
    assert (result.success, result.status, result.stop) == (False, int(stop), stop)


@pytest.mark.parametrize(
    ("options", "stop"),
    [
        ({"target": 4, "target_tolerance": 0.1}, Stop.TARGET),
        ({"scaled_gradient_tolerance": 1}, Stop.STATIONARY),
        ({"gradient_reduction": 0.01}, Stop.STATIONARY),
        ({"decrease_tolerance": 0.1, "inner_progress": 0.01}, Stop.FLAT),
        ({"max_evaluations": 3}, Stop.EVALUATIONS),
    ],
)
def test_each_of_the_thesiss_rules_stops_box_early(options, stop):
    result = box(rosen, START, jac=rosen_der, **options)
    assert result.stop == stop
    assert result.nit < box(rosen, START, jac=rosen_der).nit


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([1, 4, 12, 20, 21]), st.sampled_from([1e-3, 1, 1e6]))
def test_box_without_a_hessian_matches_bounded_least_squares(seed, size, unit):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(30, size)) * np.geomspace(1, 100, size), random.normal(size=30)
    fun, jac = lambda x: unit * np.sum((a @ x - b) ** 2), lambda x: 2 * unit * (a @ x - b) @ a
    result = box(fun, np.ones(size), jac=jac, bounds=Bounds(-0.01, 2))
    assert result.success
    best = optimize.lsq_linear(a, b, (-0.01, 2), "bvls").x
    assert result.x == pytest.approx(best, abs=1e-5)
    assert result.jac == pytest.approx(jac(result.x))


@pytest.mark.parametrize("limit", [1, 2, 7])
def test_the_estimate_and_the_differences_share_the_limits(limit):
    assert box(rosen, START, jac=rosen_der, maxiter=limit).nit == limit


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["fun", "jac", "hess"])
def test_an_exception_passes_through_the_compiled_search(name, error):
    given = {"fun": rosen, "jac": rosen_der, "hess": rosen_hess}

    def failing(x):
        if x[0] > 0:
            raise error("mine")
        return given[name](x)

    with pytest.raises(error, match="mine"):
        box(x0=[-1.2, 1], **given | {name: failing})


def test_a_small_trust_region_is_not_taken_for_a_minimum():
    result = box(lambda x: (x - 1e18) ** 2, 0, jac=lambda x: 2 * (x - 1e18), hess=lambda x: 2)
    assert result.x == pytest.approx([1e18])


def test_box_needs_memory_in_proportion_to_the_variables():
    size = 100_000
    weights = np.linspace(1, 3, size)
    given = {"jac": lambda x: 2 * weights * (x - 2), "bounds": Bounds(0, weights)}
    box(rosen, START)  # compiles
    tracemalloc.start()
    result = box(lambda x: weights @ (x - 2) ** 2, np.zeros(size), **given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(result.x - np.minimum(weights, 2)).max() < 1e-5
    assert peak < 40 * 8 * size


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 20, 220]), st.booleans())
def test_quacan_meets_the_conditions_for_a_minimum(seed, size, convex):
    random = np.random.default_rng(seed)
    root, g, low = random.normal(size=(size, size)), random.normal(size=size), -random.random(size)
    h, high = root @ root.T if convex else root + root.T, low + random.integers(0, 3, size)
    result = quacan(h, g, (low, high))
    x = result.x
    assert result.success
    assert x == pytest.approx((x - h @ x - g).clip(low, high), abs=1e-7)
    assert result.fun == pytest.approx(x @ h @ x / 2 + g @ x)


def test_quacan_matches_non_negative_least_squares_and_sees_no_floor():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(30, 12)), random.normal(size=30)
    result = quacan(sparse.csr_array(a.T @ a), -a.T @ b, (0, None))
    assert result.x == pytest.approx(optimize.nnls(a, b)[0], abs=1e-8)
    assert quacan([[1, 0], [0, -1]], [1, -1], (0, None)).stop == Stop.UNBOUNDED
    assert quacan(a.T @ a, -a.T @ b, max_iterations=2).stop == Stop.ITERATIONS


@pytest.mark.parametrize("line_search", LINE_SEARCHES)
@pytest.mark.parametrize("rule", OPTIMISERS[1:])
def test_every_rule_and_search_fits_a_curve_within_bounds(rule, line_search):
    t = np.linspace(0, 3, 12)
    residuals = lambda x: x[0] * np.exp(-x[1] * t) + x[2] - 2 * np.exp(-t) - 0.1 * np.cos(5 * t)  # noqa: E731
    jac = lambda x: np.c_[np.exp(-x[1] * t), -t * x[0] * np.exp(-x[1] * t), t**0]  # noqa: E731
    bounds = Bounds([0, 0, 0.2], 5)
    result = least_squares(residuals, [1, 0, 0.5], jac, bounds, rule, line_search=line_search)
    best = optimize.least_squares(residuals, [1, 1, 1], jac, bounds, ftol=1e-15, gtol=1e-15)
    assert result.success
    assert result.x == pytest.approx(best.x, abs=1e-5)
    assert result.x[2] == 0.2


@pytest.mark.parametrize(
    ("rule", "moves"), [("conjugate-gradient", 4), ("dfp", 4), ("bfgs", 4), ("newton", 1)]
)
def test_a_quadratic_takes_the_textbooks_number_of_moves(rule, moves):
    h = np.array([1.0, 3, 10, 40])
    given = {"jac": lambda x: h * x, "hess": lambda x: np.diag(h), "line_search": "newton-raphson"}
    result = descend(lambda x: h @ x**2 / 2, np.ones(4), rule=rule, **given)
    assert (result.stop, result.nit) == (Stop.STATIONARY, moves)


@pytest.mark.parametrize("search", LINE_SEARCHES)
def test_one_move_descends_beside_a_barrier(search):
    fun = lambda x: -x[0] + 1e-6 / (1e-3 - x[0]) if x[0] < 1e-3 else np.inf  # noqa: E731
    jac = lambda x: 1e-6 / (1e-3 - x) ** 2 - 1  # noqa: E731
    result = descend(fun, -1e-3, jac=jac, line_search=search, maxiter=1)
    assert result.x == pytest.approx([0], abs=1e-5)


@pytest.mark.parametrize("search", LINE_SEARCHES)
def test_line_searches_take_a_function_of_one_variable(search):
    assert line_minimum(np.cos, 0.1, 5, search) == pytest.approx(np.pi, abs=1e-6)
    assert line_minimum(np.sqrt, 0, 2, search) == pytest.approx(0, abs=1e-6)
    assert line_minimum(np.sin, 2, 7, search, np.cos) == pytest.approx(1.5 * np.pi, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: box(rosen, [np.nan, 1]), "x0 holds NaN"),
        (lambda: box(rosen, [0, 1], bounds=[(0, 1), (2, 1)]), "variable 1 are crossed"),
        (lambda: box(rosen, [0, 1], bounds=[(0, np.nan), (0, 1)]), "variable 0 hold NaN"),
        (lambda: box(rosen, [0, 1], bounds=[(0, 1)] * 3), "2 such pairs"),
        (lambda: box(rosen, [0, 1], jac=lambda x: [1]), "jac has shape"),
        (lambda: box(rosen, [0, 1], hess=lambda x: np.eye(3)), "hess has shape"),
        (lambda: box(lambda x: x, [0, 1]), "one number"),
        (lambda: box(rosen, [0, 1], max_iteration=3), "max_iterations.*not 'max_iteration'"),
        (lambda: box(rosen, [0, 1], initial_radius=0), "initial_radius"),
        (lambda: box(rosen, [0, 1], constraints={"type": "eq"}), "constraints"),
        (lambda: descend(rosen, [0, 1], rule="gauss-newton"), "least_squares"),
        (lambda: descend(rosen, [0, 1], line_search="golden"), "golden-section"),
        (lambda: descend(rosen, np.zeros(5001)), "limit"),
        (lambda: quacan([[1, 2], [0, 1]], [1, 1]), "symmetric"),
        (lambda: line_minimum(np.cos, 1, 0), "crossed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_controllers_imports_leave_out_scipys_optimisers_and_scikit_learn():
    heavy = "{'scipy.optimize', 'scipy.sparse', 'sklearn'}"
    code = f"import sys, svmpc.optim, svmpc.svm.machine; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
