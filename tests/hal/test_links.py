import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.hal import DeviceError, Faults, SerialDevice, Server, SimDevice, ZmqDevice, served
from svmpc.hal.wire.protocol import (
    MAX_FRAME,
    MAX_SEQUENCE,
    Lines,
    decode,
    encode,
    numbers,
    template,
)
from svmpc.hal.wire.serial_link import Pty
from svmpc.plants import PLANTS, Signal, Simulation

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs ptys and POSIX signals")

DEVICES = {"zmq": ZmqDevice, "serial": SerialDevice}
SAFE, PATIENCE = np.array([0.25]), 10
each_link = pytest.mark.parametrize("link", DEVICES)
seeded = settings(derandomize=True, deadline=None, database=None)


def joint():
    return Simulation(PLANTS["flexible-joint"], 0.002, noise=0.01)


def trajectory(device, samples=300):
    device.arm(SAFE, 5.0)
    rows = []
    for k in range(samples):
        y = device.read(PATIENCE)
        if k % 7 == 0:
            np.testing.assert_array_equal(device.read(PATIENCE), y)
        rows.append([*y, *device.write(np.nan_to_num(1.1 - 3 * y), PATIENCE)])
    return np.array(rows)


@contextmanager
def connected(link, **faults):
    events = []
    where = {"pty": True} if link == "serial" else {"zmq": "tcp://127.0.0.1:*"}
    note = lambda u, reason: events.append((u[0], reason))  # noqa: E731
    server = Server(joint(), lockstep=True, faults=Faults(**faults), on_apply=note, **where)
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        with closing(DEVICES[link](server.address)) as device:
            device.open()
            yield device, events
    finally:
        server.shutdown()
        thread.join()


def cause(call, *arguments):
    with pytest.raises(DeviceError) as caught:
        call(*arguments)
    return caught.value.cause


@each_link
def test_a_bad_link_gives_the_in_process_trajectory(link):
    with connected(link, loss=0.05, corruption=0.05, delay=2e-4, jitter=2e-4) as (device, _):
        np.testing.assert_array_equal(trajectory(device), trajectory(SimDevice(joint())))
        assert device.counts["retries"] and device.counts["damaged"]


@each_link
def test_reset_and_watchdog(link):
    with connected(link, reset_at=0.01) as (device, events):
        assert cause(trajectory, device, 6) == "reset"
        assert events[-1] == (0, "reset")
        device.arm(SAFE, 0.2)
        while events[-1] != (0.25, "watchdog"):
            time.sleep(0.01)
        assert cause(device.write, SAFE, PATIENCE) == "watchdog"


@each_link
def test_a_stop_outlasts_a_disconnection(link):
    with connected(link, disconnect_at=0.01, disconnect_for=0.7) as (device, events):
        trajectory(device, 4)
        assert device.write(SAFE, 0.2) is None
        assert device.stop(PATIENCE)
        assert events[-1] == (0.25, "stop")


@each_link
def test_a_new_host_cannot_arm_but_can_stop(link):
    with connected(link) as (first, events), closing(DEVICES[link](first.address)) as second:
        trajectory(first, 2)
        if link == "serial":
            assert cause(second.open) == "link"
        first.close()
        second.open()
        assert cause(second.arm, SAFE, 1.0) == "busy"
        assert second.stop(PATIENCE)
        assert events[-1] == (0.25, "stop")


@pytest.mark.parametrize(
    ("lockstep", "early_read", "offered", "requests"),
    [
        (True, 0, True, b"XXX"),
        (True, 0, False, b"XWRWRW"),
        (False, 0, True, b"WRWRW"),
        (False, PATIENCE, True, b"XXX"),
        (False, 1e-9, True, b"XRXRX"),
    ],
)
def test_a_sample_is_one_exchange_where_that_is_allowed(lockstep, early_read, offered, requests):
    server, heard = Server(joint(), pty=True, lockstep=lockstep), {}
    answer = server._responder.answer

    def overhear(body, *rest):
        heard[body] = body[:1]  # a repeat counts once
        return answer(body if offered else body.replace(b"X", b"Q"), *rest)

    server._responder.answer = overhear
    device = SerialDevice(server.address, early_read=early_read)
    with ThreadPoolExecutor(1) as pool, closing(device):
        pool.submit(server.serve_forever)
        try:
            device.open()
            device.arm(SAFE, None)
            for u in (0.1, 0.2, 0.3):
                assert np.isfinite(device.read(PATIENCE)).all()
                assert device.write(np.array([u]), PATIENCE) == [u]
        finally:
            server.shutdown()
    assert b"".join(heard.values()) == b"HRGR" + requests


