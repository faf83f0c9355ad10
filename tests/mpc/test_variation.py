"""Dynamics that vary, on plants whose equations give the right answers."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from svmpc.mpc import Model, Pid, SvmMpc
from svmpc.mpc.control import variation
from svmpc.mpc.control.course import bend
from svmpc.mpc.control.design import no_design
from svmpc.mpc.control.places import pushes_alike
from svmpc.mpc.learning.fit import Known, Progress, data_sets
from svmpc.mpc.learning.history import history_of
from svmpc.mpc.learning.regression import regress, residuals
from svmpc.mpc.learning.support import _samples, learn_variation
from svmpc.mpc.model import features
from svmpc.mpc.model.curves import warped
from svmpc.mpc.model.features import Feature, Region
from svmpc.mpc.model.regressors import taps, white_noise_gram
from svmpc.mpc.model.simulation import levels_in
from svmpc.mpc.settings import CHECKS, DEFAULT, POINTS, PULL, WEAKEST

from benchmarks import nonlinear, nonlinear_plants

HOLD, NOISE, DELAY = 150, 0.03, 3
FLOWS = 1, 1.3, 0.7, 1.2, 0.4, 1, 0.5, 1.3, 0.4, 0.9, 1.3, 0.6, 0.4, 1.1


class Exchanger:
    """Its gain is 0.8 / flow, and its time constant about 10 / flow."""

    def __init__(self, seed=0, **tuning):
        self.mpc = SvmMpc((0, 100), (20, 100), u0=50, d_range=(0.3, 1.4), seed=seed, **tuning)
        self.y, self.flow, self.pipe = 60.0, 1.0, [50.0] * DELAY
        self.random = np.random.default_rng(seed)

    def hold(self, ref, flow, samples=HOLD // 2):
        ys = []
        for _ in range(samples):
            self.flow += np.clip(flow - self.flow, -0.05, 0.05)
            self.pipe.append(
                self.mpc.step(self.y + NOISE * self.random.normal(), ref, self.flow)[0]
            )
            self.y += (0.8 * self.pipe.pop(0) - self.flow * (self.y - 20)) / 10
            ys.append(self.y)
        return np.array(ys)

    def tour(self):
        for k, flow in enumerate(FLOWS):
            self.hold(55 + 10 * (k % 2), flow)
            self.hold(65 - 10 * (k % 2), flow)
        return self


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("exchanger") / "model.npz"
    Exchanger().tour().mpc.save(path, ["steam", "flow", "outlet"])
    return path


def started_from(stored, **tuning):
    plant = Exchanger(1, **tuning)
    plant.mpc.load(stored)
    return plant


def fitted(stored):
    policy = started_from(stored).mpc.policy
    return policy.model, *policy.steward.history().recorded(0)


@pytest.mark.parametrize("seed", range(10))
def test_a_features_increments_add_up_to_its_product(seed):
    random = np.random.default_rng(seed)
    region = Region(random.normal(size=3), random.uniform(0.2, 2, 3))
    scaled = random.uniform(-1, 1, (50, 3))
    first, second = random.permutation(3)[:2].tolist()
    m, n = [(1, 1), (2, 1), (1, 2), (2, 0)][seed % 4]
    found = features.values(
        Feature(first, m, second, n), region, region.middle + region.half * scaled, 2, 2
    )
    product = scaled[:, first] ** m * scaled[:, second] ** n
    np.testing.assert_allclose(found, product - product[0], atol=1e-12)


def test_beyond_the_data_a_slope_stays_as_it_last_was():
    region, square = Region(np.zeros(2), np.ones(2)), Feature(1, 2, 1, 0)
    points = np.array([[0, 1.0], [0, 5.0], [0, -5.0]])
    assert features.slope_at(square, region, points).tolist() == [2, 2, -2]


@pytest.mark.parametrize("flow", [0.45, 0.8, 1.25])
def test_the_responses_follow_the_flow(stored, flow):
    model = Model.load(stored)
    at = model.point(d=[flow], y=[60])
    ((steam, _),) = model.traits(at)
    assert model.varies_with[0] in ("flow", "outlet") and "flow" in model.varies_with
    assert at.u[0] == pytest.approx(40 * flow / 0.8, rel=0.05)
    assert steam.gain == pytest.approx(0.8 / flow, rel=0.15)
    assert steam.response_time == pytest.approx(-1 / np.log(1 - flow / 10), rel=0.2)


def test_the_model_runs_as_the_plant_does(stored):
    u, flows = np.repeat([50, 25, 30, 60.0], 100), np.repeat([1, 0.5, 0.7, 1.2], 100)
    true, pipe = [60.0], [50.0] * DELAY + u.tolist()
    for steam, flow in zip(pipe, flows[:-1], strict=False):
        true.append(true[-1] + (0.8 * steam - flow * (true[-1] - 20)) / 10)
    errors = Model.load(stored).simulate(u, flows)[:, 0] - true
    assert np.sqrt(np.mean(errors**2)) < 0.03 * np.ptp(true) + 0.5


def test_the_simulation_and_the_regression_make_the_same_errors(stored):
    model, rows, weights = fitted(stored)
    known = Known(1, np.zeros(1), 0, 200, None)
    (data,) = data_sets(rows, weights, Progress(model, model.curves), known, DEFAULT)
    (equation,) = model.equations
    without_start = equation._replace(start=equation.start.times(0))
    errors = residuals(without_start, data)[1:]
    assert np.std(np.diff(levels_in(model, rows)[:, 0]) - errors) < 0.05 * errors.std()


def test_the_machine_agrees_with_a_general_solver_of_its_primal(stored):
    model, rows, weights = fitted(stored)
    known = Known(1, np.zeros(1), 0, 200, None)
    (data,) = data_sets(rows, weights, Progress(model, model.curves), known, DEFAULT)
    regression, tube = regress(model.equations[0], data, DEFAULT), 0.5
    equation, factor, scale, deviation = regression
    targets, *z = _samples(equation, data, 12) / deviation
    root = scale[:, None] * np.linalg.inv(np.triu(factor[:-1, :-1]))
    errors, spread = targets - equation.coefficients @ z, root.T @ z

    def cost(x):
        """The regression's, with each sample's square exchanged for the machine's loss."""
        step = spread @ x[:-1]
        left = errors - step @ spread
        excess = np.maximum(abs(left - x[-1]) - tube, 0)
        loss = np.where(excess < PULL, excess**2 / 2, PULL * (excess - PULL / 2))
        return (step @ step - left @ left) / 2 + loss.sum()

    x = minimize(cost, np.zeros(len(errors) + 1), options={"gtol": 1e-8}).x
    found = learn_variation(regression, data, 12, tube).coefficients - equation.coefficients
    np.testing.assert_allclose(found @ z, spread @ x[:-1] @ spread, atol=1e-3)
    assert abs(found @ z).max() > 0.05


