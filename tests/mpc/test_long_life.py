"""A loop that has been learned meets a trouble, and comes out of it with a good model."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from svmpc.mpc import SvmMpc
from svmpc.mpc.control import estimator, hesitation, hunting
from svmpc.mpc.control.sensitivity import apparent_dead_times
from svmpc.mpc.learning import seldom
from svmpc.mpc.model.curves import warp
from svmpc.mpc.settings import DEFAULT, SMOOTHING

from benchmarks import frozen, lives
from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig
from benchmarks.lives_world import hold_of

TANK = Path(1.5, (25, 3), 4)


class Plant(Rig):
    """It rests with its input and its output at 50, and has been learned."""

    def __init__(self, seed=0, noise=0.1, step=0.0):
        super().__init__(seed, TANK, u=50, y=50, noise=noise)
        self.mpc, self.step, self.reading = SvmMpc((0, 100), (0, 100), 50, seed), step, 50.0
        self.mpc.output_names, self.said = ("level",), set()
        for ref in 50, 60, 42, 55, 50:
            self.live(ref, 250)
        self.said.clear()

    def live(self, ref, samples, valve=lambda u: u, sensor=lambda y, last: y):
        y, u = np.empty((2, samples))
        for k in range(samples):
            y[k] = self.y + self.system.y[0]
            reading = y[k] + self.random.normal(0, self.noise)
            reading = self.step * round(reading / self.step) if self.step else reading
            self.reading = sensor(reading, self.reading)
            (u[k],) = self.mpc.step(self.reading, ref)
            self.said.add(self.mpc.diagnosis)
            self.apply(np.array([valve(u[k])]))
        return y, u

    def says(self, words):
        return any(words in sentence for sentence in self.said)

    @property
    def gain(self):
        design = self.mpc.policy.law.design
        return design.steps[0, 0, design.horizon - 1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("position", [48, 25, 70])
def test_a_failed_actuator_is_waited_out(position, seed):
    plant = Plant(seed)
    plant.live(50, 700, valve=lambda u: position)
    y, _ = plant.live(50, 400)
    assert abs(y[200:] - 50).max() < 1
    assert plant.gain == pytest.approx(1.5, rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_a_supply_that_gives_out_short_of_a_far_set_point_spoils_no_model(seed):
    plant = Plant(seed)
    plant.live(95, 900, valve=lambda u: min(u, 55))
    y, _ = plant.live(45, 400)
    assert abs(y[250:] - 45).max() < 1
    assert plant.gain == pytest.approx(1.5, rel=0.2)


@pytest.mark.parametrize("gain", [-1, 0.3, 0.55, 4])
def test_a_plant_that_really_changes_is_followed(gain):
    plant = Plant()
    for ref in [55, 45] * 4:
        y, _ = plant.live(ref, 300, valve=lambda u: 50 + gain * (u - 50))
    assert abs(y[150:] - 45).max() < 0.5 and plant.mpc.trusted
    assert plant.gain == pytest.approx(1.5 * gain, rel=0.25)


@pytest.mark.parametrize("step", [0, 0.5])
@pytest.mark.parametrize("code", [850, -127, 105])
def test_a_failure_code_is_neither_acted_on_nor_learned(code, step):
    plant = Plant(step=step)
    _, u = plant.live(50, 300, sensor=lambda y, last: code)
    assert abs(u - 50).max() < 3
    assert plant.mpc.failed_sensor == 0 and plant.says("level is far out of range")
    y, _ = plant.live(60, 200)
    assert plant.mpc.failed_sensor is None and y.max() < 62 and abs(y[100:] - 60).max() < 1


def test_an_absurd_reading_is_ignored_for_a_while_even_if_it_is_noisy():
    plant = Plant()
    _, u = plant.live(50, 25, sensor=lambda y, last: y + 800)
    assert abs(u - 50).max() < 3
    _, u = plant.live(50, 300, sensor=lambda y, last: y + 800)
    assert u[-1] == 0


def test_a_frozen_sensor_is_named_and_winds_nothing_up():
    plant = Plant()
    y, _ = plant.live(55, 1500, sensor=lambda y, last: last)
    assert abs(y[100:] - 55).max() < 1
    assert plant.mpc.failed_sensor == 0 and "level is frozen" in plant.mpc.diagnosis


@pytest.mark.parametrize(("noise", "step"), [(0, 0), (0, 0.5), (0.02, 0.1), (0.1, 0.1), (0.1, 0.3)])
def test_a_steady_sensor_is_not_called_frozen(noise, step):
    plant = Plant(noise=noise, step=step)
    for ref in 50, 200, 50:  # the second is out of reach, so the input stands still too
        plant.live(ref, 1000)
        assert plant.mpc.failed_sensor is None
    assert not plant.says("frozen")


@pytest.mark.parametrize("between", [lambda last: last, lambda last: np.nan], ids=["held", "NaN"])
def test_results_that_become_seldom_are_controlled_at_their_own_rate(between):
    plant, count = Plant(), iter(range(10**6))
    for ref in 50, 58, 44, 52:
        plant.said.clear()
        y, _ = plant.live(ref, 300, sensor=lambda y, last: between(last) if next(count) % 15 else y)
        assert abs(y[150:] - ref).max() < 0.5
    assert not plant.says("reading") and not plant.says("Readings")


@pytest.mark.parametrize("held", [True, False], ids=["held", "NaN"])
@pytest.mark.parametrize("every", [(12, 12), (1, 25)], ids=["alike", "apart"])
def test_seldom_results_are_learned_from_the_start_each_at_its_own_rate(every, held):
    gains = np.array([[1.2, 0.3], [-0.2, 0.9]])
    paths = [Path(k, (30,), 4, 0, (1,), *at) for at, k in np.ndenumerate(gains)]
    rig, reading = Rig(0, *paths, u=50, y=50), np.zeros(2)
    mpc = SvmMpc([(0, 100)] * 2, [(0, 100)] * 2, 50)
    for ref in [50, 50], [50, 50], [58, 45], [44, 43], [55, 57]:
        for k in range(600):
            fresh = 50 + rig.system.y + rig.random.normal(0, 0.1, 2)
            reading = np.where(k % np.array(every) == 0, fresh, reading if held else np.nan)
            rig.apply(mpc.step(reading, ref))
            assert mpc.failed_sensor is None
    assert 50 + rig.system.y == pytest.approx(ref, abs=0.4)
    found = [[each.gain for each in row] for row in mpc.model.traits()]
    assert np.array(found) == pytest.approx(gains, abs=0.1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(0, 999))
def test_sums_over_an_interval_give_the_change_between_two_results(interval, seed):
    y, read = np.random.default_rng(seed).normal(size=300), np.zeros(300)
    read[::interval] = 1
    assert seldom.interval_of(read) == interval
    changes = np.diff(seldom.summed(seldom.bridged(y, read), interval))
    assert changes[interval - 1 :: interval] == pytest.approx(np.diff(y[::interval]))


def test_an_outage_is_not_taken_for_the_interval_between_results():
    read = np.repeat([1.0, 0.0, 1.0], [50, 400, 1])
    assert seldom.interval_of(read) == 1


def test_a_brief_load_is_not_taken_for_a_stronger_plant():
    rig = Rig(0, Path(14, (1200, 12), 2), y=20, noise=0.3)
    mpc = SvmMpc((0, 100), (20, 1200))
    for ref in np.minimum(900, 20 + 0.3 * np.arange(4500)):
        rig.control(mpc, ref, 1)
    lost, y = 0.0, []
    for k in range(800):  # a door is open for 15 samples, and the kiln then makes up the heat
        lost += 8 * (k < 15) - lost / 1200
        rig.y = 20 - lost
        y.append(rig.control(mpc, 900, 1)[0].item())
    assert min(y) < 800 and max(y) < 910


def test_a_sensor_that_has_become_slow_leaves_the_loop_quiet():
    y, _ = Plant(noise=0.02).live(60, 1500, sensor=lambda y, last: last + (y - last) / 25)
    assert np.ptp(y[-500:]) < 0.5


@pytest.mark.parametrize("delay", [12, 24])
def test_a_loop_that_hunts_says_so_and_backs_off_until_it_is_quiet(delay):
    plant = Plant(noise=0.02)
    plant.mpc.policy.learning, plant.system.wiring[0, 2] = False, delay
    y, _ = plant.live(60, 1500)
    assert plant.says("level has been hunting")
    assert np.ptp(y[-500:]) < 0.5


@pytest.mark.parametrize("seed", [0, 80, 82, 88])  # a plain plant, and three that ring
def test_a_frozen_model_settles_on_a_plant_that_has_changed(seed):
    assert max(frozen.late_errors(seed)) < frozen.SETTLED


@pytest.mark.parametrize("seed", [56, 279])
def test_a_model_that_was_learned_from_a_fault_gives_way_to_the_last_good_one(seed):
    score = lives.score(seed)
    assert score.troubles == ("out_of_reach",) and score.harm < 1


def test_swings_that_a_measured_disturbance_causes_are_not_hunting():
    rig = Rig(0, TANK, Path(1, (10,), input=1), u=50, y=50)
    mpc, said = SvmMpc((0, 100), (0, 100), 50, d_range=(30, 70)), set()
    for k in range(2000):
        d = 50 + 10 * np.tanh(5 * np.sin(k / 15))
        u = mpc.step(50 + rig.system.y + rig.random.normal(0, 0.05), 50, d)
        rig.apply(np.append(u, d))
        said.add(mpc.diagnosis)
    assert mpc.trusted and not any("hunting" in sentence for sentence in said)


def test_a_quiet_hold_wears_no_backoff_off_but_good_moves_do():
    plant = Plant(noise=0.02)
    backoffs = plant.mpc.policy.state.trust.hunting.backoffs
    backoffs[:] = 0.5
    plant.live(50, 2000)
    assert backoffs[0] > 0.45
    for ref in [55, 45] * 5:
        plant.live(ref, 150)
    assert backoffs[0] < 0.1


@pytest.mark.parametrize(("decay", "hunts"), [(1, True), (0.9, False)])
def test_the_watch_counts_only_swings_that_do_not_shrink(decay, hunts):
    watch, t = hunting.empty_hunting(1, 0, 1), np.arange(200)
    for y in 0.1 * decay**t * np.sin(t / 3):
        hunting.watch_output(watch, 0, y, 0.02, 10, True, DEFAULT)
    assert hunting.is_hunting(watch, 0) == hunts == (watch.backoffs[0] > DEFAULT.backoff)


def test_the_unavoidable_swing_is_that_of_the_smoothed_errors_of_prediction():
    shock, share = 0.9 ** np.arange(50), 1 / (1 + SMOOTHING * 20)
    errors = lfilter(shock[:20], 1, np.random.default_rng(0).normal(0, 0.3, 200_000))
    expected = lfilter([share], [1, share - 1], errors).std()
    assert hunting.unavoidable(shock[None], 0.3, 20)[0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("delay", [3, 5])
def test_a_frozen_model_has_a_margin_for_another_dead_time(delay):
    plant = Plant(noise=0.01)
    plant.mpc.policy.learning, plant.system.wiring[0, 2] = False, delay
    y, _ = plant.live(55, 400)
    assert y.max() < 55 + 0.3 * 5 and abs(y[200:] - 55).max() < 0.1


@pytest.mark.parametrize("noise", [0.02, 0.3])
@pytest.mark.parametrize("du_max", [0.2, 1, 3])
def test_a_probe_that_a_rate_limit_cut_short_leaves_nothing_behind(du_max, noise):
    rig = Rig(0, TANK, u=50, y=50, noise=noise)
    mpc = SvmMpc((0, 100), (0, 100), 50, du_max=du_max)
    for ref in 50, 58, 42, 55, 45:
        y, _ = rig.control(mpc, ref, 400)
    assert abs(y[300:] - 45).max() < 0.5


def test_an_output_with_no_weight_has_no_set_point():
    paths = Path(1, (30,), 3), Path(1.2, (8,), 1, output=1)
    rig = Rig(0, *paths, u=50, y=50)
    mpc = SvmMpc((0, 100), [(0, 100)] * 2, 50, weights=[1, 0])
    for ref in 50, 55, 45, 80:
        y, u = rig.control(mpc, [ref, 0], 300)
    assert abs(y[100:, 0] - 80).max() < 0.3 and u[100:].std() < 1


def test_the_limit_of_an_output_with_no_weight_holds_against_a_growing_load():
    paths = Path(1, (30,), 3), Path(1.2, (8,), 1, output=1)
    rig = Rig(0, *paths, u=50, y=np.array([50.0, 50.0]), noise=0.1)
    mpc = SvmMpc((0, 100), [(0, 100)] * 2, 50, weights=[1, 0], soft_limits=[(0, 100), (0, 70)])
    for ref in 50, 55, 45, 55:
        rig.control(mpc, [ref, 0], 300)
    rows = []
    for k in range(1000):
        rig.y[1] = 50 + max(k - 400, 0) / 50
        rows.append(np.hstack(rig.control(mpc, [85, 0], 1))[0])
    _, limited, u = np.transpose(rows)
    assert limited[100:].min() > 69 and limited.max() < 71
    assert np.diff(u[100:]).std() < 0.3


@pytest.mark.parametrize(("delay", "lag"), [(0, 5), (3, 300), (20, 10), (40, 1)])
def test_the_apparent_dead_time_of_a_lag_is_its_dead_time(delay, lag):
    step = -np.expm1(-np.maximum(np.arange(1, 400) - delay, 0) / lag)
    (found,) = apparent_dead_times(-step[None, None], np.ones((1, 1), bool))
    assert found == pytest.approx(delay + 0.5, abs=0.6)


def test_news_is_withheld_as_by_a_first_order_filter():
    """The plan's forecast, against the estimator's filtered along the times that they are for."""
    plant, ahead, wait = Plant(noise=0.02), 12, 6.0
    plant.live(50, 100)
    law, state = plant.mpc.policy.law, plant.mpc.policy.state.estimator
    random, whole, told = np.random.default_rng(0), [], []

    def forecast(coming, steps):
        return state.now[-1] + coming[:steps] @ law.design.backwards[0, -steps:]

    readings = 0.001 * random.normal(size=30) + 0.003 * np.arange(30).clip(10)
    for k, reading in enumerate(readings):  # a load sets in, so the bank changes its mind
        estimator.correct(state, law, 0, reading - readings[0], DEFAULT._replace(spike=1e6))
        hesitation.withhold(state, 0, wait if k else 0.0, 0.0)
        steps = ahead + len(readings) - k
        level = warp(law.curves, 1, state.now[1]) - state.now[1]
        estimator.foresee(state, law, 0, steps)
        whole.append(level + forecast(state.coming[0], steps))
        coming = hesitation.tell(state, law, 0, steps)
        told.append(level + forecast(coming, steps) - state.hesitations["level"][0])
        hesitation.absorb(state, law, 0, estimator.absorb(state, law, 0, DEFAULT))
    share = wait / (1 + wait)
    expected = whole[0] + lfilter([1 - share], [1, -share], whole - whole[0])
    assert np.ptp(whole) > 0.05 and told == pytest.approx(expected, abs=1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 40), st.booleans(), st.sampled_from([0, 1, 30, 300]))
def test_no_pattern_of_results_raises(seed, every, held, lag):
    rig, mpc, reading = Rig(seed, Path(0.8, (lag + 0.1,), 2)), SvmMpc((0, 100), (20, 100)), 20.0
    for k in range(1200):
        fresh = round(20 + rig.system.y[0] + rig.random.normal(0, 0.05), seed % 3)
        reading = fresh if k % every == 0 else reading if held else np.nan
        u = mpc.step(reading, 50)
        assert 0 <= u[0] <= 100
        rig.apply(u)


@pytest.mark.parametrize(
    ("decay", "size", "hunts"), [(1, 0.02, True), (1, 0.009, False), (0.99, 0.3, False)]
)
def test_hunting_is_swings_of_a_hundredth_of_the_range_that_do_not_shrink(decay, size, hunts):
    t = np.arange(600)
    assert lives.hunts(size * decay**t * np.sin(t / 10)).any() == hunts


def test_few_lives_are_harmed():
    brief = (seed for seed in itertools.count(1000) if hold_of(seed) < 200)
    scores = [lives.score(seed) for seed in itertools.islice(brief, 24)]
    assert not any(each.exception for each in scores)
    assert sum(each.harm > 1 for each in scores) <= 1


def test_a_quantised_sensor_that_thaws_out_of_range_is_believed():
    plant = Plant(noise=0.0, step=0.2)
    y, _ = plant.live(40, 1500, sensor=lambda y, last: last)
    assert y[-1] < -10
    y, _ = plant.live(40, 600)
    assert abs(y[400:] - 40).max() < 1


def test_a_sensor_that_turns_noisy_does_not_shake_the_plant():
    plant = Plant(noise=0.02)
    plant.noise = 1.5
    y, _ = plant.live(50, 1500)
    assert abs(y[100:] - 50).max() < plant.noise


def test_a_sticky_valve_costs_trust_until_its_cycle_has_long_ended():
    plant, position = Plant(noise=0.02), [50.0]

    def sticky(u):
        position[0] = u if abs(u - position[0]) > 4 else position[0]
        return position[0]

    plant.live(53, 1500, valve=sticky)
    plant.said.clear()
    y, _ = plant.live(53, 1000, valve=sticky)
    assert np.ptp(y) > 1 and not plant.says("holding")
    assert not plant.mpc.trusted and plant.mpc.confidence < 0.5
    for ref in [55, 45] * 4:
        plant.live(ref, 400)
    assert plant.mpc.trusted