def test_another_hosts_reads_leave_a_command_fresh():
    with connected("zmq") as (first, _), closing(ZmqDevice(first.address)) as second:
        first.arm(SAFE, None)
        assert second.open().name == "flexible-joint"
        assert (first.busy, second.busy) == (False, True)
        for u in (0.5, 0.6):
            first.read(PATIENCE), second.read(PATIENCE)
            assert first.write(np.array([u]), PATIENCE) == [u]


def test_zeromq_over_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    server = Server(joint(), zmq="tcp://[::1]:*")
    with ThreadPoolExecutor(1) as pool, closing(ZmqDevice(server.address)) as device:
        pool.submit(server.serve_forever)
        try:
            assert device.open().name == "flexible-joint"
        finally:
            server.shutdown()


def test_sensor_faults():
    with connected("serial", nan=0.1, spike=0.1, stuck_at=0.4, nan_at=0.5) as (device, _):
        y = trajectory(device)[:, 0]
    assert 5 < np.isnan(y[:200]).sum() < 40
    assert 5 < ((y[:200] < -0.3) | (y[:200] > 1.1)).sum() < 40
    assert np.ptp(y[200:250]) == 0
    assert np.isnan(y[250:]).all()


@each_link
def test_a_served_process_outlives_ctrl_c_and_its_death_is_noticed(link):
    with pytest.raises(DeviceError, match="did not start"), served(dict, link, lockstep=True):
        pass
    signals = [Signal("x", 0, 2, rest=0)]
    rig = partial(SimpleNamespace, inputs=signals, outputs=signals, apply=len)
    with (
        served(partial(rig, read=partial(float, 1.5)), link, lockstep=False) as server,
        closing(DEVICES[link](server.address)) as host,
    ):
        host.open()
        os.kill(server.process.pid, signal.SIGINT)
        assert host.read(PATIENCE)[0] == 1.5
        server.process.kill()
        server.process.wait()
        assert host.read(0.05) is None if link == "zmq" else cause(host.read, 1) == "link"
        with closing(Pty()) as successor:  # it is likely to get the same number
            assert not host.stop(0.1)
            assert successor.read(0.0) == b""


