"""One set of raw-frame tests for every implementation of the device's side, then the sketch's own.

The frames are built here from the protocol's description, with none of the product's code.
"""

import binascii
import os
import random
import select
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import zmq
from svmpc.hal import DeviceError, SerialDevice, Server
from svmpc.plants import Signal

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")

HERE = Path(__file__).parent
SKETCH = HERE.parents[1] / "firmware" / "svmpc_device"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
SIMAVR = Path("/usr/include/simavr")
PACKAGES = "gcc gcc-avr avr-libc arduino-core-avr libsimavr-dev libelf-dev"
PATIENCE = 10


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """`build(edits)` compiles the sketch, and returns the command that runs it."""
    if not (
        shutil.which("avr-g++") and shutil.which("cc") and ARDUINO.is_dir() and SIMAVR.is_dir()
    ):
        pytest.skip(f"running the sketch needs Debian's {PACKAGES}")
    folder, core = tmp_path_factory.mktemp("firmware"), ARDUINO / "cores" / "arduino"
    avr = "avr-gcc -mmcu=atmega328p -DF_CPU=16000000L -DDECIMAL_DIG=9 -Os -ffunction-sections"
    avr = [*avr.split(), f"-I{core}", f"-I{ARDUINO}/variants/standard", f"-I{SKETCH}"]
    cpp = ["-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics"]
    in_c = "wiring wiring_analog wiring_digital hooks"
    in_cpp = "main Print HardwareSerial HardwareSerial0 abi"

    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    run(*avr, "-c", *(core / f"{name}.c" for name in in_c.split()))
    run(*avr, *cpp, "-c", *(core / f"{name}.cpp" for name in in_cpp.split()))
    run("cc", "-O2", f"-I{SIMAVR}", HERE / "board.c", "-lsimavr", "-o", "board")
    built = {}

    def compile_sketch(*edits):
        if edits not in built:
            text, name = (SKETCH / "svmpc_device.ino").read_text(), f"sketch{len(built)}"
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            (folder / f"{name}.cpp").write_text(text)
            strict = ["-Wall", "-Wextra", "-Werror", "-Wl,--gc-sections"]
            run(*avr, *cpp, *strict, f"{name}.cpp", *folder.glob("*.o"), "-lm", "-o", name)
            built[edits] = [folder / "board", folder / name]
        return built[edits]

    return compile_sketch


@contextmanager
def board(command, *bootloader):
    """Yields the port, and a list of (board's time, duty from 0 to 1) that grows as it runs."""
    import tty

    near, far = os.openpty()
    tty.setraw(far)
    os.set_blocking(near, False)
    duties = []
    command = [*command, str(near), *bootloader]
    process = subprocess.Popen(command, pass_fds=[near], stdout=subprocess.PIPE)

    def follow():
        for fields in map(bytes.split, process.stdout):
            if fields[:1] == [b"duty"]:
                duties.append((float(fields[1]), int(fields[2]) / 255))

    reader = threading.Thread(target=follow)
    reader.start()
    try:
        wait_for(lambda: duties)
        yield os.ttyname(far), duties
    finally:
        process.kill()
        reader.join()
        process.communicate()
        os.close(near)
        os.close(far)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def frame(body):
    body = body if isinstance(body, bytes) else body.encode()
    return body + b"*%04X\n" % binascii.crc_hqx(body, 0xFFFF)


class Wire:
    """`wire("R 1")` sends a frame and returns the fields of the answer."""

    def __init__(self, send, receive, duty, stream=True):
        self.send, self.receive, self.duty, self.stream = send, receive, duty, stream

    def answer(self):
        line = self.receive()
        assert line == frame(line[:-6])
        return line[:-6].decode()

    def __call__(self, body):
        self.send(frame(body))
        return self.answer()

    def applied(self, body):
        kind, number, value = self(body).split(" ")
        assert (kind, number) == ("A", body.split()[1])
        return float(value)

    def arm(self, number, watchdog=0, safe=0.2):
        assert self(f"R {number}").startswith(f"Y {number} ")
        assert self(f"G {number} {watchdog} {safe}") == f"G {number}"

    def settles_at(self, duty):
        wait_for(lambda: self.duty() == pytest.approx(duty, abs=1e-6))


