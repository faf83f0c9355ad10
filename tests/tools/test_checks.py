"""Named devices, checks, JUnit files and the pytest plugin."""

import json
import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc import tools
from svmpc.tools import ScenarioError, junit
from svmpc.tools.recording.csv_file import unpack
from svmpc.tools.report.verdicts import judge
from svmpc.tools.scenario import from_tables

pytest_plugins = ["pytester"]

BENCH = Path(__file__).parents[2] / "examples/bench.toml"
SIM = {"kind": "sim", "plant": str(BENCH.with_name("motor.py"))}
RIG = {"kind": "zmq", "endpoint": "tcp://127.0.0.1:1"}
DONE = {"stop_reason": "done", "samples": 1000, "missed_deadlines": 0, "safe_confirmed": True}


def tables(*checks, **changes):
    return {
        "period": 0.01,
        "duration": 10,
        "inputs": [{"name": "u", "min": 0, "max": 100, "safe": 0}],
        "outputs": [{"name": "y", "range": [0, 100], "trip": "none", "setpoint": 10}],
        "controller": {"kind": "pid", "kp": 1, "ki": 4},
        "checks": list(checks),
        **({} if "devices" in changes else {"device": SIM}),
    } | changes


def verdict(check, summary=DONE, piece=1000):
    """On a step of 10 into a second-order system with damping 0.5, at 2 rad/s."""
    scenario = from_tables(tables({"at_most": 1e6} | check))
    columns = unpack(scenario.layout, bytes(1000 * scenario.layout.row.size))
    t = columns["time"] = np.arange(1000) / 100
    columns["y"] = 10 - 10 * np.exp(-t) * (np.cos(3**0.5 * t) + np.sin(3**0.5 * t) / 3**0.5)
    columns["y_setpoint"][:], columns["u"], columns["solve_us"] = 10, t // 1 % 2, 100 * t
    columns["late"][[100, 499, 500, 700]], columns["skipped"][501] = 1, 3
    chunks = [{k: v[i : i + piece] for k, v in columns.items()} for i in range(0, 1000, piece)]
    return judge(scenario, summary, chunks)[0]


PEAK, OVER = math.pi / 3**0.5, 10 * math.exp(-math.pi / 3**0.5)


@pytest.mark.parametrize("piece", [1000, 100])
@pytest.mark.parametrize(
    ("check", "value", "time"),
    [
        ({"measure": "overshoot", "signal": "y"}, OVER, PEAK),
        ({"measure": "max", "signal": "y"}, 10 + OVER, PEAK),
        ({"measure": "min", "signal": "y", "from": 2}, 10 - OVER**2 / 10, 2 * PEAK),
        ({"measure": "max_abs_error", "signal": "y", "from": 1.5}, OVER, PEAK),
        ({"measure": "settling_time", "signal": "y"}, 5.29 / 2, 5.29 / 2),
        ({"measure": "travel", "signal": "u", "from": 2.5, "to": 6}, 3, 3),
        ({"measure": "missed_deadlines"}, 7, 5.01),
        ({"measure": "missed_share", "to": 2, "at_most": 1}, 1 / 200, 1),
        ({"measure": "missed_streak"}, 5, 5.01),
        ({"measure": "delay", "percentile": 50}, 500e-6, 9.99),
    ],
)
def test_figures(check, value, time, piece):
    found = verdict(check, piece=piece)
    assert found["value"] == pytest.approx(value, 0.025 if "percentile" in check else 0.003)
    assert found["worst_at"] == pytest.approx(time, abs=0.011) and found["passed"]
    assert not verdict(check | {"at_most": 0.95 * value})["passed"]
    assert not verdict(check | {"at_least": 1.05 * value})["passed"]


@pytest.mark.parametrize(
    ("check", "summary"),
    [
        ({"from": 11}, DONE),
        ({"to": 11}, DONE),
        ({"mode": "manual"}, DONE),
        ({"measure": "overshoot", "from": 1}, DONE),
        ({}, DONE | {"stop_reason": "limit"}),
        ({}, DONE | {"stop_reason": "SIGINT"}),
        ({}, DONE | {"samples": 1001}),
        ({}, None),
        ({"measure": "delay", "signal": None}, DONE | {"missed_deadlines": None}),
    ],
)
def test_what_cannot_be_judged_has_not_passed(check, summary):
    found = verdict({"measure": "max", "signal": "y"} | check, summary)
    assert not found["passed"] and not found["judged"]


def test_ticks_skipped_after_the_last_sample_count():
    assert verdict({"measure": "missed_deadlines"}, DONE | {"missed_deadlines": 9})["value"] == 9


@pytest.mark.parametrize(
    ("change", "passed"),
    [({}, True), ({"at_most": 0.05}, False), ({"cause": "limit"}, False), ({"from": 3}, False)],
)
def test_an_expected_trip(change, passed):
    trip = {"measure": "trip", "cause": "readings", "from": 2, "at_most": 0.5} | change
    level = {"measure": "max", "signal": "y", "at_most": 20}
    scenario = from_tables(tables(trip, level, device=SIM | {"faults": {"nan_at": 2}}))
    result = tools.run(scenario, fast=True)
    assert [result.passed, *(each["passed"] for each in result.checks)] == [passed] * 3
    assert not passed or result.checks[0]["value"] == pytest.approx(0.09)  # the tenth reading


