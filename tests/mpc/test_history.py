"""Recorded rows are kept as they were, or dropped."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.mpc.learning.history import CAPACITY, History, history_of
from svmpc.mpc.settings import CHANGES, PIECE


def table(rows, seed=0, size=1.0):
    """An input, an output and its weight."""
    signals = size * np.random.default_rng(seed).uniform(-1, 1, (rows // 40 + 1, 2)).repeat(40, 0)
    return np.column_stack([signals[:rows], np.ones(rows)])


@pytest.mark.parametrize("idle", [[0, 0, 1], [1, 1, 0]], ids=["still", "moving with no weight"])
def test_a_full_history_keeps_what_teaches(idle):
    lively = table(600)
    history = History(1, 2, 1).extended(lively.tobytes())
    for _ in range(30):
        history = history.extended((table(1000) * idle).tobytes())
    rows, _, _ = history.recorded(0)
    assert len(rows) <= CAPACITY < history.total
    assert (rows[:600] == lively[:, :2]).all()


def test_a_lively_history_loses_its_oldest_rows_and_the_past_of_the_first_that_stay():
    lively = table(CAPACITY + PIECE)
    rows, weights, _ = History(1, 2, 1).extended(lively.tobytes()).recorded(30)
    assert (rows == lively[PIECE:, :2]).all()
    assert not weights[:30].any() and weights[30:].all()


@settings(max_examples=20)
@given(st.lists(st.integers(0, 11_000), max_size=6), st.integers(0, 100))
def test_how_rows_come_divided_does_not_matter(cuts, seed):
    rows, history = table(11_000, seed) * (np.arange(11_000) // 1500 % 2)[:, None], History(1, 2, 1)
    for part in np.split(rows, sorted(cuts)):
        history = history.extended(part.tobytes())
    assert history == History(1, 2, 1).extended(rows.tobytes())


def test_a_change_of_gain_is_applied_to_a_copy():
    u = table(300)[:, 0]
    rows = np.column_stack([u, np.where(np.arange(300) < 200, u, 3 * u - 2 * u[199])])
    history = history_of(rows, np.ones((300, 1)), 1).changed(100, np.array([3.0])).faded(0.5)
    now, weights = history.as_now(0)
    assert np.diff(now[:, 1]) == pytest.approx(3 * np.diff(now[:, 0]))
    assert weights[:, 0].tolist() == [0.5] * 200 + [1.0] * 100
    assert (history.recorded(0)[0] == rows).all() and history.recorded(0)[1].all()


def test_changes_do_not_pile_up():
    history = History(1, 2, 1)
    for _ in range(3 * CHANGES):
        history = history.extended(table(50).tobytes()).changed(10, np.ones(1))
    assert len(history.changes) == CHANGES
