import numpy as np
import pytest
from svmpc.mpc import Handover, Pid, SvmMpc
from svmpc.plants import Change

STEPS = [0.5, 0.8, 0.3, 0.6, 0.2, 0.7]


@pytest.fixture
def pilot(told):
    def pilot(gains=(2, 0.15, 0), **options):
        pid = Pid((0, 1), *gains, period=1) if gains else None
        return Handover(SvmMpc(**told("two-lags")), pid, **options)

    return pilot


def test_in_shadow_the_pid_drives_and_the_model_learns(drive, pilot):
    alone = drive("two-lags", STEPS, Pid((0, 1), 2, 0.15, 0, period=1), noise=0.002)
    run = drive("two-lags", STEPS, pilot(mode="shadow"), noise=0.002)
    assert (run.u == alone.u).all()
    assert run.controller.controller.trusted


def test_it_takes_over_once_proved_and_does_better(drive, pilot):
    alone = drive("two-lags", STEPS, Pid((0, 1), 2, 0.15, 0, period=1), noise=0.002)
    run = drive("two-lags", STEPS, pilot(mode="shadow", take_over=True), noise=0.002)
    assert list(dict.fromkeys(run.status)) == ["shadow", "control"]
    assert run.error[-2:].sum() < 0.9 * alone.error[-2:].sum()


def test_a_steady_plant_proves_nothing(drive, pilot):
    run = drive("two-lags", [0.0], pilot(mode="shadow", take_over=True), hold=1000, noise=0.002)
    assert set(run.status) == {"shadow"}


def test_every_change_of_mode_is_bumpless(drive, pilot):
    run = drive("two-lags", STEPS, handover := pilot(mode="shadow"))
    for handover.mode in ("automatic", "shadow", "manual", "automatic", "manual", "shadow"):
        last, run = run.u[-1], drive(run.simulation, STEPS[-1:], handover, hold=40)
        assert abs(run.u - last).max() < 0.01


def test_it_learns_while_a_person_drives(drive, pilot):
    run = drive("two-lags", [0], handover := pilot(None, mode="manual"), hold=10, noise=0.002)
    for handover.manual in STEPS:
        assert (drive(run.simulation, [0], handover, hold=50).u == handover.manual).all()
    handover.mode = "automatic"
    run = drive(run.simulation, [0.4], handover)
    assert set(run.status) == {"control"}
    assert run.settled < 0.003


def test_an_unstable_plant_is_learned_behind_a_pid(drive, told):
    pid = Pid((-1, 1), 2.5, 2, 0.4, period=0.03)
    handover = Handover(SvmMpc(**told("pendulum")), pid, "shadow", take_over=True)
    run = drive("pendulum", np.tile([0.1, -0.15, 0.2, -0.05], 3), handover, noise=0.001)
    assert set(run.status[-400:]) == {"control"}
    assert run.settled[-4:].max() < 0.003
    assert abs(run.y[-800:]).max() < 0.3


def test_a_model_that_stops_predicting_gives_way_to_the_pid(drive, pilot):
    run = drive("two-lags", STEPS, pilot(), noise=0.002, events=[Change(450, "gain", 30.0)])
    assert "pid" not in run.status[:450]
    assert "pid" in run.status[450:]


@pytest.mark.parametrize("gains", [(2, 0.15, 0), None])
def test_failed_solves_follow_the_plan_and_then_the_pid(gains, drive, pilot):
    run = drive("two-lags", STEPS, handover := pilot(gains))
    handover.controller.policy.limits.outputs["floor"] = np.inf  # every cost is now NaN
    statuses = [(handover.step(run.simulation.read(), 0.7), handover.status) for _ in range(15)]
    assert list(dict.fromkeys(s for _, s in statuses)) == ["plan", "pid" if gains else "failed"]
    assert statuses[0][0] == pytest.approx(run.u[-1], abs=0.01)
    assert statuses[-1][0] == pytest.approx(run.u[-1] if gains else np.nan, abs=0.01, nan_ok=True)


def test_pid_follows_the_textbook_formula():
    pid = Pid((-100, 100), kp=2, ki=3, kd=0.5, period=0.1, u0=1)
    assert pid.step(0.0, 1.0) == pytest.approx(1 + 2 + 0.3)
    assert pid.step(np.nan, 1.0) == pytest.approx(3.3)
    assert pid.step(0.4, 1.0) == pytest.approx(1 + 2 * 0.6 + 0.3 + 3 * 0.6 * 0.2 - 0.5 * 0.4 / 0.2)


def test_pid_does_not_wind_up():
    pid = Pid((0, 1), kp=1, ki=1, kd=0, period=0.1)
    for _ in range(1000):
        pid.step(0.0, 0.5)
    assert pid.step(0.6, 0.5) < 0.5
