"""One Modbus request and its own answer, within a deadline. pymodbus makes and parses the frames.

Its clients are not used, since their timeouts restart with each piece of an answer, and over RTU
they take a late answer for the next request's.
"""

import logging
import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from select import select
from time import perf_counter
from typing import NamedTuple

from pymodbus import ModbusException
from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU
from pymodbus.pdu.diag_message import ReturnQueryDataRequest

from .driver import time_left
from .serial_link import Port

EXCEPTION = 0x80  # set in the function code of a refusal
_LONGEST_FRAME = 260  # bytes
_FORGOTTEN = 1.0  # s after which an RTU request is taken to have been lost
_GAP_BITS, _LEAST_GAP = 3.5 * 11, 1.75e-3  # the silence between RTU frames; s

# Without a handler, pymodbus reports bad frames on the terminal, which may block the loop.
logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class Tcp(NamedTuple):
    host: str
    port: int = 502


class Rtu(NamedTuple):
    port: str
    baud: int = 19200
    parity: str = "N"
    stop_bits: int = 1


class _Socket:
    def __init__(self, where: Tcp, timeout: float) -> None:
        self._socket = socket.create_connection(where, timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)

    def send(self, frame: bytes) -> None:
        self._socket.sendall(frame)

    def read(self, timeout: float) -> bytes:
        if not select((self._socket,), (), (), timeout)[0]:
            return b""
        if not (chunk := self._socket.recv(_LONGEST_FRAME)):
            raise OSError("the connection was closed")
        return chunk

    def close(self) -> None:
        with suppress(OSError):  # drop unsent commands, which could arrive after a stop
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.close()


class Master:
    _framer: FramerRTU | FramerSocket
    _line: _Socket | Port

    def __init__(self, device_id: int, counts: Counter[str]) -> None:
        self._id, self._counts, self._buffer = device_id, counts, b""

    def close(self) -> None:
        self._buffer = b""
        self._line.close()

    def _exchange(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        request.dev_id = self._id
        self._line.send(self._framer.buildFrame(request))
        wanted = request.function_code, self._id, request.transaction_id
        while True:
            answer = self._next_frame(deadline)
            if (answer.function_code & ~EXCEPTION, answer.dev_id, answer.transaction_id) == wanted:
                return answer
            self._counts["late"] += 1

    def _next_frame(self, deadline: float) -> ModbusPDU:
        while True:
            try:
                used, answer = self._framer.handleFrame(self._buffer, 0, 0)  # 0: from any id
            except ModbusException:
                used, answer = len(self._buffer), None
            self._buffer = self._buffer[used:][-2 * _LONGEST_FRAME :]
            if answer:
                return answer
            if used:
                self._counts["damaged"] += 1
            self._buffer += self._line.read(time_left(deadline))


class TcpMaster(Master):
    """An answer repeats its request's transaction id."""

    def __init__(self, where: Tcp, device_id: int, counts: Counter[str]) -> None:
        super().__init__(device_id, counts)
        self.address, self._where = f"{where.host}:{where.port}", where
        self._framer, self._number = FramerSocket(DecodePDU(False)), 0

    def connect(self, deadline: float) -> None:
        self._line = _Socket(self._where, time_left(deadline))

    def ask(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        request.transaction_id = self._number = self._number % 65535 + 1
        return self._exchange(request, deadline)


class RtuMaster(Master):
    """Answers have no numbers, but come in order.

    After a timeout, an echo request is a fence: once it is answered or refused, no older answer is
    on its way.
    """

    def __init__(self, where: Rtu, device_id: int, counts: Counter[str]) -> None:
        super().__init__(device_id, counts)
        self.address, self._where = where.port, where
        self._framer = FramerRTU(DecodePDU(False))
        self._gap = max(_GAP_BITS / where.baud, _LEAST_GAP)
        self._quiet_at = self._doubt_until = 0.0

    @property
    def in_doubt(self) -> bool:
        return perf_counter() < self._doubt_until

    def connect(self, deadline: float) -> None:
        port, baud, parity, stop_bits = self._where
        self._line = Port(port, baud, self._counts, parity=parity, stopbits=stop_bits)

    def ask(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        if self.in_doubt:
            with suppress(TimeoutError):
                fence = ReturnQueryDataRequest(message=b"\0\0")
                self._exchange(fence, min(deadline, self._doubt_until))
            time_left(deadline)
        self._doubt_until = max(deadline, perf_counter()) + _FORGOTTEN
        answer = self._exchange(request, deadline)
        self._doubt_until = 0.0
        return answer

    def tell(self, request: ModbusPDU, deadline: float) -> None:
        """Send without a fence, so that no answer can be trusted."""
        with suppress(TimeoutError):
            self._exchange(request, deadline)
        self._doubt_until = max(self._doubt_until, perf_counter() + _FORGOTTEN)

    def _exchange(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        time.sleep(max(self._quiet_at - perf_counter(), 0.0))
        while self._line.read(0.0):
            time_left(deadline)
            self._counts["late"] += 1
        self._buffer = b""
        answer = super()._exchange(request, deadline)
        self._quiet_at = perf_counter() + self._gap
        return answer
