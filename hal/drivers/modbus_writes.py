"""Writes neighbouring Modbus values with the function that the device turns out to have.

A device may have only the single write (6, or 5 for coils) or only the multiple one (16, or 15).
Nothing but a write can tell, so the first command tries one, then the other, and keeps the one that
is confirmed.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

from pymodbus.pdu import ModbusPdu, data_message

from ...plants import Signal
from ..device import DeviceError
from .driver import time_left
from .modbus_master import ILLEGAL_FUNCTION, REQUEST, Master, RefusalError
from .registers import Bank, Register, Words, Writes

Actuator = tuple[Signal, Register]
_WRITES: dict[tuple[Bank, bool], Callable[..., ModbusPdu]] = {  # by table, and whether single
    ("coil", True): data_message.PDUwriteSingleCoil,
    ("coil", False): data_message.PDUwriteMultipleCoils,
    ("holding", True): data_message.PDUwriteSingleRegister,
    ("holding", False): data_message.PDUwriteMultipleRegisters,
}


class Span:
    """Actuators at consecutive addresses. `held` is what the device is last known to hold."""

    def __init__(
        self, master: Master, actuators: Sequence[Actuator], writes: Writes | None, held: Words
    ) -> None:
        self._master, self._actuators, self._held = master, actuators, held
        self._table: Bank = actuators[0][1].table
        self._addresses = [at for _, register in actuators for at in register.addresses]
        self._single = writes == "single" if writes else len(self._addresses) == 1
        self._proved = writes is not None
        self.torn: Words = {}  # of a command that may have left a value part old, part new

    @property
    def requests(self) -> int:
        return len(self._addresses) if self._single else 1

    def write(self, words: Words, deadline: float) -> None:
        # A value of several words is split only if the device says that it must be.
        whole = len(self._addresses) == len(self._actuators)
        for last in (False, True):
            if self._single and not whole:
                self.torn = {(self._table, at): words[self._table, at] for at in self._addresses}
            try:
                for address, values in self._parts(words):
                    self._store(address, values, deadline)
            except TimeoutError:
                self._single ^= whole and not self._proved
                raise
            except RefusalError as refusal:
                if last or self._proved or not (whole or refusal.code == ILLEGAL_FUNCTION):
                    raise
                self._single = not self._single
            else:
                self._proved, self.torn = True, {}
                return

    def stop(self, words: Words, share: float, deadline: float) -> list[Span]:
        """Write in the proved way, or else in both. Return what is left to stop.

        It waits for answers for `share` seconds in all, so that other spans get their turn.
        """
        refused, ways = False, 1 if self._proved else 2
        for _ in range(ways):
            try:
                if self._send_all_parts(words, share / ways, deadline):
                    return []
            except TimeoutError:
                break
            except DeviceError:
                refused = True
            self._single ^= not self._proved
        if len(self._actuators) == 1 or (self._proved and not (refused or self._single)):
            return [self]
        return self._pieces(self._proved and not refused)  # one must not keep its neighbours on

    def within(self, words: Words) -> list[Span]:
        """Itself, or those of its actuators that `words` has values for."""
        if all((self._table, at) in words for at in self._addresses):
            return [self]
        return [x for x in self._pieces(self._proved) if (x._table, x._addresses[0]) in words]

    def _pieces(self, proved: bool) -> list[Span]:
        pieces = [Span(self._master, [each], None, self._held) for each in self._actuators]
        for each in pieces:
            each._single, each._proved = self._single, proved
        return pieces

    def _send_all_parts(self, words: Words, share: float, deadline: float) -> bool:
        """Every part is sent, since it may be only the answers that are being lost."""
        parts, confirmed = self._parts(words), 0
        for address, values in parts:
            self._master.rest(deadline)
            until = perf_counter() + min(share / len(parts), time_left(deadline))
            with suppress(TimeoutError):
                self._store(address, values, until, urgent=True)
                confirmed += 1
        return confirmed == len(parts)

    def _parts(self, words: Words) -> list[tuple[int, list[int]]]:
        """The first address and the words of each request."""
        table = self._table
        if not self._single:
            return [(self._addresses[0], [words[table, at] for at in self._addresses])]
        return [
            (at, [words[table, at]])
            for signal, register in self._actuators
            for at in register.order_of_writes(self._held, words, signal)
        ]

    def _store(
        self, address: int, values: list[int], deadline: float, urgent: bool = False
    ) -> None:
        if self._master.ask(self._request(address, values), deadline, urgent).address != address:
            raise DeviceError("protocol", f"{self._master.address} confirmed another register")
        if self._single:
            self._held[self._table, address] = values[0]

    def _request(self, address: int, values: list[int]) -> ModbusPdu:
        kind = _WRITES[self._table, self._single]
        if self._table == "coil":
            return kind(**REQUEST, address=address, bits=[*map(bool, values)])
        return kind(**REQUEST, address=address, registers=values)
