"""Where a run finds the inputs, and whether it can leave them there. Nothing is moved here."""

import math

from ...hal import Device, DeviceError, UnsupportedError
from ..errors import ScenarioError, require
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Input, Modbus, Opcua, Serial, Sim, Tclab

_PATIENCE, _ATTEMPTS = 1.0, 3  # s for each
_ROUNDING = 1e-3  # of an input's range; a device's own numbers may be that far off


def check_device(scenario: Scenario, device: Device) -> None:
    """Refuse what the open device cannot do, before even its readings are asked for."""
    if scenario.listens:
        try:
            _reported(scenario, device)
        except UnsupportedError as error:
            reason = f"listen needs a device that reports its inputs, but {error}"
            raise ScenarioError(f"controller.mode: {reason}") from None
    elif scenario.held:
        reason = (
            f"the device cannot hold {', '.join(scenario.held)}: its stop and its watchdog apply"
            " values of their own. State a number, or give it the protocol's `hold` or `can_hold`"
        )
        require(device.can_hold(), "inputs.safe", reason)


def hold_warning(scenario: Scenario) -> str | None:
    """What may still move a held input, and is out of svmpc's hands."""
    table, names = scenario.device, ", ".join(scenario.held)
    if scenario.listens or not names:
        return None
    if isinstance(table, Modbus | Opcua) and table.heartbeat is not None:
        return f"svmpc will hold {names}, but once the heartbeat ends the PLC's watchdog decides."
    if isinstance(table, Serial | Tclab):
        return f"svmpc will hold {names}, but most boards restart when their port is next opened."
    return None


def found_inputs(scenario: Scenario, device: Device) -> build.Found:
    """Where each input stands that has no `start`. None if the device cannot say."""
    unstated = [each for each in scenario.inputs if each.start is None]
    try:
        values = _reported(scenario, device) if unstated else None
    except UnsupportedError as error:
        if names := ", ".join(each.name for each in unstated if each.safe == "hold"):
            reason = f"must be stated for {names}, which has no safe value to start from: {error}"
            raise ScenarioError(f"inputs.start: {reason}") from None
        return None
    if values is None:
        return None
    lenient = scenario.listens or isinstance(scenario.device, Sim)  # nothing real would jump
    return [
        _start(each, value, f"inputs[{i}].start", lenient) if each.start is None else None
        for i, (each, value) in enumerate(zip(scenario.inputs, values, strict=True))
    ]


def _start(table: Input, value: float, key: str, lenient: bool) -> float | None:
    if not math.isfinite(value):
        require(lenient, key, f"must be stated: the device does not know where {table.name} stands")
        return None
    start, slack = min(max(value, table.min), table.max), _ROUNDING * (table.max - table.min)
    require(
        lenient or abs(start - value) <= slack or start == table.safe,
        key,
        f"{table.name} stands at {value:g}, outside [{table.min:g}, {table.max:g}], so any command"
        " would be a jump: widen the bounds, or state where to start",
    )
    return start


def _reported(scenario: Scenario, device: Device) -> list[float]:
    for _ in range(_ATTEMPTS):
        if (u := device.read_inputs(_PATIENCE)) is not None:
            if len(u) != len(scenario.inputs):
                raise DeviceError("protocol", f"the device reported {len(u)} inputs: {u}")
            return [float(each) for each in u]
    raise DeviceError(
        "link", f"the device did not report its inputs in {_ATTEMPTS * _PATIENCE:g} s"
    )
