"""Targets, costs, zones, relays and frozen models."""

import copy
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.mpc import Handover, Pid, SvmMpc
from svmpc.mpc.relay import Relay

BOUNDS, RANGE = (0, 100), (0, 60)


class Room:
    """Each input has its own lag, and the room another. It rests at 20."""

    def __init__(self, *gains):
        self.gains, self.x, self.y = np.array(gains), np.zeros(len(gains)), 20.0
        self.random, self.load = np.random.default_rng(0), 0.0

    def run(self, controller, ref, samples):
        """The outputs, and the inputs."""
        rows = []
        for _ in range(samples):
            u = controller.step(self.y + 0.01 * self.random.normal(), ref)
            self.x += (u - self.x) / (3 + 2 * np.arange(len(u)))
            self.y += (20 + self.gains @ self.x + self.load - self.y) / 15
            rows.append((self.y, *u))
        return np.array(rows)[:, 0], np.array(rows)[:, 1:]


@pytest.mark.parametrize(
    ("gains", "wishes", "inputs"),
    [
        ((0.4, -0.2), {}, [25, 0]),
        ((0.4, -0.2), {"u_target": [None, 30]}, [40, 30]),
        ((0.4, 0.2), {"u_cost": [1, 1]}, [25, 0]),
        ((0.4, 0.2), {"u_cost": [3, 1]}, [0, 50]),
        ((0.4, 0.2), {"u_target": [None, 80]}, [0, 50]),
        ((0.4,), {"u_target": 80}, [25]),
    ],
)
def test_spare_inputs_go_to_the_best_place_with_no_offset(gains, wishes, inputs):
    room, mpc = Room(*gains), SvmMpc([BOUNDS] * len(gains), RANGE, **wishes)
    room.run(mpc, 40, 500)
    y, u = room.run(mpc, 30, 700)
    assert y[-100:].mean() == pytest.approx(30, abs=0.02)
    assert u[-100:].mean(axis=0) == pytest.approx(inputs, abs=1)


def test_parallel_inputs_that_nobody_has_priced_stay_where_they_are():
    _, u = Room(0.4, 0.2).run(SvmMpc([BOUNDS] * 2, RANGE), 40, 1200)
    assert np.ptp(u[800:], axis=0).max() < 2 < u[-1].min()


def test_the_smoother_input_moves_less():
    def travels(smoothness):
        room, mpc = Room(0.3, 0.3), SvmMpc([BOUNDS] * 2, RANGE, smoothness=smoothness)
        room.run(mpc, 40, 600)
        return abs(np.diff(room.run(mpc, 38, 200)[1], axis=0)).sum(axis=0)

    (first, second), (third, fourth) = travels([1, 100]), travels([100, 1])
    assert first > 2 * second and fourth > 2 * third


def test_inputs_rest_inside_a_zone_and_bring_the_output_back_to_it():
    room, mpc = Room(0.4), SvmMpc(BOUNDS, RANGE, zones=[(30, 40)])
    assert 30 < room.run(mpc, None, 500)[0][-1] < 40
    room.load = 35 - room.y
    y, u = room.run(mpc, np.nan, 200)
    assert np.ptp(u) < 0.5 and y[-1] == pytest.approx(35, abs=0.2)
    room.load += 10
    assert 37 < room.run(mpc, 0, 300)[0][-100:].max() < 40


@pytest.mark.parametrize("levels", [[0, 100], [0, 20.1, 70]])
def test_a_relay_holds_the_mean_with_its_dwell(levels):
    room, mpc = Room(0.4), SvmMpc(BOUNDS, RANGE, levels=[levels], min_dwell=[4])
    y, u = room.run(mpc, 32, 800)
    assert set(u[:, 0]) <= set(levels)
    assert min([len([*run]) for _, run in groupby(u[:, 0])][:-1]) >= 4
    assert y[-300:].mean() == pytest.approx(32, abs=0.1)
    twin = copy.deepcopy((room, mpc))
    np.testing.assert_array_equal(room.run(mpc, 25, 50)[1], twin[0].run(twin[1], 25, 50)[1])