def test_the_plan_predicts_what_the_whole_model_does(stored):
    """A large step, whose course a linear model would miss."""
    plant = started_from(stored, learn=False)
    plant.hold(50, 0.5, 300)
    plant.hold(70, 0.5, 3)
    state, law = plant.mpc.policy.state, plant.mpc.policy.law
    ahead, planned = law.design.ahead[0], state.planner.course.paths[0].copy()
    start = plant.y
    true = np.append(start, plant.hold(70, 0.5, ahead[-1]))[ahead - 1]
    scaled = warped(law.curves, (np.append(start, true)[:, None] - 60) / 40, 2)[:, 0]
    assert abs(planned - (scaled[1:] - scaled[0])).max() < 0.1 * (scaled[-1] - scaled[0])


def test_a_bent_path_solves_its_equation(stored):
    course, random = started_from(stored).mpc.policy.state.planner.course, np.random.default_rng(0)
    course.feedback[0] = np.triu(random.normal(0, 0.05, (POINTS, POINTS)))
    course.free[0] = linear = random.normal(size=POINTS)
    bend(course, 0)
    path = course.free[0]
    np.testing.assert_allclose(path, linear + np.diff(path, prepend=0) @ course.feedback[0])


def test_it_is_as_good_at_either_end_after_a_long_stay_elsewhere(stored):
    plant = started_from(stored)
    for k in range(12):
        plant.hold(55 + 10 * (k % 2), 1.3, HOLD)
    for flow in 0.4, 1.3:
        plant.hold(55, flow, HOLD)
        ys = plant.hold(65, flow, HOLD)
        assert ys.max() < 66 and abs(ys[40:] - 65).max() < 0.3
        assert plant.mpc.trusted


