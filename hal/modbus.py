"""Modbus TCP and RTU. pymodbus makes and parses the frames.

Its clients are not used, since their timeouts restart with each piece of an answer, and over RTU
they take a late answer for the next request's.
"""

import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from select import select
from time import perf_counter
from typing import NamedTuple

from pymodbus import ModbusException
from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU
from pymodbus.pdu import register_message as messages
from pymodbus.pdu.diag_message import ReturnQueryDataRequest

from ..plants import Signal
from .device import DeviceError
from .driver import Driver, time_left
from .registers import Bank, Register, check_map
from .serial_link import Port

_READS = {
    "holding": messages.ReadHoldingRegistersRequest,
    "input": messages.ReadInputRegistersRequest,
}
_REFUSALS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure"}
_PASSING = (5, 6, 10, 11)  # exception codes: busy, or a gateway that got no answer
_EXCEPTION = 0x80  # set in the function code of a refusal
_LONGEST_READ, _LONGEST_FRAME = 125, 260  # registers; bytes
_FORGOTTEN = 1.0  # s after which an RTU request is taken to have been lost
_GREETING = 1.0  # s for each attempt
_GAP_BITS, _LEAST_GAP = 3.5 * 11, 1.75e-3  # the silence between RTU frames; s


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


class ModbusDevice(Driver):
    """`heartbeat` is a holding register that counts the writes, for the PLC's watchdog."""

    def __init__(
        self,
        where: Tcp | Rtu,
        inputs: Sequence[tuple[Signal, Register]],
        outputs: Sequence[Register],
        device_id: int = 1,
        heartbeat: int | None = None,
    ) -> None:
        address = f"{where.host}:{where.port}" if isinstance(where, Tcp) else where.port
        super().__init__(address, [signal for signal, _ in inputs])
        check_map(inputs, outputs, heartbeat)
        self._where, self._id, self._heartbeat = where, device_id, heartbeat
        self._actuators, self._sensors, self._blocks = inputs, outputs, _blocks(outputs)
        self._framer = (FramerSocket if isinstance(where, Tcp) else FramerRTU)(DecodePDU(False))
        self._gap = max(_GAP_BITS / where.baud, _LEAST_GAP) if isinstance(where, Rtu) else 0.0
        self.write_cost = (len(inputs) + (heartbeat is not None)) / len(self._blocks)
        self._number = self._beat = 0
        self._buffer = b""
        self._quiet_at = self._doubt_until = 0.0

    def _connect(self, deadline: float) -> None:
        where, self._buffer = self._where, b""
        if isinstance(where, Tcp):
            self._line = _Socket(where, time_left(deadline))
        else:
            framing = {"parity": where.parity, "stopbits": where.stop_bits}
            self._line = Port(where.port, where.baud, self.counts, **framing)

    def _disconnect(self) -> None:
        self._line.close()

    def _silent(self) -> None:
        if isinstance(self._where, Tcp):  # TCP can take minutes to notice a dead connection
            self.close()

    def _greet(self, deadline: float) -> int:
        """Read the registers that will be written too: a wrong address should show now."""
        written = [register for _, register in self._actuators]
        written += [] if self._heartbeat is None else [Register(self._heartbeat, "uint16")]
        for block in (*self._blocks, *_blocks(written)):
            while True:
                attempt = perf_counter() + min(time_left(deadline), _GREETING)
                with suppress(TimeoutError):
                    words = self._fetch(*block, attempt)
                    self._beat = words.get(("holding", self._heartbeat), self._beat)
                    break
        return len(self._sensors)

    def _read(self, deadline: float) -> list[float]:
        words = {}
        for block in self._blocks:
            words |= self._fetch(*block, deadline)
        return [x.decode([words[x.table, at] for at in x.addresses]) for x in self._sensors]

    def _write(self, u: list[float], deadline: float) -> list[float]:
        applied = [self._set(i, value, deadline) for i, value in enumerate(u)]
        if self._heartbeat is not None:
            self._beat = self._beat % 32767 + 1  # it also fits a signed register
            self._store(self._heartbeat, [self._beat], deadline)
        return applied

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        failure = None
        if (doubt := self._doubt_until) > perf_counter():
            for i, value in enumerate(safe):  # unfenced, in case only the answers are being lost
                self._doubt_until = 0.0
                with suppress(DeviceError, TimeoutError):
                    self._set(i, value, perf_counter() + time_left(deadline) / (4 * len(safe)))
                doubt = max(doubt, self._doubt_until)
            self._doubt_until = doubt
        for i, value in enumerate(safe):
            try:
                self._set(i, value, perf_counter() + time_left(deadline) / (len(safe) - i))
            except (DeviceError, TimeoutError) as error:  # the others must still go safe
                failure = error
        if failure:
            raise failure

    def _set(self, i: int, value: float, deadline: float) -> float:
        signal, register = self._actuators[i]
        self._store(register.address, words := register.encode(value, signal), deadline)
        return register.decode(words)

    def _store(self, address: int, words: list[int], deadline: float) -> None:
        one, several = messages.WriteSingleRegisterRequest, messages.WriteMultipleRegistersRequest
        request = (one if len(words) == 1 else several)(address=address, registers=words)
        if self._ask(request, deadline).address != address:
            raise DeviceError("protocol", f"{self.address} confirmed another register")

    def _fetch(
        self, table: Bank, addresses: range, deadline: float
    ) -> dict[tuple[Bank, int | None], int]:
        request = _READS[table](address=addresses.start, count=len(addresses))
        if len(words := self._ask(request, deadline).registers) != len(addresses):
            raise DeviceError("protocol", f"{self.address} sent the wrong number of registers")
        return {(table, at): word for at, word in zip(addresses, words, strict=True)}

    def _ask(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        if isinstance(self._where, Rtu):
            # RTU answers have no numbers, but come in order. After a timeout, an echo request is
            # a fence: once it is answered or refused, no older answer is on its way.
            if perf_counter() < self._doubt_until:
                with suppress(TimeoutError):
                    fence = ReturnQueryDataRequest(message=b"\0\0")
                    self._exchange(fence, min(deadline, self._doubt_until))
                time_left(deadline)
            self._doubt_until = max(deadline, perf_counter()) + _FORGOTTEN
        answer = self._exchange(request, deadline)
        self._doubt_until = 0.0
        if answer.function_code & _EXCEPTION:
            if (code := answer.exception_code) in _PASSING:
                raise TimeoutError
            reason = _REFUSALS.get(code, f"exception {code}")
            message = f"{self.address} refused register {request.address}: {reason}"
            raise DeviceError("protocol", message)
        return answer

    def _exchange(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        if isinstance(self._where, Tcp):
            request.transaction_id = self._number = self._number % 65535 + 1
        else:
            time.sleep(max(self._quiet_at - perf_counter(), 0.0))
            while self._line.read(0.0):
                time_left(deadline)
                self.counts["late"] += 1
            self._buffer = b""
        request.dev_id = self._id
        self._line.send(self._framer.buildFrame(request))
        wanted = request.function_code, self._id, self._number
        while True:
            answer = self._next_frame(deadline)
            if (answer.function_code & ~_EXCEPTION, answer.dev_id, answer.transaction_id) == wanted:
                self._quiet_at = perf_counter() + self._gap
                return answer
            self.counts["late"] += 1

    def _next_frame(self, deadline: float) -> ModbusPDU:
        while True:
            try:
                used, answer = self._framer.handleFrame(self._buffer, 0, 0)
            except ModbusException:
                used, answer = len(self._buffer), None
            self._buffer = self._buffer[used:][-2 * _LONGEST_FRAME :]
            if answer:
                return answer
            if used:
                self.counts["damaged"] += 1
            self._buffer += self._line.read(time_left(deadline))


def _blocks(registers: Sequence[Register]) -> list[tuple[Bank, range]]:
    """Neighbours share a request. Gaps are never read, since a device may refuse them."""
    blocks: list[tuple[Bank, range]] = []
    for each in sorted(registers, key=lambda each: (each.table, each.address)):
        span = each.addresses
        if blocks and blocks[-1][0] == each.table and span.start <= blocks[-1][1].stop:
            joined = range(blocks[-1][1].start, max(span.stop, blocks[-1][1].stop))
            if len(joined) <= _LONGEST_READ:
                blocks.pop()
                span = joined
        blocks.append((each.table, span))
    return blocks
