"""Listening, starting where the inputs stand, and leaving them there, on every kind of device."""

import os
import struct
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
import serial
from hypothesis import given, settings
from hypothesis import strategies as st
from pymodbus.constants import ExcCodes
from svmpc import rt, tools
from svmpc.hal import HOLD, DeviceError, Faults, InstrumentDevice, UnsupportedError
from svmpc.hal.serving.rigs import InstrumentRig
from svmpc.hal.wire.responder import Responder
from svmpc.plants import Signal
from svmpc.tools.errors import ScenarioError
from svmpc.tools.parts import build
from svmpc.tools.running.wiring import opened
from svmpc.tools.scenario import from_tables

REAL = ["instrument", "wire-zmq", "wire-serial", "tclab", "modbus-tcp", "modbus-rtu", "opcua"]
PATIENCE = 10


def on(*kinds):
    return pytest.mark.parametrize("rig", kinds, indirect=True)


def driving(rig, value, safe=HOLD):
    device = rig.open()
    device.arm(np.array([safe]), None)
    device.write(np.array([value]), PATIENCE)
    return device


def left_at(rig, value):
    with closing(driving(rig, value)) as device:
        assert device.stop(PATIENCE)


def run(rig, device, publish=len):
    scenario = rig.scenario
    ticks = rt.Scheduler(rt.VirtualClock(), scenario.period, scenario.duration)
    parts = build.controller(scenario), build.supervisor(scenario), build.references(scenario, 1)
    return rt.Loop(device, *parts, ticks, publish).run()


@on("sim", "sim-faulty", *REAL)
@pytest.mark.parametrize("ending", ["done", "exception"])
def test_a_held_input_stays(rig, ending):
    rig.inputs[0]["safe"] = "hold"
    device = rig.open(duration=3 * rig.period, controller={"kind": "manual", "value": 90})

    def publish(row):
        assert ending != "exception"

    outcome = run(rig, device, publish)
    assert (outcome.reason, outcome.safe_confirmed, rig.applied()) == (ending, True, 90)
    assert device.read_inputs(PATIENCE) == pytest.approx([90])


@on(*REAL)
def test_a_listener_reads_the_inputs_and_sends_nothing_else(rig):
    left_at(rig, 40)
    heard = rig.plc.requests if hasattr(rig, "plc") else []
    heard = rig.kit.heard if rig.kind == "tclab" else heard
    heard.clear()
    beat = {"heartbeat": 9} if "modbus" in rig.kind else {}
    tables = rig.tables(duration=3 * rig.period, controller={"mode": "listen"})
    rig.scenario, rows = from_tables(tables | {"device": rig.table | beat}), bytearray()
    with opened(rig.scenario, None) as (device, _):
        assert run(rig, device, rows.extend).reason == "done"
    samples = np.frombuffer(rows, rig.scenario.layout.dtype)
    assert samples[rig.inputs[0]["name"] + "_applied"].tolist() == [40] * 3
    assert rig.applied() == 40 and not build.needs_guard(rig.scenario)
    assert {x if isinstance(x, str) else x[0] for x in heard} <= {"VER", "SCAN", "read", 3, 4}


@on("wire-zmq", "modbus-tcp", "opcua", "instrument")
def test_a_listener_and_a_driver_share_the_device(rig):
    listening = from_tables(rig.tables(controller={"mode": "listen"}))
    with opened(listening, None) as (early, _), opened(from_tables(rig.tables()), None) as (own, _):
        own.arm(np.zeros(1), None)
        with opened(listening, None) as (late, _):
            for value in (30.0, 70.0):
                own.read(PATIENCE), early.read(PATIENCE), late.read(PATIENCE)
                assert own.write(np.array([value]), PATIENCE) == pytest.approx([value])
                assert late.write(np.zeros(1), PATIENCE) == pytest.approx([value])
            assert late.stop(PATIENCE) and rig.applied() == 70
        assert own.write(np.ones(1), PATIENCE) is not None


@on("tclab")
def test_a_listener_gives_a_serial_port_up_and_never_barges_in(rig):
    listening = from_tables(rig.tables(controller={"mode": "listen"}))
    with opened(listening, None) as (device, _), serial.Serial(rig.cable.port, exclusive=True):
        with pytest.raises(DeviceError, match="another program has opened it"):
            device.read(PATIENCE)
        with pytest.raises(DeviceError, match="has locked it"), opened(listening, None):
            pass
    rig.table["port"] = os.path.abspath("ttyACM0")
    with pytest.raises(ScenarioError, match="restarts most Arduinos"):
        tools.run(from_tables(rig.tables(controller={"mode": "listen"})))
    rig.table["spare_port"] = True
    with pytest.raises(DeviceError, match="cannot open"):
        tools.run(from_tables(rig.tables(controller={"mode": "listen"})))


@on("modbus-tcp")
@pytest.mark.parametrize(
    ("keys", "controller", "first"),
    [
        ({}, {"kind": "manual"}, 40),
        ({}, {"mode": "shadow"}, 40),
        ({}, {"mode": "shadow", "kp": 1, "ki": 0.1}, 40),
        ({}, {"kind": "pid", "kp": 1}, 85),
        ({"max_rate": 20}, {"kind": "manual", "value": 0}, 39),
        ({"start": 25}, {"kind": "manual"}, 25),
    ],
)
def test_a_run_starts_where_the_valve_stands_and_replays(rig, keys, controller, first):
    rig.plc.holding[0] = 400
    rig.inputs[0] |= keys
    rig.inputs[0]["safe"], rig.table["pause"] = "hold", 0
    scenario = from_tables(rig.tables(period=0.05, duration=0.15, controller=controller))
    scenario.timing.priority = 0
    u = tools.run(scenario, out="run").samples["u"]
    assert u[0] == first and rig.applied() == pytest.approx(u[-1], abs=0.05)
    assert tools.replay("run").identical


