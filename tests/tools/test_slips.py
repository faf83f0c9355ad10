"""A newcomer's slips, and what svmpc says of them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from svmpc import tools
from svmpc.mpc import SvmMpc
from svmpc.tools.printing import print_run
from svmpc.tools.sweep.workers import measure

FUNCTION = """from svmpc.plants import Signal, plant
@plant(state=[1], inputs=[Signal("pump", 0, 1)], outputs=[Signal("level", 0, 1)], period=0.02)
def own(x, u):
    return {}
"""
CLASS = """from svmpc.plants import Signal
class own:
    inputs, outputs = [Signal("pump", 0, 1)], [Signal("level", 0, 1)]
    def step(self, u, seconds): pass
    def read(self): {}
"""


def run_own(lab, source):
    Path("own.py").write_text(source)
    path = lab.scenario(device={"plant": "own.py:own"}, outputs={"trip": "none"})
    return lab.svmpc("run", path, "--fast")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FUNCTION.format("[-x[0]]"), "own.py:2: own must return two lists"),
        (FUNCTION.format("[-z], x"), "own.py:4: NameError"),
        (CLASS.format("pass"), "own.py:5: read must return 1 reading"),
        ("\n1 / 0", "own.py:2: ZeroDivisionError"),
    ],
    ids=["no readings", "typo", "no return", "on import"],
)
def test_an_error_in_a_plant_has_its_file_and_line(lab, source, message):
    status, _, errors = run_own(lab, source)
    assert status == 2 and message in errors


@pytest.mark.filterwarnings("error")
def test_a_diverging_simulation_suggests_a_smaller_step(lab):
    status, out, errors = run_own(lab, FUNCTION.format("[-1e9 * x[0]], x"))
    assert status == 1 and "(diverged)" in errors and "`step` smaller than 0.002" in errors
    assert "confirmed" in out


def test_a_plants_channels_may_be_renamed_but_not_swapped(lab):
    Path("own.py").write_text(
        CLASS.format("return [0]").replace("1)], [", '1), Signal("fan", 0, 1)], [')
    )
    path = lab.scenario(
        device={"plant": "own.py:own"}, controller={"kind": "manual", "kp": None, "ki": None}
    )

    def run(*names):
        inputs = [{"name": name, "min": 0, "max": 1} for name in names]
        return tools.run(tools.load(path, inputs=inputs), fast=True)

    assert run("a", "b").summary["stop_reason"] == "done"
    with pytest.raises(tools.ScenarioError, match="its order is pump, fan"):
        run("fan", "pump")


def test_only_svmpcs_own_model_is_saved_with_names(lab):
    class Own(SvmMpc):
        def save(self, path):
            path.write_text("mine")

    tools.run(lab.scenario(), fast=True, controller="svm-mpc", out="a")
    tools.run(lab.scenario(), fast=True, controller=Own((0, 1), (0, 1)), out="b")
    with np.load("a/model.npz") as stored:
        assert stored["names"].tolist() == ["pump", "level"]
    assert Path("b/model.npz").read_text() == "mine"


def test_run_report_and_sweep_agree_on_a_tripped_run(lab):
    outputs = {"trip": [-1, 0.61]}
    result = tools.run(lab.scenario(outputs=outputs, controller={"ki": 30}), fast=True, out="r")
    assert result.samples["status"][-1] == "trip"
    (report,), row = json.loads(lab.svmpc("report", "r", "--json")[1])["runs"], measure(result)
    error = pytest.approx(result.summary["mean_abs_error"]["level"])
    assert report["outputs"]["level"]["mean_abs_error"] == error == row["level_error"]
    assert report["travel"]["pump"] == pytest.approx(row["pump_travel"])

    print_run(result.summary | {"mean_abs_error": {"a": 999.7, "b": None}}, {"a": "V", "b": "V"})
    assert "a 1,000 V, b unknown" in (out := lab.capsys.readouterr().out) and "unknown V" not in out


def test_a_refused_safe_value_is_named(lab):
    path = lab.scenario(device=lab.serve("serial", lockstep=True), inputs={"max": 48, "safe": 30})
    status, out, errors = lab.svmpc("run", path, "--fast")
    assert status == 1 and "safe = 30" in errors
    assert "()" not in out and "unknown" not in out


def test_a_missing_port_is_named_once(lab):
    port = str(lab.folder / "no-port")
    errors = lab.svmpc("run", lab.scenario(device={"kind": "serial", "plant": None, "port": port}))[
        2
    ]
    assert errors.count(port) == 1


def test_an_unwritable_runs_folder_hints_at_out(lab):
    Path("runs").touch()
    status, _, errors = lab.svmpc("run", lab.scenario(), "--fast")
    assert status == 2 and "--out" in errors


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_is_no_news(lab, unbuffered):
    tools.run(lab.scenario(), fast=True, out="r")
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    process = lab.spawn("report", "r", "--json", stderr=subprocess.PIPE, env=environment)
    process.stdout.close()
    assert "pipe" not in process.stderr.read().lower()
