"""An actuator fails for a while. Neither the model nor the readings are the worse for it."""

import numpy as np
import pytest
from svmpc.mpc import SvmMpc
from svmpc.mpc.control import hunting

from benchmarks import lives
from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig


class Failing(Rig):
    """Its valve stands at `jammed`, unless that is None."""

    def __init__(self, path, refs, hold):
        super().__init__(0, path, u=50, y=50)
        self.mpc, self.jammed = SvmMpc((0, 100), (0, 100), 50), None
        for ref in refs:
            self.run(ref, hold)

    def apply(self, u):
        super().apply(u if self.jammed is None else np.array([self.jammed]))

    def run(self, ref, samples, jammed=None):
        self.jammed = jammed
        return self.control(self.mpc, ref, samples)[0][:, 0]


@pytest.mark.parametrize("samples", [40, 70])
def test_a_brief_outage_is_not_learned(samples):
    rig = Failing(Path(2.5, (30, 4), 10), [50, 60, 42, 55, 50], 250)
    rig.run(50, samples, jammed=30.0)
    for ref in 50, 56, 45, 52:
        rig.run(ref, 400)
    ((trait,),) = rig.mpc.model.traits()
    assert trait.gain == pytest.approx(2.5, rel=0.04) and rig.mpc.trusted
    _, weights = rig.mpc.policy.steward.history().recorded(0)
    assert not weights[1265 : 1260 + samples].any() and weights[1000:1200].all()


def test_an_outage_costs_a_stored_model_only_its_own_rows(tmp_path):
    rig = Failing(Path(2.5, (30, 4), 10), [50, 60, 42, 55, 50], 250)
    rig.mpc.save(tmp_path / "model.npz")
    rig.mpc = SvmMpc((0, 100), (0, 100), 50)
    rig.mpc.load(tmp_path / "model.npz")
    rig.run(50, 100)
    rig.run(50, 70, jammed=30.0)
    rig.run(50, 500)
    history = rig.mpc.policy.steward.history()
    assert history.faults and min(began for began, _ in history.faults) > history.total - 700


@pytest.mark.parametrize("lag", [0.5, 3])
def test_an_output_that_a_freed_valve_drives_far_out_of_range_is_no_failure_code(lag):
    rig = Failing(Path(7, (lag,)), [50, 60, 42, 55, 50], 150)
    rig.run(50, 200, jammed=47.0)
    y = rig.run(50, 60)
    assert y.max() > 200 and (y > 200).sum() < 15


def test_the_valve_of_a_level_is_not_taken_for_a_slow_one_while_it_is_stuck():
    life = lives.draw_life(2391, 3)
    lives.live(life, mpc := lives.controller(life.case, 2391))
    assert life.kind == "integrating" and "stuck_valve" in str(life)
    assert mpc.model.top_speeds() == [np.inf]


@pytest.mark.parametrize(
    ("seed", "trouble"), [(450, "supply_outage"), (600, "out_of_reach"), (707, "taken_by_hand")]
)
def test_no_poor_model_replaces_a_good_one_afterwards(seed, trouble):
    score = lives.score(seed)
    assert score.troubles == (trouble,) and score.harm < 1


@pytest.mark.parametrize("half_period", [30, 600])
def test_a_regular_cycle_costs_trust_and_no_speed(half_period):
    watch = hunting.empty_hunting(1, 0, 1)
    for y in 0.015 * np.sin(np.pi * np.arange(8 * half_period) / half_period):
        hunting.watch_cycle(watch, 0, y, 0.001, 10, True)
    assert hunting.has_hunted(watch) == 0 and not watch.backoffs.any()


def test_a_sensors_noise_is_no_cycle():
    watch = hunting.empty_hunting(1, 0, 1)
    for y in np.random.default_rng(0).normal(0, 0.03, 5000):
        hunting.watch_cycle(watch, 0, y, 0.03, 10, True)
    assert hunting.has_hunted(watch) < 0


def test_the_limit_on_detours_does_not_keep_coupled_loops_from_arriving():
    """Each plan began by going the wrong way, to make room for a move that was never made."""
    life = lives.draw_life(300889, 1)
    mpc = lives.controller(life.case, 300889)
    assert lives.late_errors(life, lives.live(life, mpc))[-1] < 0.1
