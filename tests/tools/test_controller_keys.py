"""A scenario's settings reach the controller, and its faults the simulation."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from svmpc import tools
from svmpc.mpc import Tuning
from svmpc.tools.parts import build

HEATER = Path(__file__).parents[2] / "examples" / "heater.toml"
LEARNS = {"kind": "svm-mpc", "kp": None, "ki": None}


def test_every_field_of_tuning_has_a_key(lab):
    keys = {"smoothness": 2, "window": 50, "horizon": 9, "stride": 2, "noise": [0.01]}
    keys |= {"epsilon": 0.02, "optimiser": "box", "line_search": "golden-section", "direction": 1}
    path = lab.scenario(controller=LEARNS | keys | {"dead_time": 0.06}, outputs={"weight": 3})
    stated = build.tuning(tools.load(path))
    assert stated == keys | {"dead_time": 3, "weights": [3]}
    by_preview = {"hold_set_points"}
    assert set(stated) | by_preview == {each.name for each in dataclasses.fields(Tuning)}
    assert lab.svmpc("run", path, "--fast")[0] == 0


@pytest.mark.parametrize(("preview", "leaves_early"), [(None, False), (False, False), (True, True)])
def test_a_set_point_is_held_until_its_time_unless_preview_is_asked_for(lab, preview, leaves_early):
    outputs = {"setpoint": [[0, 0.5], [4, 0.3], [8, 0.5], [12, 0.2]]}
    path = lab.scenario(controller=LEARNS | {"preview": preview}, outputs=outputs, duration=13)
    samples = tools.run(path, fast=True).samples
    soak = samples["level"][(samples["time"] > 11) & (samples["time"] < 12)]
    assert (abs(soak - 0.5).max() > 0.01) == leaves_early


def test_the_summary_and_inspect_show_the_same_margins(lab):
    status, printed, _ = lab.svmpc("run", lab.scenario(controller=LEARNS, duration=8), "--fast")
    (folder,) = Path("runs").iterdir()
    margins = json.loads((folder / "summary.json").read_text())["margins"]
    assert status == 0 and f"phase {margins['phase']:.3g} degrees" in printed
    inspected = json.loads(lab.svmpc("inspect", folder, "--json")[1])["margins"]
    assert inspected == pytest.approx(margins, rel=0.1) and margins["gain"] > 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"controller": LEARNS | {"window": 3}}, "controller: window must be"),
        ({"controller": LEARNS | {"optimiser": "best"}}, "controller: optimiser must be one of"),
        ({"controller": LEARNS | {"direction": [[1, 1]]}}, "controller: direction must hold"),
        ({"controller": LEARNS | {"noise": [1, 2]}}, "controller.noise: needs 1"),
        ({"controller": LEARNS | {"mode": "auto"}}, "must be automatic, shadow, manual or listen"),
        ({"controller": LEARNS | {"take_over": True}}, 'needs mode = "shadow"'),
        ({"controller": LEARNS | {"model": "gone.npz"}}, "controller.model: no file"),
        ({"controller": LEARNS | {"model": "rig.toml"}}, "controller.model: "),
        ({"controller": {"kind": "python"}}, "controller.class: must be stated"),
        ({"controller": {"kind": "python", "class": "queue:Queue"}}, "has no method decide"),
        ({"controller": {"mode": "manual"}}, "manual is for svm-mpc and classic"),
        ({"outputs": {"weight": 0}}, "every weight is 0"),
        ({"disturbances": [{"name": "d", "range": [0, 1]}]}, "has 2, but tank has 1"),
        ({"device": {"faults": {"fire": 1}}}, "device.faults: no fault 'fire'"),
        ({"device": {"faults": {"nan": 2}}}, "device.faults: nan must be a share"),
    ],
)
def test_a_wrong_setting_exits_2(lab, changes, message):
    status, _, errors = lab.svmpc("run", lab.scenario(**changes), "--fast")
    assert status == 2 and message in errors
    assert not Path("runs").exists()


def test_a_stored_model_skips_probing_unless_it_is_another_plants(lab, monkeypatch):
    first = tools.run(lab.scenario(controller=LEARNS, duration=6), fast=True)
    first.controller.controller.save("model.npz")
    path = lab.scenario(controller=LEARNS | {"model": "model.npz"})
    monkeypatch.chdir(lab.folder.parent)
    assert first.summary["statuses"]["probing"] > 10
    assert tools.run(path, fast=True).summary["statuses"].get("probing", 0) < 5
    other = tools.load(HEATER, controller={"model": str(lab.folder / "model.npz")})
    with pytest.raises(tools.ScenarioError, match=r"controller\.model"):
        tools.run(other, fast=True)


def test_a_sensor_that_freezes_is_named_and_then_trips_with_the_input_at_rest(lab):
    device = {"noise": 0.003, "faults": {"stuck_at": 12}}
    path = lab.scenario(controller=LEARNS, device=device, duration=20, safety={"no_response": 2})
    result = tools.run(path, fast=True)
    assert result.summary["stop_reason"] == "no-response"
    assert "level was frozen" in result.summary["message"]
    assert "level is frozen" in result.summary["diagnosis"]
    time, pump = result.samples["time"], result.samples["pump"]
    assert time[-1] == pytest.approx(14, abs=0.1)
    assert np.ptp(pump[time > 12.1][:-1]) < 0.05  # the last row has the safe value


def test_manual_mode_holds_its_value_even_at_a_bound_that_does_nothing(lab):
    controller = LEARNS | {"mode": "Manual", "value": 1}
    path = lab.scenario(
        controller=controller, device={"faults": {"stuck_at": 0}}, safety={"no_response": 0.2}
    )
    result = tools.run(path, fast=True)
    assert result.summary["statuses"] == {"manual": 40}
    assert set(result.samples["pump"]) == {1}


def test_a_measured_disturbance_is_recorded_fed_forward_and_guarded():
    def late_error(scenario):
        samples = tools.run(scenario, fast=True).samples
        assert 0.3 < np.ptp(samples["draught"]) < 1.1
        return abs(samples["temperature"] - 50)[650:].mean()

    scenario, blind = tools.load(HEATER), tools.load(HEATER)
    blind.disturbances[0].range = (-1e9, 1e9)  # so it cannot be told from a constant
    assert late_error(scenario) < 0.8 * late_error(blind)
    scenario.disturbances[0].trip = (0, 0.8)
    result = tools.run(scenario, fast=True)
    assert result.summary["message"].startswith("draught read")
    assert result.samples["draught"][-1] > 0.8


def test_a_pid_ignores_a_measured_disturbance():
    scenario = tools.load(HEATER, controller={"kind": "pid", "kp": 2, "ki": 0.2})
    assert tools.run(scenario, fast=True).summary["stop_reason"] == "done"


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        ({"loss": 0.02, "corruption": 0.02, "jitter": 0.01, "nan": 0.05}, "done"),
        ({"disconnect_at": 0.2, "disconnect_for": 0.04}, "done"),
        ({"disconnect_at": 0.2}, "link"),
        ({"reset_at": 0.2}, "reset"),
        ({"nan_at": 0.2}, "readings"),
    ],
)
def test_faults_in_process_repeat_exactly(lab, faults, reason):
    path = lab.scenario(device={"faults": faults})
    first, second = (tools.run(path, fast=True) for _ in range(2))
    assert first.summary["stop_reason"] == reason
    assert reason != "done" or first.summary["troubles"]["unconfirmed_write"]
    np.testing.assert_array_equal(first.samples["level"], second.samples["level"])


def test_a_delay_holds_the_command_back(lab):
    path = lab.scenario(
        device={"faults": {"delay": 0.03}}, controller={"kind": "manual", "value": 1}
    )
    samples = tools.run(path, fast=True).samples
    exact = 1 - np.exp(-np.maximum(samples["time"] - 0.03, 0) / 0.1)
    np.testing.assert_allclose(samples["level"], exact, atol=1e-4)


def test_trip_limits_act_as_soft_limits_and_the_diagnosis_is_recorded(lab):
    output = {"trip": [-2, 0.5], "setpoint": 0.499}
    result = tools.run(
        lab.scenario(controller=LEARNS, duration=12, outputs=output), fast=True, out="run"
    )
    assert result.summary["stop_reason"] == "done"
    assert result.samples["level"][-1] == pytest.approx(0.49, abs=0.005)
    assert result.samples["confidence"][0] == 0 and result.samples["confidence"][-1] > 0.8
    assert result.samples["diagnosis"][0].startswith("No effect of pump")
    assert result.samples["diagnosis"][-1] == result.summary["diagnosis"]


def test_a_channel_may_be_called_confidence(lab):
    result = tools.run(lab.scenario(outputs={"name": "confidence"}), fast=True, out="run")
    assert result.samples["confidence"][-1] > 0.3
    assert np.isnan(result.samples["controller_confidence"]).all()


def test_the_demo_keeps_its_trust_through_every_step():
    samples = tools.run("flexible-joint", fast=True).samples
    assert samples["confidence"][samples["time"] > 3].min() > 0.5
