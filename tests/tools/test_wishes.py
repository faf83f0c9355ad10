"""Targets, costs, zones, levels, frozen models and the test signal, from a scenario."""

import json
from itertools import groupby

import numpy as np
import pytest
from svmpc import tools

MPC = {"kind": "svm-mpc", "kp": None, "ki": None}
RELAY = {"levels": [0, 1], "min_dwell": 0.06, "safe": 0}
ZONE = {"setpoint": None, "zone": [0.4, 0.7]}


@pytest.mark.parametrize(
    "controller", [MPC, {"kp": 0.1, "ki": 2}, {"kind": "svm-mpc", "mode": "shadow"}]
)
def test_a_relay_keeps_to_its_levels_and_its_dwell(lab, controller):
    scenario = lab.scenario(duration=12, inputs=RELAY, controller=controller)
    samples = tools.run(scenario, fast=True).samples
    assert set(samples["pump"]) == {0, 1}
    assert min([len([*run]) for _, run in groupby(samples["pump"])][1:-1]) >= 3
    assert samples["level"][-240:].mean() == pytest.approx(0.6, abs=0.02)


def test_a_run_with_a_zone_and_a_cost_is_judged_by_the_zone_and_replays(lab):
    scenario = lab.scenario(duration=12, inputs={"cost": 1}, outputs=ZONE, controller=MPC)
    result = tools.run(scenario, fast=True, out="run")
    level = result.samples["level"]
    outside = abs(level - level.clip(0.4, 0.7)).mean()
    assert 0.4 < level[-1] < 0.47
    assert result.summary["mean_abs_error"]["level"] == pytest.approx(outside)
    measured = json.loads(lab.svmpc("report", "run", "--json")[1])["runs"][0]["outputs"]["level"]
    assert measured["mean_abs_error"] == pytest.approx(outside)
    assert lab.svmpc("replay", "run")[0] == 0


def test_a_test_signal_makes_a_model_that_then_runs_frozen(lab):
    shadow = {"kind": "svm-mpc", "mode": "shadow"}
    scenario = lab.scenario(duration=4, inputs={"test_signal": 0.05}, controller=shadow)
    assert tools.run(scenario, fast=True, out="taught").summary["ready"]
    assert lab.svmpc("replay", "taught")[0] == 0
    frozen = MPC | {"model": "taught/model.npz", "learn": False}
    result = tools.run(lab.scenario(duration=3, controller=frozen), fast=True, out="frozen")
    assert "probing" not in result.summary["statuses"]
    assert result.samples["level"][-1] == pytest.approx(0.6, abs=0.005)
    before, after = (np.load(f"{name}/model.npz")["rows"] for name in ("taught", "frozen"))
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"outputs": {"zone": [0.4, 0.7]}}, "outputs[0].zone: stands in place"),
        ({"outputs": {"setpoint": None}}, "outputs[0].setpoint: is missing"),
        ({"outputs": ZONE | {"zone": [0.7, 0.4]}}, "outputs[0].zone: 0.7 is not below"),
        ({"outputs": ZONE | {"zone": [0.4, 4]}}, "outputs[0].zone: 4 is outside the trip"),
        ({"outputs": ZONE | {"soft_limits": [0, 0.3]}}, "outputs[0].zone: lies outside"),
        ({"inputs": {"target": 2}}, "inputs[0].target"),
        ({"inputs": {"min_dwell": 1}}, "inputs[0].min_dwell: needs levels"),
        ({"inputs": RELAY | {"levels": [0, 2]}}, "inputs[0].levels"),
        ({"inputs": RELAY | {"max_rate": 1}}, "inputs[0].max_rate: contradicts levels"),
        ({"inputs": RELAY | {"start": 0.5}}, "inputs[0].start: 0.5 is none of"),
        ({"inputs": RELAY | {"safe": 0.5}}, "inputs[0].safe: 0.5 is none of"),
        ({"inputs": RELAY, "controller": {"kind": "classic"}}, "inputs[0].levels: classic"),
        ({"inputs": {"test_signal": 0.1}}, "inputs[0].test_signal: needs"),
        ({"controller": MPC | {"learn": False}}, "controller.learn: false needs a model"),
    ],
)
def test_contradictions_are_refused_by_name(lab, changes, words):
    status, _, errors = lab.svmpc("run", lab.scenario(**changes), "--fast")
    assert status == 2 and words in errors, errors
