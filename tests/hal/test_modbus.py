"""Modbus devices with quirks. Their frames are made here from the specification's description."""

import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from select import select
from threading import Event, Thread

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.hal import DeviceError
from svmpc.hal.drivers.modbus import ModbusDevice, Rtu
from svmpc.hal.drivers.registers import Register
from svmpc.plants import Signal
from svmpc.tools.parts import build
from svmpc.tools.running.claims import claimed
from svmpc.tools.scenario import dump, from_tables

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs ptys")

PATIENCE = 10
each_line = pytest.mark.parametrize("unit", ["tcp", "rtu"], indirect=True)
over_tcp = pytest.mark.parametrize("unit", ["tcp"], indirect=True)
over_rtu = pytest.mark.parametrize("unit", ["rtu"], indirect=True)


def crc(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return struct.pack("<H", value)


class Unit:
    """It refuses the functions that it `lacks`, or if `rude`, ignores them."""

    def __init__(self, stack, line):
        self.stack, self.words, self.bits = stack, [0] * 16, [0] * 16
        self.lacks, self.rude, self.pause, self.mute = set(), False, 0.0, False
        self.lose = self.hang_up = 0  # requests
        self.heard, self.states, self._answered = [], [], 0.0
        if line == "tcp":
            self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            self.table = {"host": "127.0.0.1", "port": self.listener.getsockname()[1]}
            self._ends = [self.listener]
        else:
            near, far = (stack.enter_context(open(x, "r+b", 0)) for x in os.openpty())  # noqa: SIM115
            self.table, self.listener = {"port": os.ttyname(far.fileno()), "baud": 115200}, None
            self._ends = [near]
        self._done, thread = Event(), Thread(target=self._serve)
        thread.start()
        stack.callback(lambda: [end.close() for end in self._ends])
        stack.callback(thread.join)
        stack.callback(self._done.set)

    def scenario(self, *registers, sensor=None, high=100, **keys):
        inputs = [
            {"name": f"u{i}", "min": 0, "max": high, "safe": 0, "register": register}
            for i, register in enumerate(registers or [word(0)])
        ]
        output = {"name": "y", "range": [0, 100], "trip": "none", "setpoint": 1}
        return from_tables(
            {
                "period": 0.05,
                "device": {"kind": "modbus", "watchdog": "none"} | self.table | keys,
                "inputs": inputs,
                "outputs": [output | {"register": sensor or word(9)}],
                "controller": {"kind": "manual", "value": high},
            }
        )

    def armed(self, scenario):
        device = self.stack.enter_context(closing(build.device(scenario)))
        device.open()
        assert set(self.heard) <= {1, 2, 3, 4}
        device.arm(np.zeros(len(scenario.inputs)), None)
        return device

    def _serve(self):
        while not self._done.is_set():
            for end in select(self._ends, [], [], 0.005)[0]:
                if end is self.listener:
                    self._ends.append(end.accept()[0])
                elif not self.listener:
                    frame = end.read(256)
                    if crc(frame[:-2]) == frame[-2:] and (answer := self._answer(frame[1:-2])):
                        end.write(frame[:1] + answer + crc(frame[:1] + answer))
                elif not self._take(end):
                    self._ends.remove(end)
                    end.close()

    def _take(self, end):
        with suppress(OSError):
            if self.hang_up or not (head := end.recv(7)):
                self.hang_up = max(self.hang_up - 1, 0)
                return False
            if answer := self._answer(end.recv(head[5] - 1)):
                end.send(head[:5] + bytes([len(answer) + 1, head[6]]) + answer)
            return True

    def _answer(self, request):
        function, address, count = struct.unpack(">BHH", request[:5])
        self.heard.append(function)
        lacking, self.lose = function in self.lacks | {8}, self.lose - 1
        early = time.perf_counter() < self._answered + self.pause
        if self.lose >= 0 or early or (lacking and self.rude):
            return None
        answer = bytes([function | 0x80, 1]) if lacking else self._act(request, address, count)
        self._answered = time.perf_counter()
        return None if self.mute else answer

    def _act(self, request, address, count):
        function, span = request[0], slice(address, address + count)
        if function <= 2:
            bits = np.packbits(self.bits[span], bitorder="little").tobytes()
            return bytes([function, len(bits)]) + bits
        if function <= 4:
            return struct.pack(f">BB{count}H", function, 2 * count, *self.words[span])
        if function == 5:
            self.bits[address] = {0xFF00: 1, 0: 0}[count]
        elif function == 6:
            self.words[address] = count
        elif function == 15:
            self.bits[span] = [request[6] >> i & 1 for i in range(count)]
        else:
            self.words[span] = struct.unpack(f">{count}H", request[6:])
        self.states.append(self.words.copy())
        return request[:5]


@pytest.fixture
def unit(request, monkeypatch):
    monkeypatch.setattr("svmpc.hal.connected._BOOT", 0.0)
    with ExitStack() as stack:
        yield Unit(stack, request.param)


def word(address, kind="uint16", **keys):
    return {"address": address, "type": kind} | keys


def single(words):
    return struct.unpack(">f", struct.pack(">2H", *words[:2]))[0]


MAPS = {"lone": [word(0)], "neighbours": [word(0), word(1)], "float": [word(0, "float32")]}


@each_line
@pytest.mark.parametrize("lacks", [6, 16])
@pytest.mark.parametrize("registers", MAPS)
def test_the_run_its_stop_and_the_guards_work_with_either_write(unit, lacks, registers):
    unit.lacks, scenario = {lacks}, unit.scenario(*MAPS[registers])
    device, u = unit.armed(scenario), np.full(len(scenario.inputs), 70.0)
    assert list(device.write(u, PATIENCE)) == list(u)
    assert (single(unit.words) if registers == "float" else unit.words[len(u) - 1]) == 70
    running, unit.heard = unit.words.copy(), []
    assert device.stop(PATIENCE)
    assert not any(unit.words) and lacks not in unit.heard
    device.close()
    unit.words = running
    with closing(build.device_to_stop(scenario)) as guard:
        assert guard.stop(PATIENCE) and not any(unit.words)


@each_line
def test_a_write_function_that_is_ignored_is_given_up(unit):
    unit.lacks, unit.rude, scenario = {6}, True, unit.scenario()
    device = unit.armed(scenario)
    assert device.write(np.array([70.0]), 0.05) is None
    assert device.write(np.array([70.0]), PATIENCE) == [70]
    device.close()
    with closing(build.device_to_stop(scenario)) as guard:
        assert guard.stop(0.4) and not any(unit.words)


@over_tcp
def test_silence_splits_no_value_but_the_key_does(unit):
    unit.lacks, unit.rude = {16}, True
    device = unit.armed(unit.scenario(word(0, "float32")))
    assert [device.write(np.array([70.1]), 0.02) for _ in range(2)] == [None, None]
    assert not unit.states
    unit.heard = []
    device = unit.armed(unit.scenario(word(0, "float32"), writes="Single"))
    assert device.write_time(1.0) == 2
    for u in (70.1, 100, 33.3, 0):
        assert device.write(np.array([u]), PATIENCE) == [single(unit.words)] == [np.float32(u)]
    assert all(0 <= single(each) <= 100 for each in unit.states)


@given(
    st.sampled_from(["float32", "float64", "int32"]),
    st.sampled_from(["big", "little"]),
    st.lists(st.floats(0, 100), min_size=2, max_size=2),
)
def test_a_value_written_word_by_word_stays_within_round_bounds(kind, order, values):
    register = Register(0, kind, scale=1e-3 if kind == "int32" else 1, word_order=order)
    bounds = Signal("u", 0, 131.071 if kind == "int32" else 100)
    words, wanted = (register.encode(each, bounds) for each in values)
    old, new = ({("holding", at): x for at, x in enumerate(each)} for each in (words, wanted))
    for at in register.order_of_writes(old, new, bounds):
        words[at] = wanted[at]
        assert 0 <= register.decode(words) <= bounds.high + 1e-9
    assert (words, at) == (wanted, len(words) - 1)


@each_line
def test_every_word_of_a_stop_is_sent_when_answers_are_lost(unit):
    unit.lacks = {16}
    device = unit.armed(unit.scenario(word(0, "float32", word_order="little"), word(4)))
    device.write(np.array([70.1, 70]), PATIENCE)
    unit.mute = True
    assert device.write(np.array([70.1, 70]), 0.02) is None
    assert not device.stop(0.3)
    assert not any(unit.words)


@each_line
def test_a_pause_is_found_before_arming(unit):
    unit.pause = 0.008
    device = unit.armed(unit.scenario(word(0), word(4)))
    assert 0.008 < device.pause < 0.1
    for u in (10, 20):
        assert device.read(PATIENCE) == [0]
        assert list(device.write(np.full(2, u), PATIENCE)) == [u, u]
    assert device.stop(PATIENCE) and not any(unit.words)
    assert not device.counts


@over_tcp
def test_the_guard_is_told_the_pause_and_does_not_rely_on_a_heartbeat(unit, tmp_path):
    unit.pause, unit.lacks = 0.004, {16}
    scenario = unit.scenario(word(0, "float32"), high=70.1, heartbeat=12, watchdog=5)
    scenario.period = 0.3
    (tmp_path / "rig.toml").write_bytes(dump(scenario))
    command = [sys.executable, "-c", "from svmpc.tools import run; run('rig.toml')"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as host:
        while not unit.words[12] and host.poll() is None:
            time.sleep(0.01)
        host.kill()
        assert "is now safe" in host.stderr.read()
    assert unit.words[:2] == [0, 0]


@over_tcp
def test_two_runs_may_share_a_unit_but_no_register(unit):
    with claimed(unit.scenario(word(0))), claimed(unit.scenario(word(1))):
        result = tools.run(unit.scenario(word(1), host="localhost"))
    assert (result.summary["stop_reason"], unit.heard) == ("busy", [])


@over_tcp
def test_a_wide_value_claims_each_of_its_registers(unit):
    with claimed(unit.scenario(word(0, "float32"))), claimed(unit.scenario(word(2))):
        assert tools.run(unit.scenario(word(1))).summary["stop_reason"] == "busy"


@over_tcp
def test_a_claim_holds_whatever_the_temporary_folder(unit, tmp_path, monkeypatch):
    with claimed(unit.scenario(word(0))):
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        assert tools.run(unit.scenario(word(0))).summary["stop_reason"] == "busy"


@each_line
def test_a_stop_gets_through_more_requests_than_one_attempt_has_time_for(unit):
    unit.pause, unit.lacks, unit.words = 0.015, {16}, [7] * 16
    scenario = unit.scenario(*map(word, range(12)), pause=0.02)
    with closing(build.device_to_stop(scenario)) as guard:
        guard._stop_attempt = 0.15
        assert guard.stop(PATIENCE) and not any(unit.words[:12])


@over_tcp
def test_a_device_that_needs_no_pause_gets_none(unit):
    assert unit.armed(unit.scenario()).pause == 0


@over_tcp
def test_a_closed_connection_is_dialled_again(unit):
    device = unit.armed(unit.scenario())
    unit.hang_up = 1
    assert device.write(np.array([70.0]), PATIENCE) == [70] == unit.words[:1]
    unit.hang_up = 2
    assert device.read(PATIENCE) is None
    assert device.read(PATIENCE) == [0]
    assert device.counts["reconnects"] == 3


@over_rtu
@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("sensor", [word(9), word(9, table="input")])
def test_lost_frames_cost_only_their_own_exchanges(unit, lost, sensor):
    unit.rude = True
    device, answered = unit.armed(unit.scenario(sensor=sensor)), []
    device.write(np.zeros(1), PATIENCE)
    unit.lose = lost
    for k in range(3):
        unit.words[9] = k
        answered += [device.read(0.1) == [k], device.write(np.array([k]), 0.1) == [k]]
    assert answered == [False] * lost + [True] * (6 - lost)


class Wire:
    """An RTU line on a virtual clock. A read's answer holds the number of its request."""

    def __init__(self, delays):
        self.delays, self.time, self.sent, self.coming = iter(delays), 0.0, 0, []

    def send(self, frame):
        self.sent, count = self.sent + 1, frame[5]
        body = (
            frame[:6] if frame[1] == 6 else frame[:2] + bytes([2 * count, *[0, self.sent] * count])
        )
        if (delay := next(self.delays, 0.001)) is not None:
            self.coming.append((self.time + delay, body + crc(body)))

    def read(self, timeout):
        if self.coming and self.coming[0][0] <= self.time + timeout:
            due, frame = self.coming.pop(0)
            self.time = max(self.time, due)
            return frame
        self.time += timeout
        return b""


@given(st.lists(st.none() | st.floats(0.001, 0.9), max_size=12), st.lists(st.booleans()))
def test_no_mix_of_late_and_lost_answers_gives_a_stale_reading(delays, writes):
    wire, u = Wire(delays), Signal("u", 0, 100, rest=0)
    device = ModbusDevice(Rtu("line"), [(u, Register(0, "uint16"))], [Register(9, "uint16")])
    device._master._line, device._master._gap, device._connected = wire, 0.0, True
    device._spans[0]._proved, device._master._active_at = True, 0.0
    device.arm(np.zeros(1), None)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("driver", "modbus_master"):
            patch.setattr(f"svmpc.hal.drivers.{module}.perf_counter", lambda: wire.time)
        for write in [*writes[:20], *[False] * 30]:
            y = device.read(0.1)
            assert y is None or y == [wire.sent]
            if write:
                device.write(np.ones(1), 0.1)
    assert y is not None


@each_line
@pytest.mark.parametrize("lacks", [5, 15])
def test_coils_and_discrete_inputs(unit, lacks):
    unit.lacks, unit.bits[9] = {lacks}, 1
    coils = [{"address": at, "table": "coil", "scale": 100} for at in (0, 1, 3)]
    device = unit.armed(unit.scenario(*coils, word(0), sensor={"address": 9, "table": "discrete"}))
    assert device.read(PATIENCE) == [1]
    assert list(device.write(np.array([20.0, 80, 100, 7]), PATIENCE)) == [0, 100, 100, 7]
    assert (unit.bits[:4], unit.words[0]) == ([0, 1, 0, 1], 7)
    assert device.stop(PATIENCE) and not any(unit.bits[:4])


@over_tcp
@pytest.mark.parametrize(
    ("register", "message"),
    [
        ({"address": 0}, "register.type: is missing"),
        ({"address": 0, "table": "coil"}, "do not fit bool"),
        ({"address": 0, "table": "discrete"}, "read-only"),
        (word(0, table="coil"), "cannot be uint16"),
        (word(0, "bool"), "cannot be bool"),
    ],
)
def test_a_wrong_bit_is_refused(unit, register, message):
    with pytest.raises(tools.ScenarioError, match=message):
        build.device(unit.scenario(register))


@over_rtu
def test_a_silent_device_suggests_even_parity(unit):
    unit.mute, device = True, build.device(unit.scenario())
    device.patience = 0.1
    with pytest.raises(DeviceError, match='parity = "even"'):
        device.open()
