"""One Modbus request and its own answer, within a deadline. pymodbus makes and parses the frames.

Its clients are not used, since their timeouts restart with each piece of an answer, and over RTU
they take a late answer for the next request's.
"""

import logging
import math
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from select import select
from time import perf_counter
from typing import Any, NamedTuple

from pymodbus import ModbusException
from pymodbus.framer.base import FramerRTU, FramerSocket
from pymodbus.pdu import ModbusPdu, PDUexception

from ..device import DeviceError
from ..wire.serial_link import Port
from .driver import time_left

REQUEST: dict[str, Any] = {"is_request": True, "dev_id": 0}  # a master fills in the id
ILLEGAL_FUNCTION = 1
_REFUSALS = {  # by exception code
    ILLEGAL_FUNCTION: "illegal function. Check its `table`, and the device's `writes`",
    2: "illegal address. Check its `table`; addresses count from 0",
    3: "illegal value. Check its type, scale and bounds",
    4: "device failure",
}
_PASSING = (5, 6, 10, 11)  # exception codes: busy, or a gateway that got no answer
_EXCEPTION = 0x80  # set in the function code of a refusal
_BIT_READS, _WORD_READS = (1, 2), (3, 4)  # function codes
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


def frame_gap(baud: int) -> float:
    return max(_GAP_BITS / baud, _LEAST_GAP)


class RefusalError(DeviceError):
    def __init__(self, address: str, request: ModbusPdu, code: int) -> None:
        reason = _REFUSALS.get(code, f"exception {code}")
        super().__init__("protocol", f"{address} refused register {request.address}: {reason}")
        self.code = code


class _Socket:
    def __init__(self, where: Tcp, timeout: float) -> None:
        self._socket = socket.create_connection(where, timeout)
        self.peer = Tcp(*self._socket.getpeername()[:2])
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


class Master(ABC):
    address: str
    advice: str  # for a device that never answers
    port: Port | None = None
    pause = 0.0  # s between an answer and the next request
    _gap = 0.0  # s; the least pause
    _framer: FramerRTU | FramerSocket
    _line: _Socket | Port

    def __init__(self, device_id: int, counts: Counter[str]) -> None:
        self._id, self._counts, self._buffer = device_id, counts, b""
        self._active_at = perf_counter()  # when a frame last went or came, or may have

    @abstractmethod
    def connect(self, deadline: float) -> None: ...

    @abstractmethod
    def _exchange(self, request: ModbusPdu, deadline: float, urgent: bool) -> ModbusPdu: ...

    def ask(self, request: ModbusPdu, deadline: float, urgent: bool = False) -> ModbusPdu:
        """An `urgent` request is sent even if its answer could not be trusted."""
        answer = self._exchange(request, deadline, urgent)
        if not isinstance(answer, PDUexception):
            return answer
        if answer.exception_code in _PASSING:
            raise TimeoutError
        raise RefusalError(self.address, request, answer.exception_code)

    def rest(self, deadline: float = math.inf) -> None:
        """Wait until the device is ready for a request."""
        ready = self._active_at + max(self.pause, self._gap)
        if (left := min(ready, deadline) - perf_counter()) > 0:
            time.sleep(left)
            time_left(deadline)

    def close(self) -> None:
        self._buffer = b""
        self._line.close()

    def _send(self, request: ModbusPdu) -> None:
        request.dev_id = self._id
        self._line.send(self._framer.buildFrame(request))
        self._active_at = perf_counter()

    def _next_frame(self, deadline: float) -> ModbusPdu:
        while True:
            try:
                used, answer = self._framer.handleFrame(self._buffer, 0, 0)  # 0: from any id
            except ModbusException:
                used, answer = len(self._buffer), None
            self._buffer = self._buffer[used:][-2 * _LONGEST_FRAME :]
            if answer:
                self._active_at = perf_counter()
                return answer
            if used:
                self._counts["damaged"] += 1
            self._buffer += self._line.read(time_left(deadline))