@pytest.mark.parametrize("seed", range(5))
def test_a_priced_relay_leaves_room_in_its_zone_for_the_ripple(seed):
    mpc = SvmMpc(BOUNDS, RANGE, seed=seed, levels=BOUNDS, min_dwell=6, zones=(30, 38), u_cost=1)
    y = Room(0.4).run(mpc, None, 1200)[0][-400:]
    assert np.ptp(y) > 2 and 29.8 < y.min() < 32


def test_a_relay_keeps_its_dwell_through_changes_of_mode():
    relay = {"levels": BOUNDS, "min_dwell": 4}
    pilot = Handover(SvmMpc(BOUNDS, RANGE, **relay), Pid(BOUNDS, 2, 0.1, 0, 1, **relay))
    room, inputs = Room(0.4), []
    for pilot.mode in ["shadow", "automatic", "manual"] * 30:
        pilot.manual = np.array([37.0])
        inputs.extend(room.run(pilot, 35, 9)[1][:, 0])
    assert set(inputs) == {0, 100}
    assert min([len([*run]) for _, run in groupby(inputs)][1:-1]) >= 4


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.floats(0, 10), st.integers(0, 20))
def test_a_relays_mean_is_the_command(wanted, dwell):
    relay, levels = Relay([0, 4, 10], dwell, 0), []
    for _ in range(2000):
        levels.append(relay.choose(wanted))
        relay.follow(levels[-1])
    assert np.mean(levels) == pytest.approx(wanted, abs=0.1)


def test_a_frozen_model_rejects_loads_and_loses_trust_but_never_changes(tmp_path):
    room, teacher = Room(0.4), SvmMpc(BOUNDS, RANGE)
    for ref in (40, 30, 45):
        room.run(teacher, ref, 200)
    teacher.save(tmp_path / "model.npz")
    room, mpc = Room(0.4), SvmMpc(BOUNDS, RANGE, learn=False)
    with pytest.raises(RuntimeError, match="load"):
        copy.deepcopy(mpc).step(20, 30)
    mpc.load(tmp_path / "model.npz")
    before, room.load = mpc.policy.model, 3
    assert room.run(mpc, 35, 300)[0][-1] == pytest.approx(35, abs=0.05) and mpc.trusted
    room.gains *= 3
    for ref in (45, 30, 45, 30):
        y, _ = room.run(mpc, ref, 15)
    assert not mpc.trusted and "more than the model says" in mpc.diagnosis
    assert mpc.policy.model is before and y.max() < 60


def test_a_test_signal_keeps_to_its_size_and_stops_when_the_model_is_ready():
    pilot = Handover(SvmMpc(BOUNDS, RANGE, u0=40), mode="shadow", test_signal=3)
    room = Room(0.4)
    room.x[:], room.y = 40, 36
    u = room.run(pilot, 36, 300)[1][:, 0]
    assert set(u) == {37, 40, 43} and pilot.trusted and (u[100:] == 40).all()


@pytest.mark.parametrize(
    ("wishes", "words"),
    [
        ({"u_target": [101]}, "u_target"),
        ({"u_target": [1, 2]}, "u_target"),
        ({"u_cost": np.inf}, "u_cost"),
        ({"smoothness": [1, 2]}, "smoothness"),
        ({"levels": [[0]]}, "levels"),
        ({"levels": [0, 200]}, "levels"),
        ({"levels": BOUNDS, "u0": 50}, "u0"),
        ({"levels": BOUNDS, "du_max": 5}, "du_max"),
        ({"min_dwell": 5}, "min_dwell"),
        ({"zones": [(40, 30)]}, "zones"),
        ({"zones": (30, 40), "soft_limits": (0, 25)}, "zones"),
    ],
)
def test_contradictions_are_refused_by_name(wishes, words):
    with pytest.raises(ValueError, match=words):
        SvmMpc(BOUNDS, RANGE, **wishes)
