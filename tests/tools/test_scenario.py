import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.tools.scenario import built_in, dump

TEMPLATE = Path(built_in.__file__).with_name("templates") / "sim.toml"
REAL = {"kind": "serial", "plant": None, "port": "never-opened"}
WRONG = [
    ({"perod": 1}, "perod: unknown key; did you mean period?"),
    ({"inputs": {"period": 1}}, "inputs[0].period: unknown key in this table"),
    ({"period": None}, "period: is missing"),
    ({"period": 0}, "period: expected number >="),
    ({"period": "0,05"}, "period: expected number, got text"),
    ({"period": math.nan}, "period: must be a finite number"),
    ({"duration": None}, "duration: must be stated"),
    ({"duration": 0.01}, "duration: is shorter than the period"),
    ({"device": REAL | {"plant": "a.py"}}, "device.plant: is only for kind sim or fmu"),
    ({"outputs": {"range": [0, 0.05]}}, "outputs[0].setpoint: 0.6 is far outside range [0, 0.05]"),
    ({"version": 2}, "version: this svmpc reads version 1"),
    ({"inputs": {"min": 2}}, "inputs[0].min: 2 is not below max"),
    ({"inputs": {"max": math.inf}}, "inputs[0].max: must be a finite"),
    ({"inputs": {"safe": 2}}, "inputs[0].safe: 2.0 is outside"),
    ({"inputs": {"safe": 2, "max": 3}}, "inputs[0].safe: tank takes 0 to 1"),
    ({"inputs": {"name": "level"}}, "name: 'level' would name two columns"),
    ({"inputs": {"name": "a\nb"}}, "inputs[0].name: has a control character"),
    ({"outputs": {"range": [1, 1]}}, "outputs[0].range: 1 is not below 1"),
    ({"outputs": {"setpoint": [[0, 1], [1, math.nan]]}}, "outputs[0].setpoint[1][1]: must be"),
    ({"outputs": {"setpoint": [[0, 1], [2, 1], [1, 0]]}}, "outputs[0].setpoint: times must rise"),
    ({"outputs": {"setpoint": [[1, 1]]}}, "outputs[0].setpoint: the first step"),
    ({"outputs": {"setpoint": 4}}, "outputs[0].setpoint: 4 is outside the trip limits"),
    ({"device": REAL, "inputs": {"safe": None}}, "inputs[0].safe: must be stated"),
    ({"device": REAL, "outputs": {"trip": None}}, "outputs[0].trip: must be stated"),
    ({"device": {"kind": "usb"}}, "device.kind: must be sim, fmu, serial"),
    ({"device": {"plant": "boiler"}}, "device.plant: no plant 'boiler'"),
    ({"device": {"plant": "gone.py"}}, "device.plant: no file"),
    ({"device": {"parameters": {"mass": 1}}}, "device: tank cannot be simulated"),
    ({"device": {"snr_db": 40}}, "device.snr_db: needs set points that vary"),
    ({"device": {"watchdog": 0.01}}, "device.watchdog: must be longer"),
    ({"controller": {"kp": None, "ki": None}}, "controller.kp: a PID needs"),
    ({"controller": {"kp": [1, 2]}}, "controller.kp: needs 1 value"),
    ({"controller": {"value": 7}}, "controller.value: 7 is outside"),
    ({"require": {"mean_abs_error": {"Level": 1}}}, "require.mean_abs_error: no output 'Level'"),
]


@pytest.mark.parametrize(("changes", "message"), WRONG, ids=[each[1] for each in WRONG])
def test_a_wrong_scenario_names_file_key_and_reason(lab, changes, message):
    path = lab.scenario(**changes)
    status, out, errors = lab.svmpc("run", path, "--fast", "--json")
    assert (status, out) == (2, "")
    assert f"{path}: {message}" in errors
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"period = 0,05", "not valid TOML.*line 1"),
        ("period = 1".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 9999, "not valid TOML"),
        (b"#" * 2_000_001, "at most"),
    ],
    ids=["missing", "comma", "UTF-16", "deep", "large"],
)
def test_an_unreadable_file(tmp_path, content, message):
    if content:
        (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(tools.ScenarioError, match=message):
        tools.load(tmp_path / "a.toml")


def test_a_file_as_people_type_it(tmp_path):
    text = TEMPLATE.read_text().replace("period", "Period").replace('"sim"', '"SIM"')
    text = text.replace("[device]", "[Device]").replace("\n", "\r\n")
    (tmp_path / "a.toml").write_bytes(text.encode("utf-8-sig"))
    assert tools.load(tmp_path / "a.toml") == tools.load(TEMPLATE)


@pytest.mark.parametrize("source", [TEMPLATE, *built_in.NAMES])
def test_a_dumped_scenario_reads_back(tmp_path, source):
    scenario = tools.load(source, seed=3, controller="classic")
    (tmp_path / "a.toml").write_bytes(dump(scenario))
    assert tools.load(tmp_path / "a.toml") == scenario


values = st.recursive(
    st.floats() | st.integers() | st.booleans() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)


@given(st.data(), values)
def test_any_value_anywhere_is_taken_or_refused_cleanly(data, value):
    tables = built_in.tables("distillation-top-noisy")
    table = data.draw(
        st.sampled_from([tables, tables["device"], *tables["inputs"], *tables["outputs"]])
    )
    table[data.draw(st.sampled_from(list(table)))] = value
    with suppress(tools.ScenarioError):
        scenario = tools.load("flexible-joint", **tables)
        assert 0 < scenario.period < math.inf
        assert all(each.min < each.max for each in scenario.inputs)