class TcpMaster(Master):
    """An answer repeats its request's transaction id.

    A connection that closes is dialled again. Until that succeeds, requests go unanswered.
    """

    advice = "check `device_id`"

    def __init__(self, where: Tcp, device_id: int, counts: Counter[str]) -> None:
        super().__init__(device_id, counts)
        self.address, self._where = f"{where.host}:{where.port}", where
        self._framer, self._number, self._dropped = FramerSocket(False, None), 0, False

    def connect(self, deadline: float) -> None:
        self._line = line = _Socket(self._where, time_left(deadline))
        self._where, self._dropped = line.peer, False  # looking a name up has no deadline

    def _exchange(self, request: ModbusPdu, deadline: float, urgent: bool) -> ModbusPdu:
        request.transaction_id = self._number = self._number % 65535 + 1
        for _ in range(2):  # a close shows only in use, and every request is safe to repeat
            self.rest(deadline)
            try:
                if self._dropped:
                    self.connect(deadline)
                    self._counts["reconnects"] += 1
                self._send(request)
                return self._answer(request, deadline)
            except TimeoutError:
                raise
            except OSError:
                self.close()
                self._dropped = True
        raise TimeoutError

    def _answer(self, request: ModbusPdu, deadline: float) -> ModbusPdu:
        wanted = request.function_code, self._id, request.transaction_id
        while True:
            answer = self._next_frame(deadline)
            if (_function(answer), answer.dev_id, answer.transaction_id) == wanted:
                return answer
            self._counts["late"] += 1


class _Owed(NamedTuple):
    function: int
    shape: int | None
    until: float


class RtuMaster(Master):
    """Answers have no numbers, but come in order, and show a function and a size or an address.

    So an answer settles the oldest request that it fits, and all before that. A request waits only
    while an answer just like its own may still come. Then one of the `fences`, a read that looks
    different, clears the way.
    """

    def __init__(
        self, where: Rtu, device_id: int, counts: Counter[str], fences: Sequence[ModbusPdu]
    ) -> None:
        super().__init__(device_id, counts)
        self.address, self._where, self._fences = where.port, where, fences
        self.advice = "check `device_id`, `baud`, `parity` and the wiring"
        if where.parity != "E":
            self.advice += '. Modbus devices default to parity = "even"'
        self._framer = FramerRTU(False, None)
        self._gap = frame_gap(where.baud)
        self._owed: list[_Owed] = []

    def connect(self, deadline: float) -> None:
        port, baud, parity, stop_bits = self._where
        self._line = self.port = Port(port, baud, self._counts, parity=parity, stopbits=stop_bits)

    def _exchange(self, request: ModbusPdu, deadline: float, urgent: bool) -> ModbusPdu:
        if urgent and self._doubt_until(request):
            self._send_and_wait(request, deadline)
        while until := self._doubt_until(request):
            fence = next(each for each in self._fences if _look(each) != _look(request))
            with suppress(TimeoutError):
                self._send_and_wait(fence, min(deadline, until))
            time_left(deadline)
        self._post(request, deadline)
        while True:
            answer = self._settle(deadline)
            if not self._owed:
                return answer
            self._counts["late"] += 1

    def _doubt_until(self, request: ModbusPdu) -> float:
        """Until when an older answer could pass for this request's, or 0."""
        self._owed = [each for each in self._owed if each.until > perf_counter()]
        return max((x.until for x in self._owed if x[:2] == _look(request)), default=0.0)

    def _send_and_wait(self, request: ModbusPdu, deadline: float) -> None:
        """Send, and wait for an answer that may be its own."""
        self._post(request, deadline)
        fitting = _look(request), (request.function_code, None)
        while _look(self._settle(deadline)) not in fitting and self._owed:
            self._counts["late"] += 1

    def _post(self, request: ModbusPdu, deadline: float) -> None:
        self.rest(deadline)
        while self._line.read(0.0):
            self._counts["late"] += 1
            self._active_at = perf_counter()
            time_left(deadline)
            self.rest(deadline)
        self._buffer = b""
        self._send(request)
        self._owed.append(_Owed(*_look(request), max(deadline, self._active_at) + _FORGOTTEN))

    def _settle(self, deadline: float) -> ModbusPdu:
        """The next answer to any request that is owed one."""
        while True:
            answer = self._next_frame(deadline)
            function, shape = _look(answer)
            fits = [(x.shape != shape, i) for i, x in enumerate(self._owed) if x[0] == function]
            if fits and answer.dev_id == self._id:
                del self._owed[: min(fits)[1] + 1]
                return answer
            self._counts["late"] += 1


def _function(frame: ModbusPdu) -> int:
    return frame.function_code & ~_EXCEPTION


def _look(frame: ModbusPdu) -> tuple[int, int | None]:
    """What a request and its answer have in common. A refusal shows only its function."""
    function = _function(frame)
    if frame.function_code & _EXCEPTION:
        return function, None
    if function in _BIT_READS:
        return function, math.ceil(frame.count / 8)
    if function in _WORD_READS:
        return function, frame.count
    return function, frame.address
