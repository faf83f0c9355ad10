"""The nonlinear plants of the benchmarks."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks import nonlinear
from benchmarks.awkward_plants import Draw
from benchmarks.nonlinear_plants import TUNING, WITHHELD, conical_tank
from benchmarks.nonlinear_world import error, experiment, outputs, stepper


def solved(equations, parameters, x, u, d, duration):
    def rates(_, x):
        equations(x, u, d, parameters, out := np.empty(len(x)))
        return out

    return solve_ivp(rates, (0, duration), x, "LSODA", rtol=1e-7, atol=1e-9).y[:, -1]


@pytest.mark.parametrize("kind", TUNING + WITHHELD)
def test_each_kind_comes_to_rest_and_its_gain_keeps_its_sign(kind):
    plant = kind(Draw(0))
    (low, high), *others = plant.inputs
    ends, d = [], np.mean(plant.measured, axis=-1) if plant.measured else []
    for share in np.linspace(0.1, 0.9, 5):
        u = [low + share * (high - low), *map(np.mean, others)]
        x = solved(plant.equations, plant.parameters, plant.state, u, d, 60 * plant.time)
        later = solved(plant.equations, plant.parameters, x, u, d, plant.time)
        assert later == pytest.approx(x, abs=1e-3)
        ends.append(x[0])
    assert abs(np.sign(np.diff(ends)).sum()) == len(ends) - 1


@pytest.fixture(scope="module")
def tank():
    return experiment(conical_tank, 1)


def test_a_sample_agrees_with_an_independent_solver(tank):
    system, advance = tank.system.copy(), stepper(tank.equations)
    system.sent[:] = system.positions[:] = -0.8
    for _ in range(10):
        advance(system, np.array([-0.8]), np.zeros(0))
    u, duration = [np.dot([1, -0.8], system.scales[:, 0])], 10 * system.step * system.steps
    x = solved(tank.equations, system.parameters, tank.system.x, u, [], duration)
    assert system.x == pytest.approx(x, abs=1e-3) and outputs(system) < outputs(tank.system) - 0.2


def test_the_controller_follows_a_tank_across_its_range(tank):
    y, *_ = nonlinear.control(tank, 0)
    assert np.ptp(y) > 1.4 and error(tank, y) < 0.05 and not nonlinear.has_hunted(tank, y)
