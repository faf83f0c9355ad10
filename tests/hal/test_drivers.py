"""What is particular to the TCLab, Modbus, FMUs and users' classes."""

import json
import math
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from hypothesis import assume, given
from hypothesis import strategies as st
from pymodbus.client import ModbusTcpClient
from pymodbus.constants import ExcCodes
from svmpc import tools
from svmpc.hal import DeviceError, InstrumentDevice, TclabDevice, ZmqDevice
from svmpc.hal.drivers.registers import Register
from svmpc.hal.wire.serial_link import Pty
from svmpc.plants import Signal
from svmpc.tools.cli import main

SAFE, PATIENCE = np.array([12.5]), 10
SVMPC = Path(sys.executable).with_name("svmpc")
TYPES = ["int16", "uint16", "int32", "uint32", "float32", "float64"]


def on(*kinds):
    return pytest.mark.parametrize("rig", kinds, indirect=True)


def saved(rig, **changes):
    Path("rig.toml").write_text(tomli_w.dumps(rig.tables(**changes)))
    return "rig.toml"


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


@on("tclab")
def test_init_needs_only_the_port(rig, capsys):
    assert main(["init", "blank.toml", "--device", "tclab"]) == 0
    assert main(["run", "blank.toml"]) == 2
    assert "device.port: is empty" in capsys.readouterr().err
    assert main(["init", "--device", "tclab", "--port", rig.cable.port]) == 0
    assert main(["run", "scenario.toml", "--fast"]) == 2
    rig.kit.booting = 2
    summary = tools.run("scenario.toml", period=0.2, duration=0.4, controller="manual").summary
    assert (summary["stop_reason"], summary["safe_confirmed"]) == ("done", True)
    assert {line.split()[0] for line in rig.kit.heard} == {"VER", "SCAN", "P1", "P2", "Q1", "X"}


@on("tclab")
def test_tclab_channels_are_picked_by_name_and_a_reset_is_noticed(rig):
    rig.inputs[0]["name"] = "q2"
    device = rig.open(disturbances=[{"name": "T2", "range": [20, 80], "trip": "none"}])
    rig.kit.model._T2 = 70
    assert device.read(PATIENCE) == pytest.approx([21, 70], abs=0.7)
    device.arm(SAFE, None)
    device.write(np.array([60.0]), PATIENCE)
    assert (rig.kit.model.Q1(), rig.kit.model.Q2()) == (0, 60)
    rig.kit.model.Q2(0)
    with pytest.raises(DeviceError, match="was reset"):
        device.read(PATIENCE)


@on("tclab")
@pytest.mark.parametrize(("stated", "limits"), [({}, (200, 100)), ({"power": [90, 0]}, (90, 0))])
def test_arming_a_tclab_undoes_what_the_last_program_left(rig, stated, limits):
    model, rig.table = rig.kit.model, rig.table | stated
    model.P1, model.P2 = 255, 255
    model.Q2(80)
    device = rig.open()
    assert (model.P1, model.Q2()) == (255, 80)
    device.arm(SAFE, None)
    assert (model.P1, model.P2, model.Q2()) == (*limits, 0)


@on("tclab")
def test_a_leonardos_slow_writes_count_against_the_period(rig, capsys):
    rig.kit.board = "Leonardo/Micro"
    path = saved(rig, period=0.1, controller={"kind": "manual"})
    assert main(["run", path]) == 2
    assert "0.1 s cannot be held" in capsys.readouterr().err
    assert tools.check_latency(path, duration=0.3, find_rate=False).verdict != "pass"


@on("tclab", "modbus-tcp", "modbus-rtu", "instrument")
def test_a_killed_host_leaves_a_device_without_a_watchdog_safe(rig):
    if rig.kind == "instrument":
        rig.table["class"] = rig.table["class"].replace("Bench", "Card")
        Path("applied").write_text("0")
        rig.applied = lambda: float(Path("applied").read_text() or 0)
    path = saved(rig, period=0.2, duration=100, controller={"kind": "manual", "value": 90})
    with subprocess.Popen([SVMPC, "run", path]) as host:
        try:
            until(lambda: rig.applied() == 90 or host.poll() is not None)
            assert host.poll() is None
        finally:
            host.kill()
    until(lambda: rig.applied() == 12.5)


@on("modbus-rtu", "tclab")
def test_an_answer_that_comes_during_the_next_request_is_set_aside(rig):
    device = rig.open()
    heard = rig.kit.heard if rig.kind == "tclab" else rig.plc.requests
    heard.clear()
    rig.cable.holding = True
    assert device.read(0.2) is None
    if rig.kind == "tclab":
        until(lambda: "SCAN" in heard)
        rig.kit.model._T1 = 64
    else:
        until(lambda: (4, 0) in heard)
        rig.plc.readings[:2] = struct.unpack(">2H", struct.pack(">f", 64))
    threading.Timer(0.1, setattr, (rig.cable, "holding", False)).start()
    assert device.read(PATIENCE) == pytest.approx([64], abs=0.7)


