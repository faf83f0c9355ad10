import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from svmpc.svm import UndecidedError, feasibility, separate, separate_groups

PASSED = np.array([[4, 5, 6], [3, 7.5, 5], [3, 4, 8], [6, 8, 7], [5, 3, 7]])
FAILED = np.array([[3, 2, 1], [7, 2, 4], [8, 5, 3], [5, 6, 4], [3, 2, 6]])
A, B = np.array([[1, 0, 0], [-2, 1, 0], [-3, 0, 1]]), np.array([1, 0, 0])
IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("upper", "lower", "beta", "first", "x", "value", "norm"),
    [
        (PASSED, FAILED, 30, 0, [1, 5, 7], 2515, 1572.4744830998),
        (PASSED, FAILED, 30, 1, [0, 0, 0], 4500, 2868.8848007545),
        (PASSED, FAILED, 30, 0, [1, 2, 3.25], 0, 0),
        (IRIS[50:100], IRIS[:50], 100, 3, [0, 0, 0, 0], 500_000, 79255.833854676),
    ],
)
def test_the_function_has_the_thesiss_values(upper, lower, beta, first, x, value, norm):
    h = np.r_[[beta] * len(upper), [-beta] * len(lower), B[first:]]
    f = feasibility.Shortfall(np.r_[upper, -lower, A[first:].reshape(-1, len(x))], h)
    assert f.value(np.array(x)) == value
    f.expand(x, gradient := np.zeros(len(x)))
    assert np.linalg.norm(gradient) == pytest.approx(norm, rel=1e-12)


@pytest.mark.parametrize("first", [0, 1])
def test_the_grades_are_separable(first):
    result = separate(PASSED, FAILED, 30, (0, 1000), (A[first:], B[first:]))
    w = result.weights
    assert (result.separable, result.residual) == (True, 0)
    assert (PASSED @ w).min() > 30 > (FAILED @ w).max()
    assert (A @ w - B)[first:].min() > -1e-9
    nearest = abs(np.r_[PASSED, FAILED] @ w - 30).min()
    assert result.margin == pytest.approx(nearest / np.linalg.norm(w))


def test_virginica_is_not_separable_but_setosa_is():
    assert separate(IRIS[50:100], IRIS[:50], 100, (-1000, 1000)).separable
    result = separate(IRIS[100:], IRIS[:100], 100, (-1000, 1000))
    assert not result.separable
    assert result.residual == pytest.approx(10.2329379, abs=1e-7)
    assert list(result.offending_upper) == list(np.flatnonzero(IRIS[100:] @ result.weights < 100))
    assert list(result.offending_lower) == list(np.flatnonzero(IRIS[:100] @ result.weights > 100))


def test_a_row_on_the_plane_offends_only_if_strict():
    groups = [[2, 2], [1, 1]], [[0, 2], [2, 0]]
    assert separate(*groups, beta=1).separable
    strict = separate(*groups, beta=1, strict=True)
    assert (strict.separable, list(strict.offending_upper)) == (False, [1])


def test_a_free_threshold_lets_the_origin_be_above():
    assert not separate([[1.0]], [[2.0]], beta=1).separable
    result = separate([[1.0]], [[2.0]])
    assert result.separable
    assert result.weights[0] > result.beta > 2 * result.weights[0]


def test_impossible_constraints_are_named():
    result = separate([[2.0]], [[0.0]], 1, constraints=([[1], [1], [-1]], [0, 3, -2]))
    assert (result.separable, list(result.broken_constraints)) == (False, [1, 2])


def random_problem(random):
    size, count, extra = random.integers(1, 7), random.integers(2, 40), random.choice([0, 0, 1, 3])
    rows = random.normal(random.normal(), 1, (count, size))
    rows = rows.round() if random.random() < 0.5 else rows  # for ties, and rows on the plane
    noise = random.choice([0, 0, 0.3, 2]) * random.normal(size=count)
    ranked = rows[np.argsort(rows @ random.normal(0.5, 1, size) + noise)]
    lower, upper = np.split(ranked, [random.integers(1, count)])
    bounds = random.choice([-np.inf, -5, 0]), random.choice([np.inf, 1000, 3])
    a, b = random.integers(-2, 3, (extra, size)), random.integers(-2, 2, extra)
    return upper, lower, random.choice([None, 0, 1, 30, -2]), bounds, (a, b), random.random() < 0.5


