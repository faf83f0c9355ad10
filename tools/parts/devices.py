"""Makes the device that a scenario names. Nothing is opened here."""

from msgspec.structs import asdict

from ... import hal
from ...hal.extras import need
from ...hal.registers import Register
from ...plants import Signal
from ..scenario import Scenario
from ..scenario.checks import require_no_watchdog
from ..scenario.own_code import blamed, find
from ..scenario.tables import (
    Input,
    Modbus,
    Python,
    Reading,
    Serial,
    Sim,
    Tclab,
    Zmq,
)
from .simulations import faults, plant_of, refused, simulation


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
    if isinstance(table, Serial):
        return hal.SerialDevice(table.port, table.baud)
    if isinstance(table, Zmq):
        return hal.ZmqDevice(table.endpoint)
    safe = safe_values(scenario)
    inputs = [Signal(x.name, x.min, x.max, x.unit, safe[i]) for i, x in enumerate(scenario.inputs)]
    with refused("device"):
        if isinstance(table, Tclab):
            sensors = [each.name for each in scenario.readings]
            return hal.TclabDevice(table.port, inputs, sensors, table.power)
        if isinstance(table, Modbus):
            return _modbus(scenario, table, inputs)
        return _own(scenario, table, inputs)


def _modbus(scenario: Scenario, table: Modbus, inputs: list[Signal]) -> hal.Device:
    need("pymodbus", "modbus")
    from ...hal.modbus import ModbusDevice, Rtu, Tcp

    def register(channel: Input | Reading) -> Register:
        stated = channel.register
        assert stated
        order = stated.word_order or table.word_order
        return Register(**asdict(stated))._replace(type=stated.type or "bool", word_order=order)

    if table.host:
        where = Tcp(table.host, int(table.port))
    else:
        where = Rtu(str(table.port), table.baud, table.parity[0].upper(), table.stop_bits)
    actuators = list(zip(inputs, map(register, scenario.inputs), strict=True))
    sensors = [register(each) for each in scenario.readings]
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
