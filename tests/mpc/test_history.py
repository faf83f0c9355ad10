"""Recorded rows are kept as they were, or dropped."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.mpc.learning.history import CAPACITY, History, history_of
from svmpc.mpc.settings import PIECE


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
    rows, _ = history.recorded(0)
    assert len(rows) <= CAPACITY < history.total
    assert (rows[:600] == lively[:, :2]).all()


def test_a_lively_history_loses_its_oldest_rows_and_the_past_of_the_first_that_stay():
    lively = table(CAPACITY + PIECE)
    rows, weights = History(1, 2, 1).extended(lively.tobytes()).recorded(30)
    assert (rows == lively[PIECE:, :2]).all()
    assert not weights[:30].any() and weights[30:].all()


@settings(max_examples=20)
@given(st.lists(st.integers(0, 11_000), max_size=6), st.integers(0, 100))
def test_how_rows_come_divided_does_not_matter(cuts, seed):
    rows, history = table(11_000, seed) * (np.arange(11_000) // 1500 % 2)[:, None], History(1, 2, 1)
    for part in np.split(rows, sorted(cuts)):
        history = history.extended(part.tobytes())
    assert history == History(1, 2, 1).extended(rows.tobytes())


@pytest.mark.parametrize("start", [0, 200, PIECE, PIECE + 1])
def test_rows_from_before_a_change_are_left_out_but_not_lost(start):
    rows = table(2 * PIECE)[:, :2]
    history = history_of(rows, np.ones((len(rows), 1)), 1)._replace(start=start)
    assert (history.recorded(0)[0] == rows[start:]).all()
    assert (history._replace(start=0).recorded(0)[0] == rows).all()


def test_the_rows_of_a_fault_get_no_weight():
    history = History(1, 2, 1).extended(table(600).tobytes()).with_fault(500)
    _, weights = history.extended(table(50).tobytes()).recorded(0)
    assert weights[:, 0].tolist() == [1] * 500 + [0] * 100 + [1] * 50