@pytest.mark.skipif(sys.platform == "win32", reason="needs ptys")
def test_a_late_answer_to_a_repeated_fence_is_no_fence():
    version, scan = b"TCLab\r\n", b"%d\r\n0\r\n0\r\n0\r\n"
    script = [  # what the kit sends on hearing each command
        version,  # opening: VER
        scan % 1,  # opening: SCAN
        b"",  # the first read: SCAN
        b"",  # the second: VER
        scan % 2 + version,  # VER again
        b"",  # SCAN
        version,  # the third: VER, which gets the answer to the repeated one
        scan % 3 + version,
        scan % 4,
    ]

    def serve():
        while script and not done.is_set():
            if kit.receive(0.01):
                kit.send(script.pop(0))

    with (
        closing(Pty()) as kit,
        closing(TclabDevice(kit.address, [Signal("Q1", 0, 100, rest=0)], ["T1"])) as device,
    ):
        done, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            device.open()
            assert device.read(0.01) is None
            assert device.read(0.6) is None
            assert device.read(PATIENCE) == [4]
        finally:
            done.set()
            thread.join()


def bench(**members):
    signals = [Signal("u", 0, 100, rest=0)]
    return SimpleNamespace(inputs=signals, outputs=signals, read=float, **members), signals


def test_an_instrument_that_is_refused_is_closed():
    closed = []
    instrument, signals = bench(close=lambda: closed.append(True))
    with pytest.raises(DeviceError, match="lacks `apply`"):
        InstrumentDevice(lambda: instrument, signals).open()
    assert closed == [True]


def test_a_freeze_within_a_write_counts_against_the_watchdog():
    instrument, signals = bench(apply=lambda u: time.sleep(0.06))
    device = InstrumentDevice(lambda: instrument, signals)
    device.open()
    device.arm(SAFE, 0.05)
    device.write(SAFE, PATIENCE)
    with pytest.raises(DeviceError, match="watchdog"):
        device.write(SAFE, PATIENCE)


