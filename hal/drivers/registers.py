"""Numbers in Modbus registers: type, word order and scaling."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ...plants import Signal

Kind = Literal["int16", "uint16", "int32", "uint32", "float32", "float64", "bool"]
Bank = Literal["holding", "input", "coil", "discrete"]
Writes = Literal["single", "multiple"]
WordOrder = Literal["big", "little"]
Place = tuple[Bank, int]  # the table and the address
Words = dict[Place, int]

BITS = ("coil", "discrete")  # the tables whose entries are 0 or 1
_CODES = {"int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "float32": "f", "float64": "d"}
_CODES["bool"] = "H"  # a bit is handled as a word
_SLACK = 1e-6  # of a count, so that 100 / 0.1 is 1000
ADDRESSES = 65536


class Register(NamedTuple):
    """The value is `offset + scale * raw`. Addresses count from 0, as on the wire."""

    address: int
    type: Kind
    table: Bank = "holding"
    scale: float = 1.0
    offset: float = 0.0
    word_order: WordOrder = "big"  # big: the most significant word comes first

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + struct.calcsize(f">{_CODES[self.type]}") // 2)

    @property
    def whole(self) -> bool:
        return "float" not in self.type

    def decode(self, words: Sequence[int]) -> float:
        data = struct.pack(f">{len(words)}H", *self._ordered(words))
        return self.offset + self.scale * struct.unpack(f">{_CODES[self.type]}", data)[0]

    def encode(self, value: float, bounds: Signal) -> list[int]:
        return self._words(self.nearest(value, bounds))

    def nearest(self, value: float, bounds: Signal) -> float:
        """The nearest raw value that the register can hold within the bounds."""
        return self._raw(value, *self.raw_bounds(bounds))

    def saturated(self, value: float) -> list[int]:
        """The words of the nearest value that its type can hold."""
        return self._words(self._raw(value, *_range(self.type)))

    def _raw(self, value: float, least: float, most: float) -> float:
        raw = min(max((value - self.offset) / self.scale, least), most)
        return round(raw) if self.whole else raw

    def _words(self, raw: float) -> list[int]:
        data = struct.pack(f">{_CODES[self.type]}", raw)
        return self._ordered(struct.unpack(f">{len(data) // 2}H", data))

    @lru_cache(maxsize=128)  # noqa: B019 (a register is a small value, and every write asks)
    def raw_bounds(self, bounds: Signal) -> tuple[float, float]:
        """Raises ValueError unless every value within the bounds fits."""
        least, most = sorted((x - self.offset) / self.scale for x in (bounds.low, bounds.high))
        lowest, highest = _range(self.type)
        if not lowest - 0.5 < least <= most < highest + 0.5:
            raise ValueError(
                f"{bounds.name} needs raw values from {least:g} to {most:g}, which do not fit"
                f" {self.type}: change its type, scale or bounds"
            )
        if self.whole:
            least, most = math.ceil(least - _SLACK), math.floor(most + _SLACK)
        elif self.type == "float32":
            least, most = _single(least, 1.0), _single(most, -1.0)
        if least >= most:
            raise ValueError(f"{bounds.name} has under two raw values in its bounds: set a scale")
        return least, most

    def order_of_writes(self, old: Words, new: Words, bounds: Signal) -> list[int]:
        """The addresses, for writing a word at a time. Meanwhile the value is part old, part new.

        They rise, unless falling keeps that value nearer to its bounds. The highest always comes
        last, since some devices take the value only then.
        """
        rising = list(self.addresses)
        if len(rising) == 1:
            return rising

        def excess(order: list[int]) -> float:
            words = [old.get((self.table, at), new[self.table, at]) for at in rising]
            worst = 0.0
            for at in order:
                words[at - self.address] = new[self.table, at]
                value = self.decode(words)
                past = max(bounds.low - value, value - bounds.high)
                worst = max(worst, math.inf if math.isnan(past) else past)
            return worst

        return min(rising, [*reversed(rising), rising[-1]], key=excess)

    def _ordered(self, words: Sequence[int]) -> list[int]:
        return list(words if self.word_order == "big" else reversed(words))


@lru_cache
def _range(kind: Kind) -> tuple[float, float]:
    if kind == "bool":
        return 0, 1
    info = np.iinfo(kind) if "int" in kind else np.finfo(kind)
    return float(info.min), float(info.max)


def _single(value: float, side: float) -> float:
    """The nearest float32 that is on the given side of the value, or on it."""
    near = np.float32(value)
    return float(near if (float(near) - value) * side >= 0 else np.nextafter(near, side * np.inf))


def check_map(
    inputs: Sequence[tuple[Signal, Register]], outputs: Sequence[Register], heartbeat: int | None
) -> None:
    for each in (*(register for _, register in inputs), *outputs):
        if not (each.address >= 0 and each.addresses.stop <= ADDRESSES):
            raise ValueError(f"register {each.address} lies outside 0 to {ADDRESSES - 1}")
        if not each.scale:
            raise ValueError(f"register {each.address} has a scale of 0")
        if (each.type == "bool") != (each.table in BITS):
            raise ValueError(
                f"register {each.address} cannot be {each.type} in the table {each.table}:"
                " bool is the type of the tables coil and discrete, and only theirs"
            )
    written = {} if heartbeat is None else {("holding", heartbeat): "the heartbeat"}
    for signal, register in inputs:
        if (table := register.table) not in ("holding", "coil"):
            raise ValueError(f"{signal.name} needs the table holding or coil: {table} is read-only")
        register.raw_bounds(signal)
        raw = (signal.start - register.offset) / register.scale
        if table == "coil" and raw not in (0, 1) and not math.isnan(raw):
            raise ValueError(f"{signal.name} is a coil, so its safe value must be off or on")
        for address in register.addresses:
            if other := written.get((table, address)):
                raise ValueError(f"{signal.name} and {other} share register {address}")
            written[table, address] = signal.name
