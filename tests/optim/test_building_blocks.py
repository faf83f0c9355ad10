import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc._native.vectors import exp
from svmpc.optim import cholesky


@settings(derandomize=True)
@given(st.floats(-200, 700))
def test_exp_matches_the_c_library(x):
    assert exp(x) == pytest.approx(np.exp(x), rel=1e-13)


@settings(max_examples=30, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 8), st.data())
def test_cholesky_factor_follows_appends_and_a_delete(seed, size, data):
    random = np.random.default_rng(seed)
    root, b = random.normal(size=(size, size + 2)), random.normal(size=size)
    matrix, factor = root @ root.T, np.zeros((size + 1, size))
    for i in range(size):
        cholesky.solve_lower(factor, column := matrix[i, :i].copy())
        cholesky.append(factor, column, matrix[i, i], 0.0)
    cholesky.solve_lower(factor, x := b.copy())
    index = data.draw(st.integers(0, size - 1))
    cholesky.delete(factor, size, index, (x,))
    cholesky.solve_upper(factor, x[:-1])
    kept = np.delete(range(size), index)
    assert x[:-1] == pytest.approx(np.linalg.solve(matrix[np.ix_(kept, kept)], b[kept]))