@contextmanager
def on_port(path, duty):
    with open(os.open(path, os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as port:

        def receive():
            assert select.select([port], [], [], PATIENCE)[0]
            return port.readline()

        yield Wire(port.write, receive, duty)


class Heater:
    inputs = (Signal("duty", 0, 1, rest=0),)
    outputs = (Signal("volts", 0, 5),)

    def read(self):
        return 4 * self.duty

    def apply(self, u):
        self.duty = u[0]


@pytest.fixture(params=["zmq", "pty", "sketch"])
def wire(request):
    if request.param == "sketch":
        command = request.getfixturevalue("build")()
        with board(command) as (port, duties), on_port(port, lambda: duties[-1][1]) as wire:
            yield wire
        return
    heater = Heater()
    where = {"pty": True} if request.param == "pty" else {"zmq": "tcp://127.0.0.1:*"}
    server = Server(heater, **where)
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        if request.param == "pty":
            with on_port(server.address, lambda: heater.duty) as wire:
                yield wire
        else:
            with zmq.Context() as context, context.socket(zmq.REQ) as socket:
                socket.linger, socket.rcvtimeo = 0, PATIENCE * 1000
                socket.connect(server.address)
                yield Wire(socket.send, socket.recv, lambda: heater.duty, stream=False)
    finally:
        server.shutdown()
        thread.join()


def test_a_session(wire):
    assert wire("H 65535").split(" ")[:6] == ["H", "65535", "1", "1", "1", "realtime"]
    assert float(wire("R 1").removeprefix("Y 1 ")) == 0
    assert wire("W 1 0.6") == "E 1 unarmed"
    wire.arm(2)
    assert wire.duty() == 0
    for number, asked, applied in [(2, "6e-1", 0.6), (3, "7", 1), (4, "-1.5", 0), (5, ".8", 0.8)]:
        wire(f"R {number}")
        assert wire.applied(f"W {number} {asked}") == pytest.approx(applied, abs=1e-6)
        wire.settles_at(applied)
    assert wire("S 6") == wire("S 6") == "S 6"
    wire.settles_at(0.2)
    assert wire("W 5 .8") == "E 5 unarmed"
    assert wire("G 5 0 0.2") == "E 5 stale"


def test_repeats_and_stale_commands(wire):
    assert wire("G 1 0 0") == "E 1 stale"
    wire.arm(1)
    assert wire("G 1 0 0.2") == "G 1"
    assert wire("G 1 0 0.4") == "E 1 busy"
    assert wire("W 1 0.6") == wire("W 1 0.6")
    wire("R 2")
    assert wire("G 2 0 0.2") == "E 2 busy"
    assert wire("W 1 0.4") == "E 1 stale"
    assert wire("W 3 0.4") == "E 3 stale"
    wire.settles_at(0.6)


def test_a_write_with_a_read_is_fresh_only_after_the_latest_reading(wire):
    assert wire("X 1 0.6") == "E 1 unarmed"
    wire.arm(65535)
    for number, u in [(1, 0.6), (1, 0.6), (2, 0.8)]:
        kind, echo, applied, reading = wire(f"X {number} {u}").split(" ")
        assert (kind, int(echo), float(applied)) == ("Z", number, pytest.approx(u))
        assert 0 <= float(reading) <= 4
    for late in ["X 1 0.6", "X 2 0.4", "W 1 0.4", "X 4 0.4"]:
        assert wire(late) == f"E {late[2]} stale"
    wire.applied("W 2 0.4")
    wire("R 4")  # the host has given X 3 up
    assert wire("X 3 1") == "E 3 stale"
    wire.settles_at(0.4)


def test_the_watchdog(wire):
    wire("R 1")
    time.sleep(0.1)
    assert wire("G 1 1 0.2") == "E 1 stale"
    wire.arm(2, watchdog=300)
    wire.applied("W 2 0.6")
    wire.settles_at(0.6)
    wait_for(lambda: wire("W 2 0.6") == "E 2 watchdog")  # a repeat does not feed it
    wire.settles_at(0.2)
    wire("R 3")
    assert wire("W 3 0.6") == "E 3 watchdog"
    wire.arm(4)
    assert wire.applied("W 4 1") == 1


def test_the_inputs_are_reported_without_touching_the_session(wire):
    assert float(wire("I 9").removeprefix("U 9 ")) == 0
    wire.arm(1)
    wire("I 9")
    wire.applied("W 1 0.6")
    assert float(wire("I 10").removeprefix("U 10 ")) == pytest.approx(0.6)
    assert wire("I 11 0") == "E 11 arity"


def test_a_held_input_outlasts_the_stop_and_the_watchdog(wire):
    wire("R 1")
    for fields in ["hold 0", "0 holds", "0 Hold", "0 hol", "0 "]:
        assert wire(f"G 1 {fields}") == "E 1 value", fields
    wire.arm(1, safe="hold")
    assert wire("G 1 0 hold") == "G 1"
    assert wire("W 1 hold") == "E 1 value"
    wire.applied("W 1 0.6")
    assert wire("S 2") == "S 2"
    wire.settles_at(0.6)
    wire.arm(3, watchdog=200, safe="hold")
    wire.applied("W 3 0.4")
    wait_for(lambda: wire("W 3 0.4") == "E 3 watchdog")
    wire.settles_at(0.4)


def test_refusals(wire):
    wire("R 1")
    for fields in ["-1 0", "nan 0", "0 nan", "0 1.5", "x 0"]:
        assert wire(f"G 1 {fields}") == "E 1 value"
    assert wire("G 1 100") == "E 1 arity"
    wire.arm(1)
    for body in ["W 1", "W 1 0 0", "W 1  0", "R 1 0", "S 1 0"]:
        assert wire(body) == "E 1 arity"
    for value in ["nan", "inf", "-inf", "1e999", "0x1", "1_0", "1,5", "1e", "-", "\t1", "1.2.3"]:
        assert wire(f"W 1 {value}") == "E 1 value", value
    for body in ["Q 1", "w 1 0", "RR 1", "E 1 crc"]:
        assert wire(body) == "E 1 command"
    for body in ["", "R", "R 0", "R 65536", "R 4294967297", "R -1", "R 1x", "R  1"]:
        assert wire(body) == "E 0 command", body
    assert wire.duty() == 0


def test_damaged_frames_do_nothing(wire):
    wire.arm(1)
    good, longest = frame("W 1 1"), "W 1 0.6".ljust(506, "0")
    noise = random.Random(0).randbytes(600).replace(b"\n", b"")
    for line in [good.replace(b"1*", b"2*"), good[2:], b"\n", noise + good, frame(longest + "0")]:
        wire.send(line)
        assert wire.stream or wire.answer() == "E 0 crc"
    assert wire("H 7").startswith("H 7 ")
    assert wire.duty() == 0
    wire.send(frame(longest).replace(b"\n", b"\r\n"))
    assert wire.answer().startswith("A 1 0.6")


def test_the_sketch_in_closed_loop_and_after_the_host_falls_silent(build):
    with board(build()) as (port, duties), closing(SerialDevice(port)) as device:
        assert device.open() == ("arduino", 1, 1, False)
        device.arm(np.array([0.2]), 0.5)
        integral, errors = 0.0, []
        for _ in range(80):
            errors.append(2.5 - device.read(PATIENCE)[0])
            integral += 0.03 * errors[-1]
            assert device.write(np.array([0.1 * errors[-1] + integral]), PATIENCE) is not None
        assert np.abs(errors[-10:]).max() < 0.05
        assert duties[-1][1] == pytest.approx(2.5 / 4, abs=0.02)
        device.write(np.ones(1), PATIENCE)
        wait_for(lambda: duties[-1][1] == 0.2)
        assert duties[-2][1] == 1
        assert duties[-1][0] - duties[-2][0] == pytest.approx(0.5, abs=0.005)
        with pytest.raises(DeviceError) as caught:
            device.write(np.ones(1), PATIENCE)
        assert caught.value.cause == "watchdog"
        assert device.stop(PATIENCE)


def test_the_sketch_with_several_channels_and_any_magnitude(build):
    command = build(
        ("INPUTS = 1, OUTPUTS = 1", "INPUTS = 2, OUTPUTS = 5"),
        ("{0}, HIGHEST[INPUTS] = {1}", "{0, -9}, HIGHEST[INPUTS] = {1, 9}"),
        ("y[0] = ", "y[1] = -1.234567e-9, y[2] = 6.02e23, y[3] = NAN, y[4] = INFINITY, y[0] = "),
    )
    with board(command) as (port, _), closing(SerialDevice(port)) as device:
        assert device.open()[1:3] == (2, 5)
        device.arm(np.zeros(2), None)
        expected = [0, -1.234567e-9, 6.02e23, np.nan, np.nan]
        np.testing.assert_allclose(device.read(PATIENCE), expected, rtol=2e-6)
        np.testing.assert_allclose(device.write(np.array([0.4, -20]), PATIENCE), [0.4, -9])
        assert device.stop(PATIENCE) and device.can_hold()
        device.arm(np.array([np.nan, 3]), None)
        device.write(np.array([0.6, 1]), PATIENCE)
        assert device.stop(PATIENCE)
        np.testing.assert_allclose(device.read_inputs(PATIENCE), [0.6, 3])


def test_a_hung_sketch_restarts_at_its_safe_values_even_behind_the_old_bootloader(build):
    command = build(("y[0] = ", "while (OCR1A == 153 && TCCR1A & _BV(COM1A1)) {}\n  y[0] = "))
    old = ARDUINO / "bootloaders/atmega/ATmegaBOOT_168_atmega328.hex"
    with board(command, old) as (port, duties), closing(SerialDevice(port)) as device:
        device.open()
        device.arm(np.zeros(1), None)
        device.write(np.array([0.6]), PATIENCE)
        assert device.read(0.1) is None
        wait_for(lambda: [duty for _, duty in duties] == [0, 0.6, 0])
        with pytest.raises(DeviceError, match="it was reset"):
            device.write(np.ones(1), PATIENCE)


def test_the_sketch_lets_the_core_reset_it_for_an_upload(build):
    touch = (
        "y[0] = ",
        "if (OCR1A == 153) wdt_enable(WDTO_120MS);\n  y[0] = ",
    )  # as the core does
    command = build(touch, ("<Arduino.h>", "<Arduino.h>\n#include <avr/wdt.h>"))
    with board(command) as (port, duties), on_port(port, lambda: duties[-1][1]) as wire:
        wire.arm(1)
        wire.applied("W 1 0.6")
        wire.settles_at(0.6)
        wire("R 2")
        wire.settles_at(0)