@on("modbus-tcp")
def test_an_input_found_outside_its_bounds_is_refused_untouched(rig):
    rig.plc.holding[0], rig.inputs[0]["max"] = 850, 80
    with pytest.raises(ScenarioError, match="u stands at 85, outside"):
        tools.run(from_tables(rig.tables(controller={"kind": "manual"})))
    assert rig.applied() == 85


@on("wire-zmq")
def test_a_device_without_the_new_request(rig, monkeypatch):
    answer = Responder.answer
    old = lambda self, body, *more: answer(self, body.replace(b"I ", b"? "), *more)  # noqa: E731
    monkeypatch.setattr(Responder, "answer", old)
    tables = rig.tables(duration=2, controller={"kind": "manual"})
    assert tools.run(from_tables(tables), fast=True).samples["u"].tolist() == [12.5, 12.5]
    with pytest.raises(ScenarioError, match="lacks the protocol's request I"):
        tools.run(from_tables(rig.tables(controller={"mode": "listen"})))
    rig.inputs[0] |= {"safe": "hold", "start": 5}
    with pytest.raises(ScenarioError, match="cannot hold u"):
        tools.run(from_tables(tables))
    assert rig.applied() == 12.5


@on("wire-zmq")
def test_a_device_that_refuses_to_hold_gets_no_stop(rig, monkeypatch):
    device = driving(rig, 40, safe=12.5)
    monkeypatch.setattr(device, "arm", Mock(side_effect=DeviceError("protocol", "refused")))
    rig.scenario.inputs[0].safe = "hold"
    assert run(rig, device).reason == "protocol" and rig.applied() == 40


@on("wire-zmq")
def test_a_signal_before_arming_does_not_bring_back_older_safe_values(rig, monkeypatch):
    rig.inputs[0]["safe"], heard, answer = "hold", [], Responder.answer
    spy = lambda self, body, *more: heard.append(body[:1]) or answer(self, body, *more)  # noqa: E731
    monkeypatch.setattr(Responder, "answer", spy)
    device, signals = rig.open(controller={"kind": "manual"}), rt.Signals()
    signals.received = 2
    scenario = rig.scenario
    parts = build.controller(scenario), build.supervisor(scenario), build.references(scenario, 1)
    outcome = rt.Loop(device, *parts, rt.Scheduler(rt.VirtualClock(), 1, 5)).run(None, signals)
    assert (outcome.reason, outcome.safe_confirmed) == ("SIGINT", True)
    assert heard.index(b"G") < heard.index(b"S") and b"W" not in heard


@on("modbus-tcp", "tclab")
@pytest.mark.parametrize("guard", [False, True])
def test_one_input_is_held_while_its_neighbour_goes_safe(rig, guard):
    first = rig.inputs[0]
    other = {"name": "v", "register": {"address": 1, "type": "uint16", "scale": 0.1}}
    rig.inputs.append(first | {"safe": "hold"} | ({"name": "Q2"} if rig.kind == "tclab" else other))
    device = rig.open()
    device.arm(np.array([12.5, HOLD]), None)
    device.write(np.array([60.0, 70.0]), PATIENCE)
    if guard:
        device.close()
        device = rig.stack.enter_context(closing(build.device_to_stop(rig.scenario)))
    assert device.stop(PATIENCE)
    second = rig.kit.model.Q2() if rig.kind == "tclab" else rig.plc.holding[1] / 10
    assert (rig.applied(), second) == (12.5, 70)


@on("modbus-tcp")
def test_a_half_written_value_is_not_held(rig):
    rig.inputs[0] |= {"safe": "hold", "register": {"address": 2, "type": "float32"}}
    rig.table["writes"] = "single"
    device = driving(rig, 31.9)
    rig.plc.refuse[3] = ExcCodes.DEVICE_BUSY
    assert device.write(np.array([32.1]), PATIENCE) is None
    rig.plc.refuse.clear()
    assert device.stop(PATIENCE)
    assert struct.pack(">2H", *rig.plc.holding[2:4]) == struct.pack(">f", 32.1)


class Mute:
    inputs, outputs = [Signal(name, 0, 9, rest=0) for name in "ab"], [Signal("y", 0, 1)]
    u = (4, 5)

    def read(self):
        return [0]

    def apply(self, u):
        self.u = tuple(u)


class Pair(Mute):
    def read_inputs(self):
        return self.u


def test_an_instrument_holds_one_of_two_only_if_it_can_say_where_that_is():
    inputs, pair = [Signal("a", 0, 9, rest=HOLD), Signal("b", 0, 9, rest=1)], Pair()
    assert InstrumentDevice(lambda: pair, inputs).stop(PATIENCE) and pair.u == (4, 1)
    with pytest.raises(UnsupportedError, match="`read_inputs` to hold a"):
        InstrumentDevice(Mute, inputs).open()


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from(["hold", "0", "7", "10", "nan", "", "holdhold"]), max_size=4))
def test_any_arming_is_refused_or_obeyed(words):
    pair = Mute()
    responder = Responder(InstrumentRig(pair), Faults(), None)
    responder.boot("start")
    bodies = "R 1", " ".join(["G 1", *words]), "W 1 2 3", "S 2"
    answers = [responder.answer(each.encode(), 0.0) for each in bodies]
    good = len(words) == 3 and words[0].isdigit() and set(words[1:]) <= {"hold", "0", "7"}
    assert (answers[1] == b"G 1") == good
    expected = (
        [u if x == "hold" else int(x) for x, u in zip(words[1:], (2, 3), strict=True)]
        if good
        else [0, 0]
    )
    assert list(pair.u) == expected
