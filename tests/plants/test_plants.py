import numpy as np
import pytest
from scipy.integrate import solve_ivp
from svmpc.plants import PLANTS, Change, Load, Signal, Simulation, noise_at_snr, plant


def lag(**options):
    @plant(
        state=[0], inputs=[Signal("u", 0, 1)], outputs=[Signal("y", 0, 1)], period=0.1, **options
    )
    def first_order(x, u, gain=1.0):
        return [gain * u[0] - x[0]], [x[0]]

    return first_order


@pytest.mark.parametrize(("name", "published"), [("top", 0.935419), ("bottom", 0.064583)])
def test_column_returns_to_the_published_steady_state(name, published):
    column = Simulation(PLANTS[f"distillation-{name}"])
    assert column.read() == pytest.approx(published, abs=1e-5)
    column.advance([1.0], 50)
    column.advance([3.0], 3000)
    assert column.read() == pytest.approx(published, abs=1e-5)


def test_joint_holds_the_angle_at_which_torque_balances_gravity():
    joint = Simulation(PLANTS["flexible-joint"])
    joint.advance([1.0], 30)
    assert joint.read() == pytest.approx(1.056, abs=1e-3)


@pytest.mark.parametrize("model", PLANTS.values(), ids=PLANTS)
def test_integration_agrees_with_scipy(model):
    u = np.array([0.3 * each.low + 0.7 * each.high for each in model.inputs])
    simulation = Simulation(model)
    simulation.advance(u, model.delay)
    start, span = simulation.state.copy(), (0, 10 * model.period)
    simulation.advance(u, span[1])
    exact = solve_ivp(lambda _, x: model.equations(x, u)[0], span, start, rtol=1e-10, atol=1e-12)
    assert simulation.state == pytest.approx(exact.y[:, -1], rel=1e-4, abs=1e-7)


def test_dead_time_loads_and_changes_act_between_samples():
    events = [Load(0.55, -0.25), Change(0.75, "gain", 2.0)]
    simulation = Simulation(lag(delay=0.25), events=events)
    for _ in range(10):
        simulation.advance([1.0])
    steps = [(0.25, 1.0), (0.55, -0.25), (0.75, 0.75)]
    assert simulation.output == pytest.approx(sum(a * (1 - np.exp(t - 1)) for t, a in steps))


def test_noise_is_seeded_and_has_the_asked_ratio():
    def readings(seed):
        simulation = Simulation(lag(), seed=seed, noise=noise_at_snr([-3, 3], 40))
        return [simulation.read()[0] for _ in range(5000)]

    assert np.std(readings(1)) == pytest.approx(0.03, rel=0.05)
    assert readings(1) == readings(1) != readings(2)


def test_sensor_is_quantised():
    simulation = Simulation(lag(), quantum=0.25)
    simulation.advance([1.0], 1.0)
    assert simulation.read() == 0.75


def test_unknown_parameter_is_named():
    with pytest.raises(ValueError, match=r"'gian' \(gain\)"):
        Simulation(lag(), parameters={"gian": 2})
