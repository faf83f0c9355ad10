"""A motorised valve whose speed nobody has stated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.mpc import SvmMpc
from svmpc.mpc.model.strokes import followed

from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig

STEPS = 50, 60, 40, 57, 42


class Motorised(Rig):
    """Its valve moves by `speed` percent in a sample, at most."""

    def __init__(self, seed, speed, noise=0.03):
        super().__init__(seed, Path(1.2, (35, 4), 3), u=50, y=50, noise=noise)
        self.speed, self.position = speed, np.array([50.0])

    def apply(self, u):
        self.position = np.clip(u, self.position - self.speed, self.position + self.speed)
        super().apply(self.position)

    def late_error(self, mpc, refs):
        return max(abs(self.control(mpc, ref, 350)[0][200:] - ref).max() for ref in refs)


@pytest.mark.parametrize(("seed", "speed"), [(0, 0.5), (1, 1.5), (2, 4)])
def test_its_speed_is_learned_with_the_plant(seed, speed):
    rig, mpc = Motorised(seed, speed), SvmMpc((0, 100), (0, 100), 50, seed)
    rig.late_error(mpc, STEPS[:2])
    assert rig.late_error(mpc, STEPS[2:]) < 0.2
    assert mpc.model.top_speeds() == pytest.approx([speed], rel=0.15)


@pytest.mark.parametrize("speed", [0.4, 1.5])
def test_one_large_move_shows_that_it_has_slowed(speed):
    rig, mpc = Motorised(0, np.inf), SvmMpc((0, 100), (0, 100), 50)
    rig.late_error(mpc, STEPS)
    assert mpc.model.top_speeds() == [np.inf]
    rig.speed = speed
    assert rig.late_error(mpc, [60]) < 1
    assert mpc.model.top_speeds() == pytest.approx([speed], rel=0.15)
    assert rig.late_error(mpc, STEPS[2:]) < 0.2


def test_a_very_slow_valve_is_found_although_it_looks_stuck_at_first():
    rig, mpc = Motorised(0, np.inf), SvmMpc((0, 100), (0, 100), 50)
    rig.late_error(mpc, STEPS)
    rig.speed = 0.08
    rig.late_error(mpc, [55, 55])
    assert mpc.model.top_speeds() == pytest.approx([0.08], rel=0.15)
    assert rig.late_error(mpc, [55]) < 0.2


def test_a_valve_that_was_stuck_is_not_taken_for_a_slow_one():
    rig, mpc = Motorised(0, np.inf), SvmMpc((0, 100), (0, 100), 50)
    rig.late_error(mpc, STEPS)
    rig.speed = 0
    rig.late_error(mpc, [60])
    rig.speed = np.inf
    rig.late_error(mpc, [60])
    assert rig.late_error(mpc, STEPS) < 0.2 and mpc.model.top_speeds() == [np.inf]


def test_a_valve_that_is_mended_is_asked_for_more_and_more():
    rig, mpc = Motorised(0, 1), SvmMpc((0, 100), (0, 100), 50)
    rig.late_error(mpc, STEPS)
    rig.speed = np.inf
    rig.late_error(mpc, 4 * STEPS)
    assert rig.late_error(mpc, STEPS) < 0.2 and mpc.model.top_speeds()[0] > 1.1


def test_the_speed_is_stored_and_holds_under_other_bounds(tmp_path):
    rig, mpc = Motorised(0, 1), SvmMpc((0, 100), (0, 100), 50, period=2.0)
    rig.late_error(mpc, STEPS)
    assert mpc.model.top_speeds() == pytest.approx([0.5], rel=0.15)  # in a second
    mpc.save(tmp_path / "model.npz")
    frozen = SvmMpc((20, 80), (0, 100), 50, period=2.0, learn=False)
    frozen.load(tmp_path / "model.npz")
    y, u = Motorised(1, 1).control(frozen, 60, 350)
    assert 0.85 < abs(np.diff(u, axis=0)).max() < 1.35 and abs(y[200:] - 60).max() < 0.2


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.1, 50))
def test_a_position_goes_straight_for_its_command_as_fast_as_it_may(seed, stroke):
    rows = np.random.default_rng(seed).uniform(-1, 1, (20, 3)).repeat(10, axis=0)
    reached = followed(rows, np.array([0.0, stroke]))
    assert (reached[:, ::2] == rows[:, ::2]).all()
    wanted = rows[1:, 1] - reached[:-1, 1]
    assert np.diff(reached[:, 1]) == pytest.approx(wanted.clip(-1 / stroke, 1 / stroke))
