"""What FMI asks of an importer."""

import tempfile
import zipfile

import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import FMU2Slave
from svmpc import tools
from svmpc.hal import DeviceError, SteppedSimulation
from svmpc.hal.fmu import Fmu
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
