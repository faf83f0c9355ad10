"""What only the OPC UA driver does. It is in test_contract.py and test_takeover.py too."""

import math
from contextlib import closing

import numpy as np
import pytest
from asyncua import ua
from svmpc import rt
from svmpc.hal import DeviceError
from svmpc.tools import ScenarioError
from svmpc.tools.parts import build
from svmpc.tools.scenario import dump, from_tables

pytestmark = pytest.mark.parametrize("rig", ["opcua"], indirect=True)
PATIENCE = 10


def typed(name, high, **node):
    return {"name": name, "min": 0, "max": high, "safe": 0, "node": {"id": f"ns=2;s={name}"} | node}


def test_each_node_gets_its_own_type_in_one_request(rig):
    rig.inputs = [typed("Boolean", 100, scale=100, type="bool"), typed("UInt16", 9, scale=0.1)]
    rig.inputs += [typed("Int64", 9), typed("Float", 9)]
    rig.table |= {"heartbeat": "ns=2;s=SByte"}
    rig.plc.set("SByte", 126)
    device = rig.open()
    assert rig.scenario.inputs[0].positions == [0, 100]
    device.arm(np.zeros(4), None)
    for beat in (127, 1):
        rig.plc.requests.clear()
        device.read(PATIENCE)
        applied = device.write(np.array([70, 1.26, 2.6, 0.5]), PATIENCE)
        assert rig.plc.requests == ["read", "write"] and rig.plc.value("SByte") == beat
    assert applied == pytest.approx([100, 1.3, 3, 0.5])
    assert [rig.plc.value(each["name"]) for each in rig.inputs] == [True, 13, 3, 0.5]


def test_bad_and_uncertain_values_are_missing(rig):
    device = rig.open()
    for status in (ua.StatusCodes.BadSensorFailure, ua.StatusCodes.UncertainLastUsableValue):
        rig.plc.set("y", 3.0, status)
        assert math.isnan(device.read(PATIENCE)[0])


def test_a_wrong_node_is_named_before_arming(rig):
    faults = {"nowhere": "BadNodeIdUnknown", "y": "cannot be written", "String": "not a single"}
    for name, fault in (faults | {"SByte": "too narrow"}).items():
        rig.inputs = [typed(name, 1000) | {"name": "u"}]
        with pytest.raises(DeviceError, match=f"s={name} .*{fault}"):
            rig.open()


def test_it_reconnects_and_the_guard_stops_it(rig):
    device = rig.open()
    device.arm(np.array([12.5]), None)
    rig.cable.hang_up()
    assert any(device.write(np.array([70.0]), 0.002) for _ in range(2000))
    assert device.counts["reconnects"] == 1 and rig.applied() == 70
    assert build.needs_guard(rig.scenario)
    with closing(build.device_to_stop(rig.scenario)) as device_to_stop:
        assert rt.make_safe(device_to_stop) and rig.applied() == 12.5


def test_security(rig, monkeypatch):
    monkeypatch.setattr("svmpc.hal.connected.ConnectedDevice.patience", 1.0)
    monkeypatch.setenv("SVMPC_OPCUA_USER", "ada")
    monkeypatch.setenv("SVMPC_OPCUA_PASSWORD", "s3cr3t")
    with pytest.raises(ScenarioError, match="server that is not checked"):
        rig.open()
    with pytest.raises(ScenarioError, match="no user or password") as refusal:
        from_tables(rig.tables(device=rig.table | {"url": "opc.tcp://ada:s3cr3t@127.0.0.1:1"}))
    assert "s3cr3t" not in str(refusal.value)
    files = {"certificate": "host.der", "private_key": "host.pem", "server_certificate": "plc.der"}
    rig.table |= {key: str(rig.plc.folder / file) for key, file in files.items()}
    for keys in ({}, {"security": "sign", "policy": "Aes256Sha256RsaPss"}):
        assert rig.open(device=rig.table | keys).read(PATIENCE) == [0]
    assert b"s3cr3t" not in dump(rig.scenario)
    with pytest.raises(DeviceError, match="server_certificate"):
        rig.open(device=rig.table | {"server_certificate": str(rig.plc.folder / "other.der")})
    monkeypatch.setenv("SVMPC_OPCUA_PASSWORD", "wrong")
    with pytest.raises(DeviceError, match="BadUserAccessDenied"):
        rig.open()