def test_the_noise_in_two_terms_is_that_of_their_filters():
    edges = [np.array([0, 1, 2, 4, 8]), np.array([0, 3, 4, 6, 13])]
    on_increments = np.vstack(
        [np.pad(taps(x, np.eye(3)), ((0, 0), (1, 13 - x[-1]))) for x in edges]
    )
    on_levels = np.diff(on_increments, axis=1)
    np.testing.assert_allclose(white_noise_gram(edges), on_levels @ on_levels.T, atol=1e-12)


@pytest.mark.parametrize("excess", [-5, -0.5, 0.1, 3])
def test_slopes_cannot_make_the_recurrence_unstable(excess):
    """With one tap, that is its pole."""
    own, slopes = -0.7, variation._empty_slopes(1)
    slopes[0] = 0, 1, 1, 0, 0, 1 - excess  # the output alone, whose slope is 1 everywhere
    varying = variation.no_variation()._replace(
        slopes=slopes,
        region=Region(np.zeros(2), np.ones(2)),
        shares=variation._shares_of_recurrence(np.ones(1), np.array([own]), 50)[None],
    )
    share = variation.restraint(np.zeros(CHECKS), varying, 0, 1, np.zeros(2))
    nearest = -1 + WEAKEST * (1 + own), 1 - WEAKEST * (1 - own)
    assert own + share * excess == pytest.approx(np.clip(own + excess, *nearest), abs=1e-3)


