"""An operator's commands: what they hold, how they are checked, and how they are recorded."""

import codecs
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from ..errors import ScenarioError, require
from ..scenario import Scenario
from ..scenario.checks import check_setpoint, check_value

Kind = Literal["setpoint", "schedule", "mode", "input", "stop"]
Mode = Literal["manual", "shadow", "automatic"]

_KINDS, _MODES = get_args(Kind), get_args(Mode)
_PACKED = struct.Struct("=dBBd")  # time, kind, channel or mode, value
_MARK = b"\x01order"  # in place of a sample's status


class Order(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    command: Kind
    channel: str | None = None
    value: float | Mode | None = None
    time: float | None = None  # of the sample at which it took effect

    def index(self, scenario: Scenario) -> int:
        """The channel's place among the inputs, or among the outputs."""
        layout = scenario.layout
        kind, names = (
            ("input", layout.inputs) if self.command == "input" else ("output", layout.outputs)
        )
        reason = f"no {kind} {self.channel!r}; there are {', '.join(names)}"
        require(self.channel in names, "channel", reason)
        return list(names).index(self.channel or "")

    def check(self, scenario: Scenario, modes: Sequence[str]) -> None:
        value = self.value
        if self.command in ("mode", "input"):
            require("listen" not in modes, self.command, "this run only listens, and never writes")
        if self.command in ("mode", "stop"):
            require(self.channel is None, self.command, "takes no channel")
        if self.command == "mode":
            require(value in modes, "mode", f"this controller has {', '.join(modes)}")
        elif self.command in ("stop", "schedule"):
            require(value is None, self.command, "takes no value")
            if self.command == "schedule":
                self.index(scenario)
        elif not isinstance(value, float):
            raise ScenarioError(f"{self.command}: needs a number")
        elif self.command == "setpoint":
            output = scenario.outputs[self.index(scenario)]
            require(not output.zone, output.name, "has a zone, and no set point")
            check_setpoint(replace(output, setpoint=value), output.name)
        else:
            check_value(scenario.inputs[self.index(scenario)], value, "input")


def parse(text: bytes, scenario: Scenario, modes: Sequence[str]) -> Order:
    try:
        order = msgspec.json.decode(text, type=Order)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ScenarioError(f"not a command: {error}") from None
    order.check(scenario, modes)
    return order


def read(path: Path, scenario: Scenario, modes: Sequence[str] = _MODES) -> Iterator[Order]:
    """The orders in a run's commands.jsonl, which exists only if there were any."""
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            order = parse(line, scenario, modes)
            require(order.time is not None, "time", "is missing")
        except ScenarioError as error:
            raise ScenarioError(f"{path}, line {number}: {error}") from None
        yield order


def as_row(order: Order, scenario: Scenario) -> bytes:
    """It travels among the samples, so that even a killed run has no sample without its order."""
    index = order.index(scenario) if order.channel else 0
    value = 0.0 if order.value is None else order.value
    if isinstance(value, str):
        index, value = _MODES.index(value), 0.0
    packed = _PACKED.pack(order.time, _KINDS.index(order.command), index, value)
    return scenario.layout.marked(_MARK, packed)


def split(rows: bytes, scenario: Scenario) -> tuple[bytes, list[Order]]:
    """The samples among `rows`, and the orders."""
    samples, marked = scenario.layout.split(_MARK, rows)
    orders = []
    for row in marked:
        time, kind, index, value = _PACKED.unpack_from(row)
        order = Order(_KINDS[kind], time=time)
        if order.command == "mode":
            order.value = _MODES[index]
        elif order.command != "stop":
            channels = scenario.inputs if order.command == "input" else scenario.outputs
            order.channel = channels[index].name
            order.value = None if order.command == "schedule" else value
        orders.append(order)
    return samples, orders