def test_a_bad_modbus_frame_prints_nothing():
    code = (  # in a new process, since pytest handles logging itself
        "from svmpc.hal.drivers.modbus_master import *\n"
        "FramerSocket(False, None).handleFrame(b'not a frame', 0, 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


@given(
    st.sampled_from(TYPES),
    st.sampled_from(["big", "little"]),
    st.sampled_from([1, 0.1, -0.25, 100 / 27648]),
    st.lists(st.floats(-7e4, 7e4), min_size=3, max_size=3),
    st.floats(allow_nan=False),
)
def test_a_value_is_refused_or_kept_within_its_bounds_and_never_wraps(kind, order, scale, at, u):
    (low, high), offset = sorted(at[:2]), at[2]
    register, bounds = Register(0, kind, "holding", scale, offset, order), Signal("u", low, high)
    try:
        words = register.encode(u, bounds)
    except ValueError:
        assume(False)
    raw = ModbusTcpClient.convert_from_registers(
        words, ModbusTcpClient.DATATYPE[kind.upper()], order
    )
    assert register.decode(words) == offset + scale * raw
    assert low - 2e-6 * abs(scale) - 1e-9 <= register.decode(words)
    assert register.decode(words) <= high + 2e-6 * abs(scale) + 1e-9
    assert abs(register.decode(words) - min(max(u, low), high)) <= abs(scale) + 0.02


@on("modbus-tcp", "modbus-rtu")
def test_types_word_order_and_the_heartbeat(rig):
    rig.table |= {"word_order": "little", "heartbeat": 9, "watchdog": 2}
    rig.inputs[0] |= {"min": -100, "register": {"address": 2, "type": "int32", "scale": 0.001}}
    rig.outputs[0]["register"] = {"address": 4, "type": "int16", "scale": 0.5, "offset": 10}
    wide = {"address": 5, "type": "float32", "word_order": "big"}
    rig.plc.holding[4:7], rig.plc.holding[9] = [0xFFFE, 0x7FC0, 0], 32766
    device = rig.open(
        disturbances=[{"name": "d", "range": [0, 1], "trip": "none", "register": wide}]
    )
    assert {code for code, _ in rig.plc.requests} == {3}  # opening writes nothing
    rig.plc.requests.clear()
    np.testing.assert_array_equal(device.read(PATIENCE), [9, math.nan])
    assert rig.plc.requests == [(3, 4)]
    device.arm(SAFE, 2)
    for beat in (32767, 1):
        assert device.write(np.array([-70.0004]), PATIENCE) == [-70]
        assert (rig.plc.holding[2:4], rig.plc.holding[9]) == ([0xEE90, 0xFFFE], beat)
    device.arm(SAFE, 0.01)
    device.write(SAFE, PATIENCE)
    time.sleep(0.02)
    with pytest.raises(DeviceError, match="watchdog"):
        device.write(SAFE, PATIENCE)


@on("modbus-tcp")
def test_neighbouring_inputs_share_a_write(rig):
    for name, address, kind in (("v", 3, "int16"), ("w", 1, "uint32"), ("x", 7, "int16")):
        rig.inputs.append(
            rig.inputs[0] | {"name": name, "register": {"address": address, "type": kind}}
        )
    device = rig.open()
    device.arm(np.zeros(4), None)
    rig.plc.requests.clear()
    assert list(device.write(np.array([1.0, 2, 3, 4]), PATIENCE)) == [1, 2, 3, 4]
    assert rig.plc.holding[:8] == [10, 0, 3, 2, 0, 0, 0, 4]
    assert set(rig.plc.requests) == {(16, 0), (6, 7)}


@on("modbus-tcp")
def test_a_refused_register_does_not_keep_its_neighbour_on(rig):
    rig.inputs.append(rig.inputs[0] | {"name": "v", "register": {"address": 1, "type": "int16"}})
    device = rig.open()
    device.arm(np.zeros(2), None)
    device.write(np.array([50.0, 50]), PATIENCE)
    rig.plc.refuse[0] = ExcCodes.DEVICE_FAILURE
    assert not device.stop(0.1)
    assert rig.plc.holding[:2] == [500, 0]


@on("modbus-tcp")
def test_refusals(rig):
    rig.inputs.append(rig.inputs[0] | {"name": "v", "register": {"address": 30, "type": "int16"}})
    with pytest.raises(DeviceError, match="register 30: illegal address"):
        rig.open()
    rig.inputs[1] |= {"safe": 7, "register": {"address": 3, "type": "int16"}}
    device = rig.open()
    rig.plc.refuse[0] = ExcCodes.DEVICE_BUSY
    assert device.read(PATIENCE) is None
    rig.plc.refuse[0] = ExcCodes.DEVICE_FAILURE
    assert not device.stop(0.5)
    assert rig.plc.holding[3] == 7


WRONG = [
    ("tclab", "table", {"watchdog": 30}, "a TCLab has none"),
    ("tclab", "inputs", {"name": "heater"}, "name it Q1 or Q2"),
    ("tclab", "inputs", {"max": 255}, "takes 0 to 100"),
    ("modbus-tcp", "table", {"watchdog": 30}, "without a heartbeat"),
    ("modbus-tcp", "table", {"heartbeat": 0}, "share register 0"),
    ("modbus-tcp", "inputs", {"max": 7000}, "do not fit uint16"),
    ("modbus-tcp", "inputs", {"min": -1}, "do not fit uint16"),
    ("modbus-tcp", "inputs", {"max_rate": 0.01}, "under one count"),
    ("modbus-tcp", "inputs", {"register": {"address": 0, "type": "real"}}, "must be int16,"),
    ("instrument", "table", {"watchdog": 30}, "has none"),
    ("instrument", "table", {"class": "Bench"}, "write FILE.py:NAME"),
    ("fmu", "inputs", {"name": "U"}, "has no input 'U' (it has u)"),
    ("fmu", "table", {"parameters": {"mass": 1}}, "no parameter 'mass' (it has gain, breaks_at,"),
    ("fmu", "table", {"parameters": {"stages": 1.5}}, "takes a whole number, not 1.5"),
    ("fmu", "table", {"parameters": {"u": 1}}, "cannot also be held"),
    ("fmu", "table", {"changes": [{"time": 9, "parameter": "loud", "value": 2}]}, "true or false"),
    ("fmu", "table", {"plant": "rig.toml"}, "is not an FMU"),
]


@pytest.mark.parametrize(("rig", "where", "changes", "message"), WRONG, indirect=["rig"])
def test_a_wrong_scenario_exits_2(rig, capsys, where, changes, message):
    (rig.table if where == "table" else rig.inputs[0]).update(changes)
    assert main(["run", saved(rig, controller={"kind": "manual"})]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rig", "module", "extra"),
    [("fmu", "fmpy", "fmi"), ("modbus-tcp", "pymodbus", "modbus"), ("sim", "distributed", "dask")],
    indirect=["rig"],
)
def test_a_missing_extra_gives_its_install_command(rig, monkeypatch, capsys, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    command = ["sweep", "--dask", "unused"] if extra == "dask" else ["run"]
    assert main([*command, saved(rig, controller={"kind": "manual"})]) == 2
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err


def test_an_fmu_behind_serve(fmu):
    command = [SVMPC, "serve", fmu, "--zmq", "tcp://127.0.0.1:*", "--lockstep", "--period", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with closing(ZmqDevice(server.stdout.readline().strip())) as device:
                assert device.open() == ("Lag", 1, 2, True)
                device.arm(SAFE, None)
                device.write(np.array([10.0]), PATIENCE)
                assert device.read(PATIENCE) == pytest.approx([3, 10 * (1 - math.exp(-0.5))])
        finally:
            server.terminate()
    assert server.returncode == 143


@on("fmu")
def test_an_fmu_in_a_sweep(rig, capsys):
    path = saved(rig, duration=20, controller={"kind": "manual", "value": 45})
    vary = ["--vary", "device.parameters.breaks_at=5,100,200", "--seeds", "1", "--jobs", "1"]
    assert main(["sweep", path, *vary, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["stop_reasons"] == {"plant": 1, "done": 2}
