"""What FMI asks of an importer."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import FMU2Slave
from fmpy.fmi3 import FMU3Slave
from svmpc import tools
from svmpc.hal import DeviceError, Faults, FaultySimDevice, SteppedSimulation
from svmpc.hal.drivers.fmu import Fmu
from svmpc.plants import Signal
from svmpc.tools.scenario import from_tables


@pytest.fixture
def edited(tmp_path):
    """Copies an FMU, with replacements in its description."""

    def copy(fmu, *replacements):
        with zipfile.ZipFile(fmu) as old, zipfile.ZipFile(tmp_path / "edited.fmu", "w") as new:
            for name in old.namelist():
                data = old.read(name)
                for before, after in replacements if name == "modelDescription.xml" else ():
                    assert before in data
                    data = data.replace(before, after)
                new.writestr(name, data)
        return tmp_path / "edited.fmu"

    return copy


@pytest.fixture
def calls(monkeypatch):
    """The names of an FMI 2 instance's calls, in order."""
    names = []

    def note(name):
        call = getattr(FMU2Slave, name)
        monkeypatch.setattr(FMU2Slave, name, lambda *given: names.append(name) or call(*given))

    for name in ("setReal", "getReal", "doStep", "terminate", "freeInstance"):
        note(name)
    return names


@pytest.mark.parametrize("rig", ["fmu", "fmu-3"], indirect=True)
def test_an_fmu_follows_its_equation_and_its_failure_is_a_trip(rig):
    change = {"time": 3, "parameter": "gain", "value": 0}
    rig.table |= {"parameters": {"gain": 2, "breaks_at": 6}, "changes": [change]}
    result = tools.run(
        from_tables(rig.tables(controller={"kind": "manual", "value": 10})), fast=True
    )
    time = np.arange(6)
    exact = 20 * (1 - np.exp(-np.minimum(time, 3) / 6)) * np.exp(-np.maximum(time - 3, 0) / 6)
    np.testing.assert_allclose(result.samples["y"][:6], exact)
    assert (result.summary["stop_reason"], result.summary["safe_confirmed"]) == ("plant", True)


def test_a_fixed_step_fmu_takes_only_whole_steps(fmu, edited, calls):
    flag = b"canHandleVariableCommunicationStepSize="
    fixed = Fmu(edited(fmu, (flag + b'"true"', flag + b'"false"')), 1.0)
    simulation, clocks = SteppedSimulation(fixed, 1.0), []
    for seconds in (0.4, 0.6, 2.5):
        simulation.advance([1.0], seconds)
        clocks.append(simulation.read()[0])
    assert clocks == [0, 1, 3]
    assert "setReal getReal" not in " ".join(calls)


def test_bounds_are_inherited_from_a_type_and_an_alias_is_no_second_channel(fmu3, edited):
    kind = b'<TypeDefinitions><Float64Type name="Duty" min="0" max="5" unit="V"/></TypeDefinitions>'
    path = edited(
        fmu3,
        (b"<ModelVariables>", kind + b"<ModelVariables>"),
        (b'start="0"/>', b'start="0" declaredType="Duty" max="4"><Alias name="v"/></Float64>'),
        (b'name="y"', b'name="y" min="273" nominal="300"'),
    )
    assert Fmu(path).inputs == [Signal("u", 0, 4, "V", 0)]
    assert Fmu(path).outputs[1] == Signal("y", 0, 300)
    assert Fmu(path, inputs=["v"]).inputs == [Signal("v", 0, 4, "V", 0)]


@pytest.mark.parametrize(
    ("status", "allowed"),
    [(2, ["terminate", "freeInstance"]), (3, ["freeInstance"]), (4, [])],
    ids=["discard", "error", "fatal"],
)
def test_a_failed_fmu_gets_only_the_calls_that_fmi_allows(fmu, calls, monkeypatch, status, allowed):
    def fail(*given):
        raise FMICallException("fmi2GetReal", status)

    plant = Fmu(fmu, 1.0)
    monkeypatch.setattr(FMU2Slave, "getReal", fail)
    for call in (plant.read, lambda: plant.step(np.ones(1), 1.0)):
        with pytest.raises(DeviceError, match="fmi2GetReal failed") as caught:
            call()
        assert caught.value.cause == "plant"
    plant.close()
    assert calls == allowed