def by_linear_programming(upper, lower, beta, bounds, constraints, strict):
    """Maximise the gap, over the weights, β and the gap itself."""
    (a, b), size = constraints, upper.shape[1]
    blocks = [(-upper, [1, 1]), (lower, [-1, 1]), (-a, [0, 0])]
    rows = np.vstack([np.c_[block, np.tile(more, (len(block), 1))] for block, more in blocks])
    limits = np.r_[np.zeros(len(rows) - len(b)), -b]
    best = linprog(
        [0] * (size + 1) + [-1], rows, limits, bounds=[bounds] * size + [(beta, beta), (0, 1)]
    )
    return best.success and (best.x[-1] > 1e-9 or not (strict or beta is None))


def test_a_thousand_verdicts_agree_with_linear_programming():
    problems = [random_problem(np.random.default_rng(seed)) for seed in range(1000)]
    expected = [by_linear_programming(*each) for each in problems]
    assert 300 < sum(expected) < 700
    assert [separate(*each).separable for each in problems] == expected


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_the_verdict_does_not_depend_on_units(seed):
    random = np.random.default_rng(seed)
    upper, lower, beta, (low, high), (a, b), strict = problem = random_problem(random)
    column, row, z = (10.0 ** random.integers(-9, 10, n) for n in (upper.shape[1], len(b), None))
    bounds, limits = (low * z / column, high * z / column), (a * np.outer(row, column), b * row * z)
    result = separate(upper * column, lower * column, beta and beta * z, bounds, limits, strict)
    assert result.separable == separate(*problem).separable


@pytest.mark.parametrize("gap", [1e-4, 1e-10, -1e-10, -1e-4])
@pytest.mark.parametrize("options", [{}, {"beta": 1}, {"beta": 1, "strict": True}])
def test_a_narrow_gap_is_told_from_a_narrow_overlap(gap, options):
    result = separate([[0, 1 + gap], [1, gap], [2, 2]], [[0.5, 0.5], [0, 0]], **options)
    assert result.separable == (gap > 0)


@pytest.mark.parametrize("stray", [False, True])
def test_one_stray_row_in_a_tall_table_is_found(stray):
    rows = np.random.default_rng(0).random((20_000, 3))
    above = rows.sum(axis=1) > 1.5
    lower = np.r_[rows[~above], [[0.6, 0.6, 0.6]] if stray else rows[~above][:1]]
    result = separate(rows[above], lower, beta=1)
    assert result.separable != stray
    assert (len(lower) - 1 in result.offending_lower) == stray


def test_an_unconverged_solve_is_no_verdict(monkeypatch):
    monkeypatch.setattr(feasibility, "_BOX", feasibility._BOX._replace(max_iterations=1))
    monkeypatch.setattr(feasibility, "ROUNDS", 1)
    monkeypatch.setattr(feasibility, "REFINEMENTS", 0)
    with pytest.raises(UndecidedError):
        separate(PASSED, FAILED, 30)


def test_groups_are_split_in_an_order_that_works():
    splits = separate_groups([[2], [3], [0], [1], [4], [5]], list("bbaacc"))
    assert [(each.upper, each.lower) for each in splits] == [(("a",), ("b", "c")), (("b",), ("c",))]
    assert all(each.result.separable for each in splits)
    setosa, others = separate_groups(IRIS, SPECIES, beta=100)
    assert (setosa.result.separable, others.result.separable) == (True, False)
    assert set(SPECIES[others.offending]) == {1, 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"upper": []}, "upper is empty"),
        ({"lower": [[1, np.nan, 2]]}, r"lower holds NaN .* \[0, 1\]"),
        ({"lower": [1, 2, 3]}, "lower must be 2-dimensional"),
        ({"lower": [[1, 2], [3]]}, "lower must be an array"),
        ({"lower": [[1, 2]]}, "3 columns, but lower has 2"),
        ({"upper": np.ones((1, 2001)), "lower": np.ones((1, 2001))}, "limit"),
        ({"beta": np.nan}, "beta"),
        ({"bounds": (1, 0)}, "crossed"),
        ({"bounds": [(0, 1)] * 2}, "3 such pairs"),
        ({"constraints": (A, [1, 2])}, "shape"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        separate(**{"upper": PASSED, "lower": FAILED} | change)
