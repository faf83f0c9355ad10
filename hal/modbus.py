"""A PLC or an I/O module, over Modbus TCP or RTU."""

from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter

from pymodbus.pdu import ModbusPDU
from pymodbus.pdu import register_message as messages

from ..plants import Signal
from .device import DeviceError
from .driver import Driver, time_left
from .modbus_master import EXCEPTION, Master, Rtu, RtuMaster, Tcp, TcpMaster
from .registers import Bank, Register, check_map

_READS = {
    "holding": messages.ReadHoldingRegistersRequest,
    "input": messages.ReadInputRegistersRequest,
}
_REFUSALS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure"}
_PASSING = (5, 6, 10, 11)  # exception codes: busy, or a gateway that got no answer
_LONGEST = 123  # registers in a write; a read may have two more
_GREETING = 1.0  # s for each attempt


class ModbusDevice(Driver[Master]):
    """`heartbeat` is a holding register that counts the writes, for the PLC's watchdog.

    Neighbouring registers share a request. A write is function 16, or 6 for a lone register.
    """

    def __init__(
        self,
        where: Tcp | Rtu,
        inputs: Sequence[tuple[Signal, Register]],
        outputs: Sequence[Register],
        device_id: int = 1,
        heartbeat: int | None = None,
    ) -> None:
        super().__init__("", [signal for signal, _ in inputs])
        check_map(inputs, outputs, heartbeat)
        if isinstance(where, Tcp):
            self._master, self._redials = TcpMaster(where, device_id, self.counts), True
        else:
            self._master = RtuMaster(where, device_id, self.counts)
        self.address, self._heartbeat, self._beat = self._master.address, heartbeat, 0
        self._actuators, self._sensors, self._blocks = inputs, outputs, _blocks(outputs)
        self._writes = [span for _, span in _blocks([register for _, register in inputs])]
        self.write_cost = (len(self._writes) + (heartbeat is not None)) / len(self._blocks)

    def _connect(self, deadline: float) -> Master:
        self._master.connect(deadline)
        return self._master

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
        words, applied = {}, []
        for register, encoded in self._encoded(u):
            words.update(zip(register.addresses, encoded, strict=True))
            applied.append(register.decode(encoded))
        for span in self._writes:
            self._store(span.start, [words[at] for at in span], deadline)
        if self._heartbeat is not None:
            self._beat = self._beat % 32767 + 1  # it also fits a signed register
            self._store(self._heartbeat, [self._beat], deadline)
        return applied

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        master, failure = self._master, None
        writes = [(register.address, words) for register, words in self._encoded(safe)]
        if isinstance(master, RtuMaster) and master.in_doubt:  # perhaps only answers are being lost
            for write in writes:
                master.tell(
                    _writing(*write), perf_counter() + time_left(deadline) / (4 * len(safe))
                )
        for i, write in enumerate(writes):
            try:
                self._store(*write, perf_counter() + time_left(deadline) / (len(safe) - i))
            except (DeviceError, TimeoutError) as error:  # the others must still go safe
                failure = error
        if failure:
            raise failure

    def _encoded(self, u: list[float]) -> list[tuple[Register, list[int]]]:
        pairs = zip(self._actuators, u, strict=True)
        return [(register, register.encode(value, signal)) for (signal, register), value in pairs]

    def _store(self, address: int, words: list[int], deadline: float) -> None:
        if self._ask(_writing(address, words), deadline).address != address:
            raise DeviceError("protocol", f"{self.address} confirmed another register")

    def _fetch(
        self, table: Bank, addresses: range, deadline: float
    ) -> dict[tuple[Bank, int | None], int]:
        request = _READS[table](address=addresses.start, count=len(addresses))
        if len(words := self._ask(request, deadline).registers) != len(addresses):
            raise DeviceError("protocol", f"{self.address} sent the wrong number of registers")
        return {(table, at): word for at, word in zip(addresses, words, strict=True)}

    def _ask(self, request: ModbusPDU, deadline: float) -> ModbusPDU:
        answer = self._master.ask(request, deadline)
        if answer.function_code & EXCEPTION:
            if (code := answer.exception_code) in _PASSING:
                raise TimeoutError
            reason = _REFUSALS.get(code, f"exception {code}")
            message = f"{self.address} refused register {request.address}: {reason}"
            raise DeviceError("protocol", message)
        return answer


def _writing(address: int, words: list[int]) -> ModbusPDU:
    one, several = messages.WriteSingleRegisterRequest, messages.WriteMultipleRegistersRequest
    return (one if len(words) == 1 else several)(address=address, registers=words)


def _blocks(registers: Sequence[Register]) -> list[tuple[Bank, range]]:
    """Neighbours share a request. Gaps are never read, since a device may refuse them."""
    blocks: list[tuple[Bank, range]] = []
    for each in sorted(registers, key=lambda each: (each.table, each.address)):
        span = each.addresses
        if blocks and blocks[-1][0] == each.table and span.start <= blocks[-1][1].stop:
            joined = range(blocks[-1][1].start, max(span.stop, blocks[-1][1].stop))
            if len(joined) <= _LONGEST:
                blocks.pop()
                span = joined
        blocks.append((each.table, span))
    return blocks