def test_a_trip_that_does_not_come_or_is_not_confirmed():
    trip = {"measure": "trip", "cause": "link"}
    assert verdict(trip, DONE | {"stop_reason": "link"})["passed"]
    assert not verdict(trip, DONE | {"stop_reason": "link", "safe_confirmed": False})["passed"]
    assert not verdict(trip)["passed"]


def test_hardware_is_never_picked_unasked():
    both = tables(devices={"Rig": RIG, "sim": SIM})
    assert from_tables(both).device.name == "sim"
    assert from_tables(both, device="Rig").device.endpoint == RIG["endpoint"]
    for devices in ({"a": RIG, "b": RIG}, {"a": SIM, "b": SIM, "c": RIG}):
        with pytest.raises(ScenarioError, match="choose one with --device"):
            from_tables(tables(devices=devices))
    for scenario in (both, tables()):
        with pytest.raises(ScenarioError, match="--device"):
            from_tables(scenario, device="other")


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (tables({"measure": "rise", "at_most": 1}), r"checks\[0\].measure: must be one of mean"),
        (tables({"measure": "max", "signal": "z", "at_most": 1}), "'z' has no max: give y or u"),
        (tables({"measure": "overshoot", "signal": "u", "at_most": 1}), "has no overshoot"),
        (tables({"measure": "max", "signal": "y"}), "needs at_most or at_least"),
        (tables({"measure": "trip"}), "cause: is missing"),
        (tables({"measure": "trip", "device": "x"}, devices={"s": SIM}), "must be one of s"),
        (tables(devices={"s": SIM, "r": {"kind": "usb"}}), "devices.r.kind: must be sim"),
        (tables(devices={"s": SIM, "r": {"kind": "zmq"}}), "devices.r.endpoint: is missing"),
    ],
)
def test_slips(scenario, message):
    with pytest.raises(ScenarioError, match=message):
        from_tables(scenario)


VALUES = st.sampled_from(["y", "max", "trip", "sim", "", 0, -1, 2.5, True, [], {}, SIM, [SIM]])
KEYS = st.sampled_from(["measure", "signal", "at_most", "from", "to", "device", "kind", "cause"])


@settings(max_examples=60)
@given(*[st.dictionaries(KEYS, VALUES) | VALUES] * 2)
def test_any_table_is_read_or_refused(check, devices):
    for scenario in (tables(check), tables(check, devices=devices)):
        try:
            from_tables(scenario)
        except ScenarioError as error:
            assert ": " in str(error)


def test_any_name_stays_text_in_junit(tmp_path):
    name = '<a b="c">&amp;]]>é'
    junit.write(tmp_path / "j.xml", name, [junit.Case(name, False, f"{name}\0\ud800")])
    (case,) = ElementTree.parse(tmp_path / "j.xml").iter("testcase")
    assert (case.get("name"), case[0].get("message")) == (name, f"{name}\ufffd\ufffd")


def outcomes(file):
    return {x.get("name"): x[0].tag for x in ElementTree.parse(file).iter("testcase")}


def test_a_run_and_then_new_checks(lab):
    status, out, _ = lab.svmpc("run", BENCH, "--fast", "--out", "a", "--junit", "ci/j.xml")
    assert status == 0 and "never too fast" in out
    assert list(outcomes("ci/j.xml").values()) == ["system-out"] * 4
    Path("new.toml").write_text('[[checks]]\nsignal="speed"\nmeasure="max"\nat_most=50\n')
    status, out, _ = lab.svmpc("report", "a", "--checks=new.toml", "--json", "--junit=ci/j.xml")
    highest = np.genfromtxt("a/samples.csv", delimiter=",", names=True)["speed"].max()
    assert (status, json.loads(out)["runs"][0]["checks"][0]["value"]) == (1, highest)
    assert outcomes("ci/j.xml") == {"max of speed": "failure"}
    assert lab.svmpc("run", BENCH, "--fast", "--junit", "new.toml")[0] == 2


def test_each_case_has_a_name_of_its_own_a_time_and_a_body(lab):
    checks = [{"signal": "level", "measure": "max", "at_most": x} for x in (2, 0.1, 0.1)]
    assert lab.svmpc("run", lab.scenario(checks=checks), "--fast", "--junit=j.xml")[0] == 1
    cases = list(ElementTree.parse("j.xml").iter("testcase"))
    endings = "at_most 2", "at_most 0.1", "at_most 0.1 (2)"
    assert [x.get("name") for x in cases] == ["run", *(f"max of level {x}" for x in endings)]
    assert [float(x.get("time")) for x in cases] == [0.8, 0, 0, 0]
    assert "the limit is 0.1" in cases[-1].find("failure").text


