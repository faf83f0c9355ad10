"""Makes the device that a scenario names. Nothing is opened here."""

import os

from msgspec.structs import asdict

from ... import hal
from ...hal.drivers.opcua_nodes import Node, Security
from ...hal.drivers.registers import Register, WordOrder
from ...hal.extras import need
from ...plants import Signal
from ..errors import require
from ..scenario import Scenario, tables
from ..scenario.checks import require_no_watchdog
from ..scenario.own_code import blamed, find
from ..scenario.tables import (
    Modbus,
    Opcua,
    Python,
    Serial,
    Sim,
    Tclab,
    Zmq,
)
from .simulations import faults, plant_of, refused, simulation

_OLDEST = 1.5  # periods; after a skipped tick, an early reading is taken anew


def safe_values(scenario: Scenario) -> list[float]:
    """As stated, or `HOLD`, or else the simulated plant's rest value."""
    held, values = scenario.held, []
    unstated = any(x.safe is None and x.name not in held for x in scenario.inputs)
    plant = plant_of(scenario) if unstated else None
    for i, each in enumerate(scenario.inputs):
        if each.name in held:
            values.append(hal.HOLD)
        elif plant and each.safe is None:
            values.append(float(min(max(plant.inputs[i].start, each.min), each.max)))
        else:
            values.append(each.safe)
    return values


def device(scenario: Scenario) -> hal.Device:
    table = scenario.device
    if isinstance(table, Sim):
        plant, injected = simulation(scenario), faults(scenario)
        return hal.FaultySimDevice(plant, injected) if injected else hal.SimDevice(plant)
    early_read = _OLDEST * scenario.period if scenario.timing.early_read else 0.0
    if isinstance(table, Serial):
        return hal.SerialDevice(table.port, table.baud, early_read)
    if isinstance(table, Zmq):
        return hal.ZmqDevice(table.endpoint, early_read)
    safe = safe_values(scenario)
    inputs = [Signal(x.name, x.min, x.max, x.unit, safe[i]) for i, x in enumerate(scenario.inputs)]
    with refused("device"):
        if isinstance(table, Tclab):
            sensors = [each.name for each in scenario.readings]
            return hal.TclabDevice(table.port, inputs, sensors, table.power)
        if isinstance(table, Modbus):
            return _modbus(scenario, table, inputs)
        if isinstance(table, Opcua):
            return _opcua(scenario, table, inputs)
        return _own(scenario, table, inputs)


def register_of(stated: tables.Register, order: WordOrder) -> Register:
    kind, order = stated.type or "bool", stated.word_order or order
    return Register(**asdict(stated))._replace(type=kind, word_order=order)


def node_of(stated: str | tables.Node) -> Node:
    if isinstance(stated, str):
        return Node(stated)
    return Node(stated.id, stated.scale, stated.offset, stated.type == "bool")


def _opcua(scenario: Scenario, table: Opcua, inputs: list[Signal]) -> hal.Device:
    need("asyncua", "opcua")
    from ...hal.drivers.opcua import OpcuaDevice
    from ...hal.drivers.opcua_session import USER

    security = None
    ours = table.certificate
    key = table.private_key
    theirs = table.server_certificate
    if ours and key and theirs and table.security != "none":
        security = Security(ours, key, theirs, table.security != "sign", table.policy)
    require(
        table.security or security or not os.environ.get(USER),
        "device.security",
        f"{USER} is set, but the password would go to a server that is not checked. State"
        ' certificate, private_key and server_certificate, or accept that with security = "none"',
    )
    written, sensors = (
        [node_of(each.node) for each in group if each.node]
        for group in (scenario.inputs, scenario.readings)
    )
    actuators = list(zip(inputs, written, strict=True))
    return OpcuaDevice(table.url, actuators, sensors, table.heartbeat, security)


def _modbus(scenario: Scenario, table: Modbus, inputs: list[Signal]) -> hal.Device:
    need("pymodbus", "modbus")
    from ...hal.drivers.modbus import ModbusDevice, Rtu, Tcp

    if table.host:
        where = Tcp(table.host, int(table.port))
    else:
        where = Rtu(str(table.port), table.baud, table.parity[0].upper(), table.stop_bits)
    written, sensors = (
        [register_of(each.register, table.word_order) for each in group if each.register]
        for group in (scenario.inputs, scenario.readings)
    )
    actuators = list(zip(inputs, written, strict=True))
    unit, heartbeat, writes, pause = table.device_id, table.heartbeat, table.writes, table.pause
    return ModbusDevice(where, actuators, sensors, unit, heartbeat, writes=writes, pause=pause)


def _own(scenario: Scenario, table: Python, inputs: list[Signal]) -> hal.Device:
    kind = find(table.source, "device.class")
    if isinstance(kind, type) and issubclass(kind, hal.Device):
        with blamed("device.class"):
            return kind(**table.options)
    require_no_watchdog(scenario, "an instrument in the loop's process")

    def connect() -> hal.Instrument:
        try:
            return kind(**table.options)
        except Exception as error:
            raise OSError(f"{type(error).__name__}: {error}") from error

    return hal.InstrumentDevice(connect, inputs)
