"""What the loop relies on, of every kind of device."""

import math
import time

import numpy as np
import pytest
from svmpc import rt
from svmpc.hal import DeviceError
from svmpc.tools.parts import build

LINKED = ["wire-zmq", "wire-serial", "tclab", "modbus-tcp", "modbus-rtu", "opcua"]
every = pytest.mark.parametrize(
    "rig", ["sim", "sim-faulty", "fmu", "fmu-3", "instrument", *LINKED], indirect=True
)
linked = pytest.mark.parametrize("rig", LINKED, indirect=True)
SAFE, PATIENCE = np.array([12.5]), 10


def armed(rig):
    device = rig.open()
    device.arm(SAFE, None)
    return device


def drive(device, value):
    assert device.read(PATIENCE) is not None
    return device.write(np.array([value]), PATIENCE)


def loop(rig, controller, publish=len):
    scenario = rig.scenario
    scheduler = rt.Scheduler(rt.VirtualClock(), scenario.period, scenario.duration)
    references = build.references(scenario, controller.lookahead)
    return rt.Loop(
        rig.device, controller, build.supervisor(scenario), references, scheduler, publish
    )


@every
def test_limits(rig):
    device = rig.open()
    with pytest.raises(DeviceError):
        drive(device, 50)  # not armed
    if "fmu" not in rig.kind:  # which states no bounds, so that only the supervisor's hold
        with pytest.raises(DeviceError):
            device.arm(np.array([101.0]), None)
        device.arm(SAFE, None)
        assert (drive(device, 1e9), rig.applied()) == ([100], 100)
        assert (drive(device, -1e9), rig.applied()) == ([0], 0)
    else:
        device.arm(SAFE, None)
    assert drive(device, 40) == pytest.approx([40])
    for bad in ([math.nan], [math.inf], [1, 2]):
        with pytest.raises(DeviceError):
            device.write(np.array(bad), PATIENCE)
    assert rig.applied() == 40
    assert device.stop(PATIENCE) and device.stop(PATIENCE)
    with pytest.raises(DeviceError):
        drive(device, 50)
    assert rig.applied() == 12.5


@every
@pytest.mark.parametrize("ending", ["done", "exception", "limit"])
def test_safe_value_on_exit(rig, ending):
    if ending == "limit":
        rig.outputs[0] |= {"trip": [-1, 30], "setpoint": 25}
    rig.open(duration=40 * rig.period, controller={"kind": "manual", "value": 90})
    seen = []

    def publish(row):
        seen.append(rig.applied())
        assert ending != "exception"

    outcome = loop(rig, build.controller(rig.scenario), publish).run()
    assert (outcome.reason, outcome.safe_confirmed) == (ending, True)
    assert (seen[0], rig.applied()) == (90, 12.5)


@linked
def test_timeouts_hold_and_the_device_recovers(rig):
    device = armed(rig)
    drive(device, 100)
    device.read(PATIENCE)  # in lock-step, this one came with the write
    rig.cable.holding, start = True, time.perf_counter()
    assert device.read(0.05) is None
    assert device.write(np.array([100.0]), 0.05) is None
    assert not device.stop(0.1)
    assert 0.15 < time.perf_counter() - start < 1.5
    rig.cable.holding = False
    assert device.stop(PATIENCE)
    assert rig.applied() == 12.5
    assert device.counts["timeouts"]


@linked
def test_a_stop_acts_even_if_no_answer_comes_back(rig):
    device = armed(rig)
    drive(device, 100)
    device.read(PATIENCE)
    rig.cable.holding = True
    assert device.read(0.01) is None
    assert not device.stop(0.2)
    end = time.monotonic() + PATIENCE
    while rig.applied() > 12.5:  # a TCLab turns its heaters off
        assert time.monotonic() < end


@linked
def test_a_lost_link_trips_and_the_stop_is_not_confirmed(rig, monkeypatch):
    monkeypatch.setattr(rt.loop, "_UNHURRIED", 0.05)
    monkeypatch.setattr(rt.make_safe, "__defaults__", (0.1,))
    rig.open(period=0.02, controller={"kind": "manual"})
    outcome = loop(rig, build.controller(rig.scenario), lambda row: rig.cable.cut()).run()
    assert (outcome.reason, outcome.safe_confirmed) == ("link", False)


@every
def test_a_closed_loop_learns_from_an_empty_model(rig):
    rig.open()
    rows = bytearray()
    running = loop(rig, build.controller(rig.scenario), rows.extend)
    assert running.run().reason == "done"
    samples = np.frombuffer(rows, running.layout.dtype)
    assert samples["model_size"][0] == 0 and samples["status"][-1] == b"control"
    assert abs(samples[rig.outputs[0]["name"]][-40:] - 45).mean() < 1
