"""The default controller in closed loop, with nothing tuned."""

import numpy as np
import pytest
from svmpc.mpc import SvmMpc
from svmpc.plants import PLANTS, Change, Load, Simulation

SHARES = np.array([0.4, 0.9, 0.1, 0.6, 1.0, 0.3, 0.0, 0.7])
STEPS = 0.2 + 0.6 * SHARES
SPANS = {
    "flexible-joint": (0.2, 0.9),
    "distillation-top": (0.86, 0.96),
    "distillation-bottom": (0.04, 0.14),
    "van-de-vusse": (0.7, 1.15),
    "neutralisation": (5.5, 9.5),
    "cascaded-tanks": (2, 8),
    "motor": (-1.5, 1.5),
    "duffing": (-0.8, 0.8),
    "dead-time": (0.2, 0.8),
}


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("name", SPANS)
def test_it_learns_each_plant_and_settles(name, noise, drive):
    low, span = SPANS[name][0], np.ptp(SPANS[name])
    run = drive(name, low + span * SHARES, hold=120, noise=noise * span)
    assert run.settled[4:].mean() < 0.01 * span
    assert set(run.status[600:]) == {"control"}


@pytest.mark.parametrize("name", list(SPANS)[:3])
def test_classic_tracks_too(name, drive, told):
    low, span = SPANS[name][0], np.ptp(SPANS[name])
    classic = SvmMpc.classic(**told(name), hold=round(1 / PLANTS[name].period))
    run = drive(name, low + span * np.tile(SHARES, 2), classic, hold=120)
    assert np.median(run.settled[4:]) < 0.03 * span


def test_coming_references_are_used(drive):
    blind, shown = (drive("dead-time", STEPS, ahead=rows).error[4:].mean() for rows in (1, 60))
    assert shown < 0.3 * blind


def test_a_ramp_is_followed_without_lag(drive):
    run = drive("two-lags", STEPS)
    ramp = drive(run.simulation, np.linspace(STEPS[-1], 0.2, 100), run.controller, hold=1)
    assert ramp.error[40:].mean() < 0.001  # a quarter of the ramp's rise in one sample


@pytest.mark.parametrize("name", ["flexible-joint", "neutralisation", "duffing"])
def test_probing_starts_small_and_keeps_the_output_near(name, drive, told):
    run = drive(name, [np.mean(SPANS[name])], noise=0.003 * np.ptp(SPANS[name]))
    probing = run.status == "probing"
    moves = abs(run.u[probing] - told(name)["u0"]) / np.ptp(told(name)["u_bounds"])
    assert moves[moves > 0][0] < 0.011
    stray = run.y - run.y.clip(*sorted([run.y[0, 0], np.mean(SPANS[name])]))
    assert abs(stray).max() < 0.1 * np.ptp(told(name)["y_range"])


def test_it_measures_noise_dead_time_and_response_time(drive):
    slow = drive("dead-time", STEPS[:4], noise=0.003).controller.settings
    assert slow["noise"] == pytest.approx([0.003], rel=0.3)
    assert 18 <= slow["dead_time"][0] <= 20
    assert 6 <= slow["response_time"] <= 12
    fast = drive("two-lags", STEPS[:4], hold=800, noise=0.003, period=1 / 8)
    assert fast.controller.settings["stride"] == 1
    assert fast.settled[2:].max() < 0.003


def test_an_expert_can_override_them(drive, told):
    mpc = SvmMpc(**told("dead-time"), stride=2, dead_time=16, noise=0.01, epsilon=0.001, horizon=15)
    run = drive("dead-time", STEPS, mpc, hold=150)
    assert (mpc.settings["stride"], mpc.settings["noise"]) == (2, pytest.approx([0.01]))
    assert 16 <= mpc.settings["dead_time"][0] <= 20
    assert run.settled[4:].max() < 0.01


def test_two_inputs_and_two_outputs(drive):
    levels = 9 + 5 * SHARES[:, None] + [0, 1] * SHARES[::-1, None]
    assert drive("quadruple-tank", levels, noise=0.02).settled[3:].max() < 0.05


def linear_loop(mpc, gains, refs, disturbances=None, hold=100):
    y, ys = np.zeros(len(gains)), []
    for k, ref in enumerate(np.repeat(refs, hold, axis=0)):
        d = 0.0 if disturbances is None else disturbances[k]
        u = mpc.step(y, ref, d if mpc.policy.limits.disturbances.size else None)
        ys.append(y := y + 0.15 * (np.dot(gains, u) + d - y))
    return np.array(ys)


def test_more_inputs_than_outputs():
    ys = linear_loop(SvmMpc([(-1, 1)] * 2, (-1, 1)), [[0.5, -0.5]], [0.3, -0.4, 0.8])
    assert ys[-1] == pytest.approx(0.8, abs=0.002)


def test_weights_settle_a_conflict_between_outputs():
    mpc = SvmMpc((-1, 1), [(-1, 1)] * 2, weights=[3, 1])
    ys = linear_loop(mpc, [[1], [1]], [[0.3, 0.3], [-0.4, -0.4], [0.6, 0.2]], hold=200)
    assert ys[-1] == pytest.approx([0.5, 0.5], abs=0.005)


def test_a_measured_disturbance_is_fed_forward():
    d = np.repeat(np.random.default_rng(0).uniform(-0.4, 0.4, 25), 40) * (np.arange(1000) > 100)

    def error(**more):
        ys = linear_loop(SvmMpc((-1, 1), (-1, 1), **more), [[1]], [0.2] * 10, d)
        return abs(ys[500:] - 0.2).mean()

    assert error(d_range=(-1, 1)) < 0.3 * error()


