"""A PLC over OPC UA: one read and one write request a sample."""

import math
from collections.abc import Sequence
from typing import Any

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from ...plants import Signal
from ..device import DeviceError
from .driver import Driver
from .opcua_nodes import Node, Security
from .opcua_session import Session, is_passing, node_id
from .registers import Register

_NAMES = {"Boolean": "bool", "SByte": "int8", "Byte": "uint8", "Float": "float32"}  # in numpy
_NAMES |= {f"{x}{n}": f"{x}{n}".lower() for x in ("Int", "UInt") for n in (16, 32, 64)}
_NAMES["Double"] = "float64"
_KINDS: dict[ua.VariantType, Any] = {ua.VariantType[key]: name for key, name in _NAMES.items()}
_TYPES = {ua.NodeId(ua.Int32(each.value)): each for each in _KINDS}  # by a node's DataType
_MOST_BEATS = {"bool": 1, "int8": 127, "uint8": 255}  # and 32767 in any wider type
_UNUSABLE = ("BadNodeIdUnknown", "BadNodeIdInvalid", "BadAttributeIdInvalid", "BadNotReadable")
_UNUSABLE += ("BadUserAccessDenied",)
_VALUE = AttributeIds.Value


class OpcuaDevice(Driver[Session]):
    """`heartbeat` is a node that changes with each command, for the PLC's watchdog.

    The user and the password come from the environment: see `opcua_session`.
    """

    _redials = True

    def __init__(
        self,
        url: str,
        inputs: Sequence[tuple[Signal, Node]],
        outputs: Sequence[Node],
        heartbeat: str | None = None,
        security: Security | None = None,
    ) -> None:
        super().__init__(url, [signal for signal, _ in inputs])
        self._actuators, self._sensors = [node for _, node in inputs], outputs
        self._written = self._actuators + ([Node(heartbeat)] if heartbeat else [])
        self._ids = [node_id(each.id) for each in self._written]
        if len(set(self._ids)) < len(self._ids):
            raise ValueError("two inputs, or an input and the heartbeat, share a node")
        self._readings, self._standing = _reading(outputs), _reading(self._actuators)
        self._session = Session(url, security, self.counts)
        self._types: list[ua.VariantType | None] = []  # of the written nodes; None if no number
        self._beat = 0

    def _connect(self, deadline: float) -> Session:
        self._session.connect(deadline)
        return self._session

    def _greet(self, deadline: float) -> int:
        """A wrong node should show now, and not at the first command."""
        self._session.check_certificate()
        nodes = [*self._sensors, *self._written]
        value = None
        for node, data in zip(nodes, self._fetch(_reading(nodes), deadline), strict=True):
            status, value = data.StatusCode, data.Value and data.Value.Value
            if status and status.name in _UNUSABLE:
                raise self._wrong(node, f"cannot be read ({status.name})")
            if value is not None and not isinstance(value, int | float):
                raise self._wrong(node, "is not a single number")
        if self._written != self._actuators and isinstance(value, int | float):
            self._beat = int(value) if 0 <= value < math.inf else 0
        if not self.listening:
            self._check_writes(deadline)
        return len(self._sensors)

    def _check_writes(self, deadline: float) -> None:
        self._find_types(deadline)
        levels = self._fetch(_reading(self._written, AttributeIds.UserAccessLevel), deadline)
        for node, kind, level in zip(self._written, self._types, levels, strict=True):
            if kind is None:
                raise self._wrong(node, "has no type of number")
            if not int((level.Value and level.Value.Value) or 0) & ua.AccessLevel.CurrentWrite.mask:
                raise self._wrong(node, "cannot be written by this user")
        for signal, node, kind in zip(self.inputs, self._actuators, self._types, strict=False):
            try:
                _form(node, kind).raw_bounds(signal)
            except ValueError as error:
                raise self._wrong(node, f"is too narrow: {error}") from None
            safe = (signal.start - node.offset) / node.scale
            if kind == ua.VariantType.Boolean and safe not in (0, 1) and not math.isnan(safe):
                raise self._wrong(
                    node, f"is a Boolean, so {signal.name}'s safe value must be off or on"
                )

    def _find_types(self, deadline: float) -> None:
        """A node of an abstract or a derived type is written as the type that it holds."""
        request = _reading(self._written, AttributeIds.DataType)
        request.NodesToRead += _reading(self._written).NodesToRead
        answers = [each.Value or ua.Variant() for each in self._fetch(request, deadline)]
        self._types = [
            _TYPES.get(declared.Value) or (held.VariantType if held.VariantType in _KINDS else None)
            for declared, held in zip(answers, answers[len(self._written) :], strict=False)
        ]

    def _read(self, deadline: float) -> list[float]:
        return list(map(_number, self._sensors, self._fetch(self._readings, deadline), strict=True))

    def _read_inputs(self, deadline: float) -> list[float]:
        return list(
            map(_number, self._actuators, self._fetch(self._standing, deadline), strict=True)
        )

    def _write(self, u: list[float], deadline: float) -> list[float]:
        raws = self._encoded(u)
        applied = [node.decode(raws[i]) for i, node in enumerate(self._actuators)]
        if len(self._written) > len(u):
            most = _MOST_BEATS.get(_form(self._written[-1], self._types[-1]).type, 32767)
            raws[len(u)] = self._beat = self._beat % most + 1 if most > 1 else int(not self._beat)
        self._store(raws, deadline)
        return applied

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        """A node that is wrong or refuses does not keep the others from going safe."""
        if not self._types:  # in the guard's process, which has not opened the device
            self._find_types(deadline)
        self._store(raws := self._encoded(safe), deadline)
        if len(raws) < sum(not math.isnan(each) for each in safe):
            self._types = []
            raise TimeoutError

    def _encoded(self, u: list[float]) -> dict[int, float]:
        """The raw values, by place. `HOLD` has none."""
        return {
            i: _form(self._actuators[i], kind).nearest(value, self.inputs[i])
            for i, (value, kind) in enumerate(zip(u, self._types, strict=False))
            if kind and not math.isnan(value)
        }

    def _store(self, raws: dict[int, float], deadline: float) -> None:
        request = ua.WriteParameters()
        for i, raw in raws.items():
            kind = self._types[i]
            assert kind
            variant = ua.Variant(bool(raw) if kind == ua.VariantType.Boolean else raw, kind)
            value = ua.DataValue(variant, None)  # many PLCs refuse a status or a timestamp
            request.NodesToWrite.append(ua.WriteValue(self._ids[i], _VALUE, None, value))
        statuses = self._counted(self._session.write(request, deadline), len(raws))
        for i, status in zip(raws, statuses, strict=True):
            if status.value and is_passing(status):
                raise TimeoutError
            if not status.is_good():
                raise self._wrong(self._written[i], f"refused {raws[i]:g} ({status.name})")

    def _fetch(self, request: ua.ReadParameters, deadline: float) -> list[ua.DataValue]:
        return self._counted(self._session.read(request, deadline), len(request.NodesToRead))

    def _counted(self, answers: list[Any], count: int) -> list[Any]:
        if len(answers or ()) != count:
            raise DeviceError("protocol", f"{self.address} answered for the wrong number of nodes")
        return answers

    def _wrong(self, node: Node, fault: str) -> DeviceError:
        return DeviceError("protocol", f"node {node.id} of {self.address} {fault}")


def _form(node: Node, kind: ua.VariantType | None) -> Register:
    """A node scales and rounds as a register of its type does."""
    return Register(0, _KINDS[kind or ua.VariantType.Double], "holding", node.scale, node.offset)


def _number(node: Node, data: ua.DataValue) -> float:
    """A bad or an uncertain value is a missing one."""
    good = data.StatusCode is None or data.StatusCode.is_good()
    return node.decode(data.Value.Value) if good and data.Value else math.nan


def _reading(nodes: Sequence[Node], attribute: AttributeIds = _VALUE) -> ua.ReadParameters:
    request = ua.ReadParameters(TimestampsToReturn=ua.TimestampsToReturn.Neither)
    request.NodesToRead = [ua.ReadValueId(node_id(each.id), attribute) for each in nodes]
    return request