SERVER = """
from svmpc.hal import Server
from svmpc.plants import Signal

class Rig:
    inputs, outputs = [Signal("u", 0, 1, rest=0)], [Signal("y", 0, 1)]
    def read(self): return 1 / (self.u != 1)
    def apply(self, u): self.u = u.item(); print(self.u, flush=True)

with Server(Rig(), pty=True) as server:
    print(server.address, flush=True)
    server.serve_forever()
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", None])
def test_a_server_leaves_its_instrument_safe(name):
    command = [sys.executable, "-c", f"import signal; signal.signal(1, signal.SIG_DFL)\n{SERVER}"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert process.stdout.readline() == "0.0\n"
        with closing(SerialDevice(process.stdout.readline().strip())) as device:
            device.open()
            device.arm(SAFE, None)
            device.write(np.ones(1), PATIENCE)
            if name:
                process.send_signal(getattr(signal, name))
            else:
                assert cause(device.read, PATIENCE) == "link"
        assert process.communicate(timeout=PATIENCE)[0].split() == ["1.0", "0.25"]
        assert process.returncode == (128 + getattr(signal, name) if name else 1)
    finally:
        process.kill()


@pytest.mark.parametrize(
    "bad", [{"loss": 1.5}, {"delay": math.inf}, {"nan_at": math.nan}, {"seed": 0.5}, {"spike": "1"}]
)
def test_bad_faults_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Faults(**bad)


def test_the_standard_check_value():
    assert encode(b"123456789") == b"123456789*29B1\n"


@seeded
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=19), st.integers(0, 10**6))
def test_numbers_round_trip_and_a_flipped_bit_is_noticed(values, bit):
    frame = encode((template(len(values)) % tuple(values))[1:])
    assert numbers(decode(frame)) == values
    damaged = bytearray(frame)
    damaged[bit // 8 % len(frame)] ^= 1 << bit % 8
    assert decode(bytes(damaged)) is None


@seeded
@given(st.lists(st.tuples(st.binary(), st.integers(1, 200))), st.integers(0, 9))
def test_any_stream_is_bounded_and_the_next_frame_is_found(chunks, cut):
    lines, frame = Lines(), b"\n" + encode(b"R 1")
    for chunk, copies in chunks:
        assert all(decode(line) in (None, b"") for line in lines.feed(chunk * copies))
        assert len(lines.partial) <= MAX_FRAME
    assert decode((lines.feed(frame[:cut]) + lines.feed(frame[cut:]))[-1]) == b"R 1"


@contextmanager
def scripted(before):
    """A device on a pty that sends `before(number)` ahead of each answer, a byte at a time."""

    def serve():
        while (line := link.receive(0.01)) is not None or not done.is_set():
            if line:
                command, number = decode(line).split()[:2]
                answer = b"H %b 1 1 1 realtime rig" if command == b"H" else b"Y %b 0.5"
                for byte in before(int(number)) + encode(answer % number):
                    link.send(bytes([byte]))

    with closing(Pty()) as link, closing(SerialDevice(link.address)) as device:
        done, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            yield device
        finally:
            done.set()
            thread.join()


def test_a_boot_banner_is_counted_and_passed_over():
    banners = [b"\xff\x00\xfe\r\nrig v1.2 ready\r\n" + b"=" * 600 + b"\n"]
    with scripted(lambda number: banners.pop() if banners else b"") as device:
        assert device.open() == ("rig", 1, 1, False)
        assert device.read(PATIENCE) == [0.5]
        assert device.counts["noise"] == 3


def test_late_and_repeated_frames_are_never_taken_for_the_answer():
    def before(number):
        older = [(number - back - 1) % MAX_SEQUENCE + 1 for back in (9, 1)]
        return b"".join(encode(b"Y %d 99" % each) for each in older)

    with scripted(before) as device:
        device.open()
        assert [device.read(PATIENCE)[0] for _ in range(5)] == [0.5] * 5
        assert device.counts["late"] >= 5 and device.counts["repeated"] >= 4


def test_a_stop_reaches_a_serial_port_that_comes_back(tmp_path):
    port = tmp_path / "ttyUSB"

    @contextmanager
    def plugged_in():
        server = Server(joint(), pty=True, lockstep=True)
        port.symlink_to(server.address)
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield
        finally:
            port.unlink()
            server.shutdown()
            thread.join()

    with closing(SerialDevice(str(port))) as device, ThreadPoolExecutor(1) as host:
        with plugged_in():
            device.open()
            trajectory(device, 2)
        assert cause(device.write, SAFE, PATIENCE) == "link"
        assert not device.stop(0.05)
        stop = host.submit(device.stop, PATIENCE)
        with plugged_in():
            assert stop.result()
        assert device.counts["reconnects"] == 1


def test_a_script_without_a_main_guard_serves_what_it_defines(tmp_path):
    (tmp_path / "script.py").write_text(
        "from svmpc.hal import ZmqDevice, served\n"
        "from svmpc.plants import Signal\n"
        "print('once')\n"
        "class Rig:\n"
        "    inputs = outputs = [Signal('x', 0, 9, rest=0)]\n"
        "    read, apply = lambda self: 7, lambda self, u: None\n"
        "with served(Rig, 'zmq', lockstep=False) as server:\n"
        "    (device := ZmqDevice(server.address)).open()\n"
        "    print(device.read(10), device.close())\n"
        "print(server.process.returncode)\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, timeout=30)
    assert (done.stdout, done.stderr) == (b"once\n[7.] None\n0\n", b"")


HOST = """
import os, signal
from functools import partial
from types import SimpleNamespace
from svmpc.hal import ZmqDevice, served
from svmpc.plants import Signal

signals = [Signal("x", 0, 1, rest=0)]
rig = partial(SimpleNamespace, inputs=signals, outputs=signals, apply=len, read=float)
with served(rig, "zmq", lockstep=False, on_apply=print) as server:
    device = ZmqDevice(server.address)
    device.open()
    device.arm([0.25], 0.5)
    device.write([1.0], 10)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_an_orphaned_server_goes_safe_and_leaves():
    # The server shares the output pipe, so this returns only when it has gone.
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True, timeout=30)
    assert done.stderr.splitlines() == ["[0.] start", "[1.] write", "[0.25] watchdog"]