def test_a_rig_that_cannot_be_opened_leaves_a_failed_case(lab):
    device = {"kind": "serial", "port": str(lab.folder / "none"), "plant": None}
    assert lab.svmpc("run", lab.scenario(device=device), "--junit=j.xml")[0] == 1
    assert outcomes("j.xml") == {"run": "failure"}


LOW = '[[checks]]\nsignal="level"\nmeasure="max"\nat_most=2\nto=0.6\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOW + LOW.replace("checks", "check"), "check: unknown key; did you mean checks?"),
        ("[require]\nmissed_deadlines=0", "no check to judge"),
    ],
)
def test_report_does_not_pass_on_checks_that_it_has_not_judged(lab, text, words):
    lab.svmpc("run", lab.scenario(), "--fast", "--out=a")
    Path("new.toml").write_text(text)
    status, _, errors = lab.svmpc("report", "a", "--checks=new.toml")
    assert status == 2 and words in errors


def test_report_refuses_checks_that_are_all_for_another_device(lab):
    lab.svmpc("run", BENCH, "--fast", "--out=a")
    Path("new.toml").write_text(LOW.replace("level", "speed") + 'device="rig"')
    status, _, errors = lab.svmpc("report", "a", "--checks=new.toml")
    assert status == 2 and "none for that run's device" in errors


def test_a_killed_run_is_judged_only_if_its_samples_have_no_hole(lab):
    lab.svmpc("run", lab.scenario(), "--fast", "--out=a")
    Path("new.toml").write_text(LOW)
    Path("a/summary.json").write_text(Path("a/summary.json").read_text()[:200])
    assert lab.svmpc("report", "a", "--checks=new.toml")[0] == 0
    lines = Path("a/samples.csv").read_text().splitlines(keepends=True)
    Path("a/samples.csv").write_text("".join(lines[:10] + lines[11:]))
    status, out, _ = lab.svmpc("report", "a", "--checks=new.toml")
    assert status == 1 and "lost samples" in out


def test_report_fails_if_its_junit_file_does(lab):
    checks = [{"signal": "level", "measure": "max", "at_most": 0.1}]
    lab.svmpc("run", lab.scenario(checks=checks), "--fast", "--out=a")
    assert lab.svmpc("report", "a", "--junit=j.xml")[0] == 1


def test_a_pid_needs_no_model_where_the_scenario_is_frozen(lab):
    frozen = lab.scenario(controller={"kind": "svm-mpc", "learn": False})
    assert lab.svmpc("run", frozen, "--fast", "--controller=pid")[0] == 0


def test_junit_of_a_sweep_and_of_latency(lab):
    options = "--seeds=1", "--jobs=1", "--vary=controller.ki=6,0.1", "--junit=j.xml"
    assert lab.svmpc("sweep", BENCH, *options)[0] == 1
    assert list(outcomes("j.xml").values()) == ["system-out", "failure"]
    options = "--rate=100", "--duration=0.05", "--no-find-rate", "--max-lateness=1e-12"
    assert lab.svmpc("latency", *options, "--junit=j.xml")[0] == 1
    assert outcomes("j.xml") == {"latency": "failure"}


def test_the_plugin_imports_nothing_until_it_is_used():
    code = "import sys, svmpc.tools.pytest_plugin; sys.exit('numpy' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_the_plugin_moves_a_suite_to_the_rig_and_keeps_others_off_it(pytester, monkeypatch):
    # pytester would forget what was imported, and compiled modules load only once.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)
    monkeypatch.setattr("tempfile.tempdir", str(pytester.path))
    monkeypatch.setattr("svmpc.tools.figures.save", lambda *_: None)
    pytester.makefile(
        ".toml",
        t=f"""
        period = 0.05
        duration = 0.1
        devices.sim = {{ kind = "sim", plant = '{SIM["plant"]}' }}
        devices.rig = {{ kind = "python", class = "rig.py:Rig", watchdog = "none" }}
        inputs = [{{ name = "u", min = 0, max = 1, safe = 0 }}]
        outputs = [{{ name = "y", range = [0, 9], trip = "none", setpoint = 5 }}]
        controller.kind = "manual"
        timing.priority = 0
        checks = [{{ signal = "y", measure = "min", at_least = 4 }}]
        """,
    )
    pytester.makepyfile(
        rig="""
        from svmpc.plants import Signal
        class Rig:
            inputs, outputs = [Signal("u", 0, 1, rest=0)], [Signal("y", 0, 9)]
            def read(self): return [5]
            def apply(self, u): pass
        """,
        test_it="""
        import filelock, pytest
        def test_it(svmpc_run):
            result = svmpc_run("t.toml")
            assert result.passed and result.samples["y"][0] == 5
            with pytest.raises(filelock.Timeout):
                filelock.FileLock("svmpc-pytest.lock").acquire(0)
        """,
    )
    simulated = pytester.runpytest_inprocess()
    simulated.stdout.fnmatch_lines(["The run's folder: *run-1", "min of y is 0; the least is 4"])
    pytester.runpytest_inprocess("--svmpc-device", "rig").assert_outcomes(passed=1)
