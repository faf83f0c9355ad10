"""A PLC or an I/O module, over Modbus TCP or RTU."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

from pymodbus.pdu import ModbusPdu, data_message

from ...plants import Signal
from ..connected import SilenceError
from ..device import DeviceError
from ..wire.serial_link import Port
from .driver import Driver, time_left
from .modbus_master import REQUEST, Master, Rtu, RtuMaster, Tcp, TcpMaster
from .modbus_writes import Actuator, Span
from .registers import BITS, Bank, Register, Words, Writes, check_map

_READS: dict[Bank, Callable[..., ModbusPdu]] = {
    "holding": data_message.PDUreadHoldingRegisters,
    "input": data_message.PDUreadInputRegisters,
    "coil": data_message.PDUreadCoils,
    "discrete": data_message.PDUreadDiscreteInputs,
}
_LONGEST = 123  # registers in a write; a read may have two more
_GREETING = 1.0  # s for each attempt
_PAUSES = (0.0, 0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)  # s; one lost frame must not cost a pause
_MARGIN = 1.5  # on the shortest pause that worked
_IN_A_ROW, _LEEWAY = 3, 0.05  # reads that prove a pause; s by which each may be late
_BEATS = Signal("heartbeat", 1, 32767)  # it also fits a signed register

Block = tuple[Bank, range]


class ModbusDevice(Driver[Master]):
    """`heartbeat` is a holding register that counts the writes, for the PLC's watchdog.

    Neighbouring registers share a request. Unless they are given, `pause` (seconds between an
    answer and the next request) is found while opening, and `writes` by the first command.
    """

    def __init__(
        self,
        where: Tcp | Rtu,
        inputs: Sequence[Actuator],
        outputs: Sequence[Register],
        device_id: int = 1,
        heartbeat: int | None = None,
        *,
        writes: Writes | None = None,
        pause: float | None = None,
    ) -> None:
        super().__init__("", [signal for signal, _ in inputs])
        check_map(inputs, outputs, heartbeat)
        beats = [] if heartbeat is None else [(_BEATS, Register(heartbeat, "uint16"))]
        self._actuators, self._sensors, self._blocks = inputs, outputs, _blocks(outputs)
        self._input_blocks = _blocks([register for _, register in inputs])
        self._written = _blocks([register for _, register in (*inputs, *beats)])
        if isinstance(where, Tcp):
            self._master, self._redials = TcpMaster(where, device_id, self.counts), True
        else:
            self._master = RtuMaster(where, device_id, self.counts, self._fences())
        self.address, self._heartbeat, self._beat = self._master.address, heartbeat, 0
        self._master.pause, self._stated_pause = pause or 0.0, pause
        self._held: Words = {}
        self._spans = [Span(self._master, x, writes, self._held) for x in _neighbours(inputs)]
        self._each_sample = self._spans + [Span(self._master, [x], writes, {}) for x in beats]
        self._unstopped: list[Span] = []

    @property
    def pause(self) -> float:
        return self._master.pause

    @property
    def _port(self) -> Port | None:
        return self._master.port

    def write_time(self, read: float) -> float:
        return read * sum(each.requests for each in self._each_sample) / len(self._blocks)

    def _connect(self, deadline: float) -> Master:
        self._master.connect(deadline)
        return self._master

    def _greet(self, deadline: float) -> int:
        """Read the registers that will be written too: a wrong address should show now."""
        taken = self._await(self._blocks[0], deadline)
        if self._stated_pause is None:
            self._find_pause(2 * taken + _LEEWAY)
        for block in (*self._blocks[1:], *self._written):
            self._await(block, perf_counter() + self.patience)
        if self._heartbeat is not None:
            self._beat = self._held["holding", self._heartbeat]
        return len(self._sensors)

    def _silence(self) -> SilenceError:
        return SilenceError(self, self._master.advice)

    def _await(self, block: Block, deadline: float) -> float:
        """Ask until the block is read. Return the seconds that the answer took."""
        while True:
            self._master.rest()
            start, allowed = perf_counter(), min(time_left(deadline), _GREETING)
            with suppress(TimeoutError):
                self._held |= self._fetch(block, start + allowed)
                return perf_counter() - start

    def _find_pause(self, allowed: float) -> None:
        """Some devices ignore a request, or say that they are busy, just after an answer."""
        for pause in _PAUSES:
            self._master.pause = pause
            with suppress(TimeoutError):
                for _ in range(_IN_A_ROW):  # each may need a fence or two first
                    self._fetch(self._blocks[0], perf_counter() + 3 * (pause + allowed))
                self._master.pause = _MARGIN * pause
                return
        raise DeviceError(
            "link",
            f"{self.address} answers only some requests, even {_PAUSES[-1]:g} s apart:"
            " check the wiring, or state a longer `pause`",
        )

    def _read(self, deadline: float) -> list[float]:
        return _decoded(self._sensors, self._fetch_all(self._blocks, deadline))

    def _read_inputs(self, deadline: float) -> list[float]:
        words = self._fetch_all(self._input_blocks, deadline)
        self._held |= words
        return _decoded([register for _, register in self._actuators], words)

    def _at_rest(self) -> bool:
        return super()._at_rest() and not any(each.torn for each in self._spans)

    def _write(self, u: list[float], deadline: float) -> list[float]:
        (words, applied), self._unstopped = self._encoded(u), []
        if self._heartbeat is not None:
            words["holding", self._heartbeat] = self._beat = self._beat % int(_BEATS.high) + 1
        for span in self._each_sample:
            span.write(words, deadline)
        return applied

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        """An attempt takes up where the last one ended, so that a slow device gets through."""
        words = {at: word for each in self._spans for at, word in each.torn.items()}
        words |= self._encoded(safe)[0]
        spans = self._unstopped or [x for each in self._spans for x in each.within(words)]
        waiting = self._unstopped = spans
        failures = 0
        while failures < len(waiting):
            share = time_left(deadline) / (len(waiting) - failures)
            left = waiting[0].stop(words, share, deadline)
            if left == waiting[:1]:
                waiting.append(waiting.pop(0))
                failures += 1
            else:
                waiting[:1] = left
        if waiting:
            raise TimeoutError
        for each in self._spans:
            each.torn = {}

    def _encoded(self, u: list[float]) -> tuple[Words, list[float]]:
        """The words to write, and the values that they stand for. `HOLD` has none."""
        words, values = {}, []
        for (signal, register), value in zip(self._actuators, u, strict=True):
            if math.isnan(value):
                continue
            encoded, table = register.encode(value, signal), register.table
            for at, word in enumerate(encoded, register.address):
                words[table, at] = word
            values.append(register.decode(encoded))
        return words, values

    def _fetch_all(self, blocks: Sequence[Block], deadline: float) -> Words:
        words: Words = {}
        for block in blocks:
            words |= self._fetch(block, deadline)
        return words

    def _fetch(self, block: Block, deadline: float) -> Words:
        (table, addresses), answer = block, self._master.ask(_reading(*block), deadline)
        words = answer.bits[: len(addresses)] if table in BITS else answer.registers
        if len(words) != len(addresses):
            raise DeviceError("protocol", f"{self.address} sent the wrong number of registers")
        return {(table, at): word for at, word in zip(addresses, words, strict=True)}

    def _fences(self) -> list[ModbusPdu]:
        """The scenario's own reads, and in case their answers all look alike, a longer one."""
        table, first = self._blocks[0]
        longer = table, range(first.start, first.stop + (8 if table in BITS else 1))
        return [_reading(*each) for each in (*self._blocks, *self._written, longer)]


def _decoded(registers: Sequence[Register], words: Words) -> list[float]:
    return [x.decode([words[x.table, at] for at in x.addresses]) for x in registers]


def _reading(table: Bank, addresses: range) -> ModbusPdu:
    return _READS[table](**REQUEST, address=addresses.start, count=len(addresses))


def _neighbours(actuators: Sequence[Actuator]) -> list[list[Actuator]]:
    ordered = sorted(actuators, key=lambda each: each[1].address)
    return [
        [each for each in ordered if each[1].table == table and each[1].address in addresses]
        for table, addresses in _blocks([register for _, register in actuators])
    ]


def _blocks(registers: Sequence[Register]) -> list[Block]:
    """Neighbours share a request. Gaps are never read, since a device may refuse them."""
    blocks: list[Block] = []
    for each in sorted(registers, key=lambda each: (each.table, each.address)):
        span = each.addresses
        if blocks and blocks[-1][0] == each.table and span.start <= blocks[-1][1].stop:
            joined = range(blocks[-1][1].start, max(span.stop, blocks[-1][1].stop))
            if len(joined) <= _LONGEST:
                blocks.pop()
                span = joined
        blocks.append((each.table, span))
    return blocks