def test_a_rate_limit_is_planned_for(drive, told):
    run = drive("motor", 3 * SHARES - 1.5, SvmMpc(**told("motor"), du_max=0.1), hold=150)
    assert abs(np.diff(run.u, axis=0)).max() <= 0.1 + 1e-12
    assert run.settled[3:].max() < 0.01


def test_soft_limits_win_over_the_set_point(drive, told):
    mpc = SvmMpc(**told("duffing"), soft_limits=(-0.5, 0.5))
    y = drive("duffing", 1.6 * SHARES - 0.8, mpc, noise=0.005).y[400:]
    assert 0.49 < abs(y).max() < 0.5 + 0.02 * 2.4


@pytest.mark.parametrize(("fault", "share"), [(0.3, 0.01), (np.nan, 0.05)])
def test_spikes_and_missing_readings_cost_little(fault, share, drive):
    faults = np.where(np.random.default_rng(0).random(800) < share, fault, 0)
    clean = drive("flexible-joint", STEPS, noise=0.002)
    spoiled = drive("flexible-joint", STEPS, noise=0.002, spoil=lambda k, y: y + faults[k])
    assert spoiled.error[2:].mean() < 1.1 * clean.error[2:].mean()


def test_a_long_hold_forgets_nothing(drive):
    run = drive("flexible-joint", STEPS, noise=0.002)
    before = drive(run.simulation, STEPS, run.controller).error.mean()
    drive(run.simulation, STEPS[-1:], run.controller, hold=10_000)
    assert drive(run.simulation, STEPS, run.controller).error.mean() < 1.05 * before


def test_a_load_leaves_no_offset(drive):
    run = drive("two-lags", [*STEPS[:4], STEPS[3]], noise=0.002, events=[Load(410, 0.2)])
    assert run.settled[-1] < 0.002


@pytest.mark.parametrize("gain", [3.0, 0.35, -1.0])
def test_a_changed_plant_is_learned_again(gain, drive):
    world = Simulation(PLANTS["two-lags"], noise=0.002, events=[Change(650, "gain", gain)])
    levels = np.tile(0.6 * SHARES - 0.3, 2)
    run = drive(world, levels, SvmMpc((-1, 1), (-0.5, 0.5)))
    assert run.settled[-4:].max() < 0.005


def test_an_unreachable_set_point_is_reported_and_winds_nothing_up(drive):
    run = drive("two-lags", STEPS[:4], noise=0.002)
    stuck = drive(run.simulation, [1.5], run.controller, hold=2000)
    assert set(stuck.status[100:]) == {"unreachable"}
    assert (stuck.u[100:] == 1).all()
    back = drive(run.simulation, [0.5], run.controller, hold=50)
    assert back.u[0] < 0.5
    assert back.settled < 0.005


@pytest.mark.parametrize("plant", ["cascaded-tanks", "motor"])
@pytest.mark.parametrize("offset", [-0.3, 0.3])
def test_a_drift_at_the_start_is_not_taken_for_an_answer(plant, offset, drive, told):
    facts = told(plant)
    (low, high), level = facts["u_bounds"][0], np.mean(facts["y_range"])
    facts["u0"] = np.clip(facts["u0"][0] + offset * (high - low), low, high)
    for seed in range(3):
        run = drive(plant, [level], SvmMpc(**facts, seed=seed), 700, noise=0.005, seed=seed)
        assert run.settled < 0.01 * np.ptp(facts["y_range"])


def test_an_unreachable_first_set_point_does_not_end_in_failure(drive):
    run = drive("two-lags", [50.0, 0.5], SvmMpc((0, 1), (0, 100)), hold=600, noise=0.002)
    assert run.status[599] == "unreachable"
    assert run.settled[1] < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_an_output_that_small_moves_leave_at_its_stop_is_found(seed):
    """A dry tank, whose temperature answers the valves at once, but is read six samples late."""
    mpc, noise = SvmMpc([(0, 1)] * 2, [(0, 2), (0, 1)], seed=seed), np.random.default_rng(seed)
    level, heat = 0.0, [0.1] * 7
    for _ in range(3000):
        hot, cold = 0.03 * mpc.step(noise.normal([level, heat[-7]], 1e-3), [1, 0.4])
        level = max(level + hot + cold - 0.025 * level**0.5 - 0.003, 0.0)
        heat.append(heat[-1] + (hot * (1 - heat[-1]) - cold * heat[-1]) / (level + 0.1))
    assert [level, heat[-1]] == pytest.approx([1, 0.4], abs=0.01)


def test_a_fast_loop_learns_although_no_long_step_is_wholly_confirmed(told):
    simulation = Simulation(PLANTS["flexible-joint"], 0.001, noise=0.002)
    mpc = SvmMpc(**told("flexible-joint"))
    for k in range(5000):
        u = mpc.decide(simulation.read(), 0.6)
        mpc.observe(u if k % 7 else np.nan)
        simulation.advance(u)
    assert simulation.output == pytest.approx(0.6, abs=0.01)


def test_a_dead_zone_does_not_stop_it():
    mpc, y = SvmMpc((0, 1), (0, 1)), 0.0
    for ref in np.repeat([0.5, 0.0, 0.6], [2000, 300, 300]):
        y += 0.2 * (2.5 * max(mpc.step(y, ref).item() - 0.6, 0) - y)
    assert y == pytest.approx(0.6, abs=0.005)


def test_a_plant_that_never_answers_ends_in_failure():
    mpc, noise = SvmMpc((0, 1), (0, 1)), np.random.default_rng(0)
    for _ in range(30_000):
        mpc.step(0.2 + 0.002 * noise.normal(), 0.5)
        if mpc.status == "failed":
            break
    assert mpc.status == "failed"
