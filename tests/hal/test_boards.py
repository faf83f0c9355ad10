"""Opening a serial port: boards that boot, and ports with something else on them."""

import threading
import time
from contextlib import closing, contextmanager

import pytest
from svmpc.hal import DeviceError, SerialDevice, TclabDevice, connected
from svmpc.hal.wire.protocol import decode, encode
from svmpc.hal.wire.serial_link import Port, Pty
from svmpc.plants import Signal

termios = pytest.importorskip("termios")

BOOT = 0.3  # s; time here runs faster than a board's


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(connected, "_BOOT", BOOT)
    monkeypatch.setattr(connected, "_QUICK_ANSWER", 0.05)
    monkeypatch.setattr(connected.ConnectedDevice, "patience", BOOT + 0.25)


def kit(port):
    return TclabDevice(port, [Signal("Q1", 0, 100, rest=0)], ["T1"])


def firmware(line):
    """It answers both as a TCLab and as the sketch."""
    if body := decode(line):
        return encode(body + b" 1 1 1 realtime mega" * body.startswith(b"H"))
    return {b"VER": b"TCLab\r\n", b"SCAN": b"21\r\n21\r\n0\r\n0\r\n"}.get(line.strip(), b"")


@contextmanager
def board(answer):
    def serve():
        while not done.is_set():
            if (line := link.receive(0.005)) is not None:
                link.send(answer(line))

    with closing(Pty()) as link:
        done, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            yield link
        finally:
            done.set()
            thread.join()


@pytest.fixture
def mega(monkeypatch):
    """Opening its port restarts it, and a byte to its bootloader keeps that waiting for long."""
    up_at, opening = [0.0], Port.__init__

    def restart(*arguments):
        opening(*arguments)
        up_at[0] = time.monotonic() + BOOT / 2

    def answer(line):
        if time.monotonic() >= up_at[0]:
            return firmware(line)
        up_at[0] = time.monotonic() + 7
        return b""

    monkeypatch.setattr(Port, "__init__", restart)
    monkeypatch.setattr(Port, "has_reset_line", True)
    with board(answer) as link:
        yield link.address


@pytest.mark.parametrize("kind", [SerialDevice, kit])
def test_a_bootloader_is_left_in_peace(mega, kind):
    with closing(kind(mega)) as device:
        assert device.open()[1:3] == (1, 1)


def test_a_stop_that_opens_the_port_gets_past_the_bootloader(mega):
    with closing(SerialDevice(mega)) as device:
        assert device.stop(5)


@pytest.mark.parametrize("kind", [SerialDevice, kit])
@pytest.mark.parametrize(("text", "quote"), [(b"Grbl\r\n", "'Grbl'"), (b"\xf8", r"'\xf8")])
def test_another_answer_is_quoted(kind, text, quote):
    with board(lambda line: text) as link, pytest.raises(DeviceError) as caught:
        kind(link.address).open()
    assert f"only {quote}" in str(caught.value)


def test_a_tclab_at_9600_baud_is_recognised():
    def answer(line):
        return firmware(line) if termios.tcgetattr(link._far)[4] == termios.B9600 else b""

    with board(answer) as link, pytest.raises(DeviceError, match="answers only at 9600 baud"):
        kit(link.address).open()
