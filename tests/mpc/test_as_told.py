"""A stated direction, and set points that are held until their time."""

import numpy as np
import pytest
from svmpc.mpc import SvmMpc

from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig

OVEN = Path(1.5, (25, 3), 8)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_right_direction_changes_nothing_on_a_plain_plant(sign):
    runs = [
        Rig(0, OVEN._replace(gain=sign), u=50, y=50).control(
            SvmMpc((0, 100), (0, 100), 50, direction=direction), 60, 600
        )[0]
        for direction in (None, sign)
    ]
    assert runs[1] == pytest.approx(runs[0], abs=0.5) and abs(runs[1][-1] - 60) < 0.3


def test_a_plant_that_goes_against_its_direction_is_only_probed_until_it_is_rewired():
    rig, mpc = Rig(0, OVEN, u=50, y=50), SvmMpc((0, 100), (0, 100), 50, direction=-1)
    mpc.input_names = ("valve",)
    y, _ = rig.control(mpc, 80, 1500)
    assert abs(y - 50).max() < 8 and not mpc.trusted
    assert "valve goes against `direction`" in mpc.diagnosis
    rig.system.b[:] *= -1
    assert rig.control(mpc, 60, 2000)[0][-1] == pytest.approx(60, abs=0.3) and mpc.trusted


def test_only_the_stated_pairs_count():
    gains = np.array([[1, -0.4], [0.3, -1]])
    paths = [Path(k, (15,), 2, 0, (1,), *at) for at, k in np.ndenumerate(gains)]
    for last, said in (-1, "holding"), (1, "input 2 goes against"):
        mpc = SvmMpc([(0, 100)] * 2, [(0, 100)] * 2, 50, direction=[[1, None], [None, last]])
        Rig(0, *paths, u=50, y=50).control(mpc, [55, 45], 800)
        assert said in mpc.diagnosis


@pytest.mark.parametrize("direction", [2, "up", [1, 1], [[1], [1]], [[1], []], 0.5, np.inf])
def test_a_bad_direction_is_named(direction):
    with pytest.raises(ValueError, match="direction must hold 1, -1 or None"):
        SvmMpc((0, 100), (0, 100), direction=direction)


def follow(schedule, **told):
    """The true output, after it has learned on the first 1,200 samples."""
    ref = np.concatenate([np.repeat([50, 58, 44, 50], 300), schedule])
    rig, mpc = Rig(0, OVEN, u=50, y=50), SvmMpc((0, 100), (0, 100), 50, **told)
    y = [rig.control(mpc, ref[k : k + 200, None], 1)[0].item() for k in range(len(ref))]
    return np.array(y[1200:])


@pytest.mark.parametrize("stride", [1, 3])
def test_a_held_set_point_is_left_at_its_time_and_no_later(stride):
    schedule = np.repeat([50.0, 70.0], 200)
    y = follow(schedule, hold_set_points=True, stride=stride)
    assert abs(y[:200] - 50).max() < 0.5 and y[202 + 2 * stride] > 52
    assert follow(schedule, stride=stride)[199] > 53


def test_a_ramp_is_followed_to_its_end_and_the_soak_is_whole():
    up = np.linspace(50, 70, 200)
    schedule = np.concatenate([np.full(100, 50), up, np.full(200, 70), np.full(100, 30)])
    y = follow(schedule, hold_set_points=True)
    assert abs(y - schedule)[:500].max() < 0.5
