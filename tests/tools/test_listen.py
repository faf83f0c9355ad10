import json

import numpy as np
import pytest
from svmpc import tools
from svmpc.mpc import Handover, SvmMpc
from svmpc.tools.live.client import Client, LiveError
from svmpc.tools.recording import display

STEPS = [[i, level] for i, level in enumerate([0.3, 0.7, 0.4, 0.8, 0.2, 0.6])]
LISTEN = {"kind": "svm-mpc", "mode": "listen"}


def test_listening_to_a_pid_gives_a_model_that_drives(lab):
    keys = {"duration": 6, "outputs": {"setpoint": STEPS}, "device": {"noise": 0.002}}
    alone = tools.run(lab.scenario(**keys), fast=True).samples
    scenario = lab.scenario(controller=LISTEN, **keys)
    status, out, _ = lab.svmpc("run", scenario, "--fast", "--out", "heard")
    assert status == 0 and "the model is ready" in out and "nothing was written" in out
    summary = json.loads((lab.folder / "heard/summary.json").read_text())
    assert summary["ready"] and summary["confidence"] > 0.8 and summary["diagnosis"]
    samples = np.genfromtxt("heard/samples.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(samples["pump_applied"], alone["pump"])
    np.testing.assert_array_equal(samples["level"], alone["level"])
    assert abs(samples["pump"] - samples["pump_applied"]).max() > 0.1
    assert tools.replay("heard").identical
    warm = {"kind": "svm-mpc", "model": "heard/model.npz"}
    assert "probing" not in tools.run(lab.scenario(controller=warm), fast=True).summary["statuses"]


def test_a_still_plant_gives_a_model_that_is_not_ready(lab):
    still = LISTEN | {"kp": None, "ki": None}
    summary = tools.run(lab.scenario(controller=still, duration=12), fast=True).summary
    assert (summary["stop_reason"], summary["ready"]) == ("done", False)
    assert "pump" in summary["diagnosis"]


def test_a_log_gets_a_line_when_the_diagnosis_changes(capsys, monkeypatch):
    monkeypatch.setattr(display, "_QUIET", 0)
    layout = tools.load("flexible-joint").layout
    log_diagnosis, row = display.DiagnosisLog(layout), np.zeros(1, layout.dtype)
    for time, said in enumerate(["Move it.", "Move it.", "Fine."]):
        row["time"], row["confidence"], row["diagnosis"] = time, time / 4, said
        log_diagnosis.show(row.tobytes())
    lines = ["0 s: confidence 0.00. Move it.", "2 s: confidence 0.50. Fine."]
    assert capsys.readouterr().err.splitlines() == lines


def test_no_change_of_mode_leads_into_listen_or_out_of_it():
    for mode, other in (("listen", "automatic"), ("listen", "manual"), ("shadow", "listen")):
        handover = Handover(SvmMpc((0, 1), (0, 1)), mode=mode)
        with pytest.raises(ValueError, match="mode must be"):
            handover.mode = other


def test_an_unknown_input_is_not_taken_to_be_the_listeners_wish():
    handover = Handover(SvmMpc.classic((0, 1), (0, 1)), mode="listen")
    for applied in (0.4, np.nan, np.nan):
        handover.decide([0.1], [0.9])
        handover.observe([applied])
    assert handover.controller.inputs == [0.4]


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"controller": LISTEN}, ["--controller", "pid"], "listen is for svm-mpc"),
        ({"controller": LISTEN}, ["--link", "zmq"], "nothing would drive"),
        ({"controller": LISTEN | {"take_over": True}}, [], "take_over"),
        ({"inputs": {"safe": "stay"}}, [], 'safe: must be a number, or "hold"'),
    ],
)
def test_refusals(lab, keys, options, words):
    status, _, errors = lab.svmpc("run", lab.scenario(**keys), "--fast", *options)
    assert status == 2 and words in errors


def test_the_page_cannot_make_a_listener_write(lab):
    scenario = lab.scenario(controller=LISTEN, duration=600, timing={"priority": 0})
    lab.spawn("run", scenario, "--live", "--out", "heard")
    page = Client("heard", patience=120)
    for mode in ("automatic", "manual"):
        with pytest.raises(LiveError, match="only listens"):
            page.set_mode(mode)
    assert page.stop()["reason"] == "operator"
