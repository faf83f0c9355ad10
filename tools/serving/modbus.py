"""A bench as a Modbus device, with the functions 1 to 6, 15, 16 and 23."""

import math
import struct
from dataclasses import replace

from ...hal import DeviceError
from ...hal.drivers.registers import BITS, Bank, Place, Register, Words, check_map
from ...hal.faults import FaultyLink
from ...hal.wire.link import Link
from ..parts.devices import register_of
from ..scenario import Scenario
from ..scenario.tables import Modbus
from .bench import Bench

_TABLES: dict[int, Bank] = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}  # by function
_FUNCTION, _ADDRESS, _VALUE, _FAILURE = 1, 2, 3, 4  # exception codes
_MOST_WORDS, _MOST_BITS, _ON = 125, 2000, 0xFF00
_SETPOINTS = 1000  # the first input register of those that have no stated place


class _RefusalError(Exception):
    """Its argument is the exception code."""


class Registers:
    """Answers requests. `table` is the scenario's real Modbus device, for which it stands in."""

    def __init__(self, bench: Bench, table: Modbus) -> None:
        self._bench, scenario = bench, bench.scenario
        inputs, readings, setpoints = groups = _map(scenario, table)
        actuators = list(zip(bench.inputs, inputs, strict=True))
        check_map(actuators, readings + setpoints, table.heartbeat)
        self._memory: Words = {} if table.heartbeat is None else {("holding", table.heartbeat): 0}
        self._owners: dict[Place, tuple[int, int, Register]] = {}
        self._begun: Words = {}  # the words that were last written
        self.places: dict[str, str] = {}
        for group, (names, registers) in enumerate(zip(scenario.served_names, groups, strict=True)):
            for i, (name, each) in enumerate(zip(names, registers, strict=True)):
                for at in _places(each.table, each.addresses):
                    if at in self._owners or at in self._memory:
                        raise ValueError(f"{name} shares {at[0]} register {at[1]} with another")
                    self._owners[at] = group, i, each
                scaled = f" × {each.scale:g}" if each.scale != 1 else ""
                scaled += f" + {each.offset:g}" if each.offset else ""
                self.places[name] = f"{each.table} {each.address}, {each.type}{scaled}"

    def answer(self, request: bytes) -> bytes:
        function = request[0]
        try:
            return request[:1] + self._carry_out(function, request[1:])
        except _RefusalError as refusal:
            return bytes((function | 0x80, refusal.args[0]))
        except struct.error:  # too short, or too long
            return bytes((function | 0x80, _VALUE))

    def _carry_out(self, function: int, data: bytes) -> bytes:
        if function in _TABLES:
            return self._read(_TABLES[function], *struct.unpack(">2H", data))
        if function in (5, 6):
            address, value = struct.unpack(">2H", data)
            if function == 5 and value not in (0, _ON):
                raise _RefusalError(_VALUE)
            table, word = ("coil", int(value == _ON)) if function == 5 else ("holding", value)
            self._write(table, address, [word])
            return data
        if function not in (15, 16, 23):
            raise _RefusalError(_FUNCTION)
        written = data[4:] if function == 23 else data
        address, count, size = struct.unpack_from(">2HB", written)
        (payload,) = struct.unpack(f"{size}s", written[5:])
        if not count or size != ((count + 7) // 8 if function == 15 else 2 * count):
            raise _RefusalError(_VALUE)
        if function == 15:
            self._write("coil", address, [payload[i // 8] >> i % 8 & 1 for i in range(count)])
        else:
            self._write("holding", address, list(struct.unpack(f">{count}H", payload)))
        return self._carry_out(3, data[:4]) if function == 23 else data[:4]

    def _read(self, table: Bank, address: int, count: int) -> bytes:
        """Gaps between channels read as 0."""
        if not 0 < count <= (_MOST_BITS if table in BITS else _MOST_WORDS):
            raise _RefusalError(_VALUE)
        bench, places = self._bench, _places(table, range(address, address + count))
        owners = {self._owners[at] for at in places if at in self._owners}
        if not owners and not any(at in self._memory for at in places):
            raise _RefusalError(_ADDRESS)
        readings = bench.read() if any(group == 1 for group, _, _ in owners) else []
        values, known = (bench.asked, readings, bench.setpoints), self._memory.copy()
        for group, i, register in owners:
            if register.whole and math.isnan(values[group][i]):
                raise _RefusalError(_FAILURE)
            for at, word in enumerate(register.saturated(values[group][i]), register.address):
                known[table, at] = word
        words = [known.get(at, 0) for at in places]
        if table in BITS:
            data = sum(x << i for i, x in enumerate(words)).to_bytes((count + 7) // 8, "little")
        else:
            data = struct.pack(f">{count}H", *words)
        return bytes((len(data),)) + data

    def _write(self, table: Bank, address: int, words: list[int]) -> None:
        """A value of several words acts when its highest address is written."""
        new: Words = {(table, at): word for at, word in enumerate(words, address)}
        values = {}
        for at in new:
            if at in self._memory:
                continue
            if at not in self._owners or self._owners[at][0]:
                raise _RefusalError(_ADDRESS)
            _, i, register = self._owners[at]
            if at[1] == (span := register.addresses)[-1]:
                known = self._begun | new
                values[i] = register.decode([known.get((table, each), 0) for each in span])
        if not all(map(math.isfinite, values.values())):
            raise _RefusalError(_VALUE)
        self._begun |= new
        self._memory |= {at: word for at, word in new.items() if at in self._memory}
        if values:
            self._bench.command(values)


class ModbusFrontend:
    def __init__(self, bench: Bench, registers: Registers, link: Link) -> None:
        self._registers, self.places, self.address = registers, registers.places, link.address
        faults = bench.faults  # a checksum turns a damaged frame into a lost one
        faults = replace(faults, loss=1 - (1 - faults.loss) * (1 - faults.corruption), corruption=0)
        self._link = FaultyLink(link, faults, bench.time) if faults.on_link else link

    def serve(self, timeout: float) -> None:
        try:
            if request := self._link.receive(timeout):
                self._link.send(self._registers.answer(request))
        except OSError as error:
            raise DeviceError("link", f"lost {self.address}: {error}") from error

    def close(self) -> None:
        self._link.close()


def _places(table: Bank, addresses: range) -> list[Place]:
    return [(table, at) for at in addresses]


def _map(scenario: Scenario, table: Modbus) -> list[list[Register]]:
    """Of the inputs, the readings and the set points: as stated, or else floats in a row."""
    groups: list[tuple[list, Bank, int]] = [
        ([each.register for each in scenario.inputs], "holding", 0),
        ([each.register for each in scenario.readings], "input", 0),
        ([each.setpoint_register for each in scenario.outputs], "input", _SETPOINTS),
    ]
    order = table.word_order
    return [
        [
            register_of(x, order) if x else Register(first + 2 * i, "float32", bank, 1, 0, order)
            for i, x in enumerate(stated)
        ]
        for stated, bank, first in groups
    ]
