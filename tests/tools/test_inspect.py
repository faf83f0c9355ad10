import json
import tomllib

import numpy as np
import pytest
from scipy.signal import lfilter
from svmpc import tools
from svmpc.mpc.identify import identify

NAME = r"$\bad{$ [bold]level"


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """A level with a gain of 2 from its pump and −1 from a measured drain; 0.02 s a row."""
    draw, file = np.random.default_rng(0), tmp_path_factory.mktemp("twin") / "model.npz"
    pump, drain = (np.repeat(draw.uniform(0, 0.5, 800 // n), n) for n in (8, 10))
    level = lfilter([0, 0, 0, 0.2], [1, -0.9], pump) - lfilter([0, 0.1], [1, -0.9], drain)
    fit = identify(pump, level + draw.normal(0, 0.002, 800), drain, period=0.02, stride=1)
    fit.mpc.save(file, ["pump", "drain", NAME])
    return file


def scenario(lab, twin, setpoint=0.4, **changes):
    tables = {
        "duration": 4,
        "device": {"plant": str(twin), "parameters": {"drain": 0.2}},
        "outputs": {"name": NAME, "setpoint": setpoint},
        "disturbances": [{"name": "drain", "range": [0, 1]}],
    }
    return lab.scenario(**tables | changes)


def test_the_facts_come_by_output_and_then_by_input(lab, twin):
    status, text, _ = lab.svmpc("inspect", twin, "--at", "PUMP = 0.3,drain=0.1", "--json")
    found = json.loads(text)
    assert status == 0 and found["at"][NAME] == pytest.approx(0.5, abs=0.01)
    assert found["gain"] == {NAME: pytest.approx({"pump": 2, "drain": -1}, rel=0.02)}
    assert found["dead_time"][NAME]["pump"] == pytest.approx(0.04, abs=0.005)
    assert found["response_time"][NAME]["pump"] == pytest.approx(0.19, abs=0.01)


def test_the_printed_pid_can_be_pasted_and_holds_the_twin(lab, twin):
    status, text, _ = lab.svmpc("inspect", twin, "--out", "seen")
    assert status == 0 and NAME in text
    assert (lab.folder / "seen/inspection.png").read_bytes().startswith(b"\x89PNG")
    gains = tomllib.loads(text[text.index("[controller]") :])["controller"]
    samples = tools.run(scenario(lab, twin, controller=gains), fast=True).samples
    assert samples[NAME][0] == pytest.approx(2 * lab.safe - 0.2, abs=0.01)
    assert (samples[NAME][-1], samples["pump"][-1]) == pytest.approx((0.4, 0.3), abs=0.005)


@pytest.mark.parametrize("period", [0.005, 0.04])
def test_a_twin_keeps_its_pace_at_another_period(lab, twin, period):
    manual = {"kind": "manual", "value": lab.safe + 0.2}
    samples = tools.run(scenario(lab, twin, period=period, controller=manual), fast=True).samples
    risen = 0.4 * -np.expm1(np.log(0.9) * np.maximum(samples["time"] / 0.02 - 2, 0))
    np.testing.assert_allclose(samples[NAME] - samples[NAME][0], risen, atol=0.01)


def test_the_summary_says_how_much_lay_outside_the_data(lab, twin):
    gentle = {"kp": 0.1, "ki": 1}
    inside = tools.run(scenario(lab, twin, controller=gentle), fast=True).summary
    assert inside["outside_data"]["share"] == 0
    _, text, _ = lab.svmpc("run", scenario(lab, twin, 1.5), "--fast", "--out", "far")
    outside = json.loads((lab.folder / "far/summary.json").read_text())["outside_data"]
    assert outside["share"] > 0.9 and outside["by_signal"]["drain"] == 0
    assert "outside the data" in text


def test_a_frozen_run_leaves_the_very_model_that_it_was_given(lab, twin):
    frozen = {"kind": "svm-mpc", "model": str(twin), "learn": False}
    tools.run(scenario(lab, twin, controller=frozen, duration=1), fast=True, out="run")
    given, left = (lab.svmpc("inspect", each, "--json")[1] for each in (twin, "run"))
    assert json.loads(given) == json.loads(left)


def test_slips_are_named(lab, twin):
    (lab.folder / "junk.npz").write_text("junk")
    stored = dict(np.load(twin))
    np.savez(lab.folder / "cut.npz", **stored | {"twin_0_values": stored["twin_0_values"][:1]})
    for arguments, words in [
        (["inspect", "."], "holds no model.npz"),
        (["inspect", "junk.npz"], "is no svmpc model"),
        (["inspect", "cut.npz"], "cut.npz cannot be used"),
        (["inspect", twin, "--at", "fan=1"], "no signal 'fan'"),
        (["inspect", twin, "--at", "pump"], "NAME=NUMBER"),
        (["inspect", twin, "--at", f"pump=0.1,{NAME}=0.9"], "no steady state"),
        (["run", scenario(lab, twin, period=0.03), "--fast"], "must divide that"),
    ]:
        status, _, errors = lab.svmpc(*arguments)
        assert status == 2 and words in errors, errors