def test_a_quiet_plant_with_two_loops_does_not_rattle_its_valves():
    case = nonlinear.experiment(nonlinear_plants.mixing, 5)
    y, u, _ = nonlinear.control(case, 5)
    travel = np.convolve(abs(np.diff(u, axis=0)).max(axis=1), np.ones(20))
    assert travel.max() < 8 and not nonlinear.has_hunted(case, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_disturbance_that_first_moves_late_is_soon_fed_forward(seed):
    plant = Exchanger(seed)
    for k in range(6):
        plant.hold(55 + 5 * (k % 2), 1.0, HOLD)
    first = abs(plant.hold(60, 1.3, HOLD) - 60).max()
    plant.hold(60, 1.0, HOLD)
    assert abs(plant.hold(60, 1.3, HOLD) - 60).max() < 0.7 * first


@pytest.mark.parametrize(("disturbance", "weight"), [(0.0, 0), (0.5, 0), (0.8, 1)])
def test_a_fault_is_set_aside_unless_a_disturbance_broke_new_ground(disturbance, weight):
    rows = np.zeros((100, 3))
    rows[20:30, 1], rows[70:, 1] = 0.5, disturbance
    _, weights = history_of(rows, np.ones((100, 1)), 1).with_fault(60).recorded(0)
    assert weights[:, 0].tolist() == [1] * 60 + [weight] * 40


@pytest.mark.parametrize("seed", range(3))
def test_a_load_that_opposes_a_measured_disturbance_does_not_turn_the_plan_round(seed):
    mpc, random = SvmMpc((-1, 1), (-1, 1), d_range=(-1, 1), seed=seed), np.random.default_rng(seed)
    schedule = [(0.2 * (-1) ** k, 0.5 * (k // 2 % 2), 0.0) for k in range(8)]
    schedule += [(0.55, 0.5, 0.0)] * 2 + [(0.55, 0.2, 0.45)]  # out of reach, until that load
    y, pipe = 0.0, [0.0] * DELAY
    for ref, d, load in np.repeat(schedule, 60, axis=0)[:-25]:
        (u,) = mpc.step(y + 0.003 * random.normal(), ref, d)
        pipe.append(0.35 * u + 0.3 * d + load)
        y += (pipe.pop(0) - y) / 5
    assert y == pytest.approx(0.55, abs=0.05)


@pytest.mark.parametrize(("end", "alike"), [(0.2, True), (0.01, False), (-0.1, False)])
def test_a_place_gets_no_law_if_its_response_ends_the_wrong_way(end, alike):
    usual = no_design(1, 1)._replace(horizon=20, steps=np.linspace(0.1, 1, 20)[None, None])
    usual.inputs["seen"], usual.inputs["time"] = True, 4
    steps = np.interp(range(20), [0, 4, 19], [0.1, 0.3, end])
    assert pushes_alike(usual._replace(steps=steps[None, None]), usual) == alike


def test_a_place_with_a_longer_dead_time_keeps_its_law():
    usual, late = no_design(1, 1), no_design(1, 1)
    usual.inputs["seen"], usual.inputs["time"], late.inputs["time"] = True, 4, 12
    rise = np.linspace(0.1, 1, 20)[None, None]
    late = late._replace(horizon=20, steps=(rise - 0.3).clip(0))
    assert pushes_alike(late, usual._replace(steps=rise))


def test_a_gain_that_falls_towards_an_end_of_the_range_is_no_change_of_plant():
    case = nonlinear.experiment(nonlinear_plants.ph, 3001)
    mpc = nonlinear.controller(case, 3001)
    y, _ = nonlinear.simulate(case, lambda k, _, y: mpc.step(y, case.ref[k]))
    assert mpc.policy.steward.history().start == 0 and not nonlinear.has_hunted(case, y)


def test_a_linear_plant_gets_no_features():
    for seed in range(3):
        plant = Exchanger(seed)
        for k in range(10):
            plant.hold(45 + 30 * (k % 2), 1.0)
        assert plant.mpc.model.varies_with == []


def test_the_window_and_the_tube_bound_the_support_vectors():
    small, wide = (Exchanger(window=30).tour().mpc, Exchanger(epsilon=0.01).tour().mpc)
    assert 0 < small.model_size <= 30 and small.model.varies_with
    assert wide.model_size < small.model_size


def test_its_steady_states_are_the_plants_from_either_side(stored):
    model = Model.load(stored)
    for flow, outlet in product((0.4, 0.7, 1.0, 1.3), (55, 60, 65)):
        steam = flow * (outlet - 20) / 0.8
        assert model.point(u=[steam], d=[flow]).y == pytest.approx(outlet, abs=0.7)
        assert model.point(d=[flow], y=[outlet]).u == pytest.approx(steam, rel=0.02)


@pytest.fixture(scope="module")
def cone():
    """Its level answers several times as quickly near the bottom."""
    case = nonlinear.experiment(nonlinear_plants.conical_tank, 0)
    mpc = nonlinear.controller(case, 0)
    nonlinear.simulate(case, lambda k, _, y: mpc.step(y, case.ref[k]))
    return case, mpc.model


def test_the_suggested_pid_holds_the_plant_at_both_ends_of_its_data(cone):
    case, model = cone
    kp, ki, kd, _ = model.suggest_pid()
    for point in model.across("output 1"):
        pid = Pid((-1, 1), kp=kp, ki=ki, kd=kd, period=1)
        y, _ = nonlinear.simulate(case, lambda k, _, y, pid=pid, ref=point.y: pid.step(y, ref))
        assert np.ptp(y[case.learned // 2 : case.learned]) < 0.01


def test_the_margins_are_those_of_the_operating_point(cone):
    _, model = cone
    low, _, high = (model.margins(point) for point in model.across("output 1"))
    assert low != high and max(low.peak, high.peak) < 1.1 * DEFAULT.peak


def test_it_opens_under_other_ranges(stored):
    mpc = SvmMpc((-50, 150), (0, 200), d_range=(0, 2), learn=False)
    mpc.load(stored)
    ours, theirs = (
        x.traits(x.point(d=[0.5], y=[60]))[0][0] for x in (mpc.model, Model.load(stored))
    )
    assert ours.gain == pytest.approx(theirs.gain, rel=0.02)


@pytest.mark.parametrize(("place", "value"), [(0, 3), (0, -1), (1, 0), (1, 9), (2, 7), (3, -1)])
def test_a_damaged_feature_is_refused(stored, tmp_path, place, value):
    arrays = dict(np.load(stored))
    arrays["model_features"][place] = value
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match="damaged: its model's features"):
        Model.load(tmp_path / "bad.npz")


def test_inspect_shows_the_variation_and_a_schedule(stored, tmp_path, capsys):
    from svmpc.tools.commands.inspect import command

    command(stored, out=tmp_path)
    assert "The responses vary with" in capsys.readouterr().out
    found = json.loads((tmp_path / "inspection.json").read_text())["variation"]
    assert found["signal"] == "flow"
    for point in found["points"]:
        assert point["gain"]["outlet"]["steam"] == pytest.approx(0.8 / point["at"]["flow"], rel=0.2)