def test_an_fmu_that_does_not_start_leaves_nothing_behind(fmu, edited, tmp_path, monkeypatch):
    plant = Fmu(edited(fmu, (b'modelIdentifier="Lag"', b'modelIdentifier="Absent"')))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ValueError, match="does not start: Cannot find shared library"):
        plant.read()
    assert [each.name for each in tmp_path.iterdir()] == ["edited.fmu"]


def test_a_missing_binary_is_told_by_platform(fmu, tmp_path):
    with zipfile.ZipFile(fmu) as old, zipfile.ZipFile(tmp_path / "other.fmu", "w") as new:
        new.writestr("modelDescription.xml", old.read("modelDescription.xml"))
        new.writestr("binaries/win32/Lag.dll", b"")
    with pytest.raises(ValueError, match=r"It has binaries for win32\. Export") as caught:
        Fmu(tmp_path / "other.fmu").read()
    assert "svmpc-fmu-" not in str(caught.value)


@pytest.mark.parametrize("rig", ["fmu", "fmu-3"], indirect=True)
def test_whole_numbers_and_flags_are_set_and_changed(rig):
    changes = [
        {"time": 2, "parameter": "activate", "value": True},
        {"time": 3, "parameter": "stages", "value": 0},
    ]
    rig.table |= {"parameters": {"stages": 3, "activate": False}, "changes": changes}
    tables = rig.tables(duration=5, controller={"kind": "manual", "value": 10})
    left = np.exp(-1 / 6)
    exact = [0, 0, 0, 30 * (1 - left), 30 * (1 - left) * left]
    np.testing.assert_allclose(tools.run(from_tables(tables), fast=True).samples["y"], exact)


def test_a_spare_real_input_is_held(fmu):
    plant = Fmu(fmu, 6.0, [], ["y"], {"u": 2})
    plant.step(np.empty(0), 6.0)
    assert plant.read() == pytest.approx([2 * (1 - np.exp(-1))])
    plant.close()


@pytest.mark.parametrize("rig", ["fmu"], indirect=True)
def test_what_an_fmu_prints_stays_out_of_json(rig):
    rig.table["parameters"] = {"loud": True}
    Path("rig.toml").write_text(
        tomli_w.dumps(rig.tables(duration=3, controller={"kind": "manual"}))
    )
    command = [Path(sys.executable).with_name("svmpc"), "run", "rig.toml", "--fast", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (json.loads(done.stdout)["samples"], done.stderr.count("a step")) == (3, 3)


@pytest.mark.parametrize("delay", [0.25, 1.5])
def test_a_fixed_step_fmu_feels_a_delay_between_its_steps(fmu, edited, delay):
    flag = b"canHandleVariableCommunicationStepSize="
    fixed = Fmu(edited(fmu, (flag + b'"true"', flag + b'"false"')), 1.0, ["u"], ["y"])
    device = FaultySimDevice(SteppedSimulation(fixed, 1.0), Faults(delay=delay))
    device.arm(np.zeros(1), None)
    for _ in range(3):
        device.write(np.ones(1), 0)
    assert device.read(0) == pytest.approx([1 - np.exp(-(3 - delay) / 6)], abs=0.004)
    device.close()


@pytest.mark.parametrize(
    ("version", "kind", "call"),
    [("fmu", FMU2Slave, "setupExperiment"), ("fmu3", FMU3Slave, "enterInitializationMode")],
)
def test_the_default_experiment_is_followed(request, edited, monkeypatch, version, kind, call):
    path, told, real = request.getfixturevalue(version), [], getattr(kind, call)
    monkeypatch.setattr(kind, call, lambda fmu, **given: told.append(given) or real(fmu, **given))
    old = re.search(
        rb"<DefaultExperiment.*?/>", zipfile.Path(path, "modelDescription.xml").read_bytes()
    )
    new = b'<DefaultExperiment startTime="3600" tolerance="1e-7"/>'
    change = (old[0], new) if old else (b"<ModelVariables>", new + b"<ModelVariables>")
    plant = Fmu(edited(path, change), 2.0, ["u"], ["clock"])
    plant.step(np.ones(1), 2.0)
    assert (plant.read(), told) == ([3602], [{"startTime": 3600, "tolerance": 1e-7}])
    plant.close()
