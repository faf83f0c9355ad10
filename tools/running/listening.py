"""The device of a run that only listens."""

import numpy as np
from msgspec.structs import replace

from ...hal import Device, Identity, Listener
from ...hal.device import Array
from ...hal.wire.serial_link import is_pty
from ..errors import require
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Controller, Modbus, Serial, Sim, Tclab
from .start import found_inputs


def listener(scenario: Scenario) -> Device:
    table = scenario.device
    if isinstance(table, Serial | Tclab | Modbus) and isinstance(table.port, str):
        harm = (
            "a Modbus line takes only one master"
            if isinstance(table, Modbus)
            else "opening a port restarts most Arduinos, and two programs on one lose their answers"
        )
        require(
            table.spare_port or is_pty(table.port),
            "device.port",
            f"listening on {table.port} could disturb the plant: {harm}. If nothing else talks on"
            " this line, and opening it restarts nothing, state spare_port = true",
        )
    return _Operated(scenario) if isinstance(table, Sim) else Listener(build.device(scenario))


class _Operated(Listener):
    """A simulation has no other program, so the scenario's PID, or else `value`, plays that."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(build.device(scenario))
        self._scenario, self._references, self._tick = scenario, build.references(scenario, 1), 0

    def open(self) -> Identity:
        scenario, identity = self._scenario, self._device.open()
        found = found_inputs(scenario, self._device)
        limits = build.inputs(scenario, found)
        self._pid = build.pid(scenario, limits, found)
        self._held = build.manual_inputs(scenario, limits)
        self._rules = build.supervisor(replace(scenario, controller=Controller()), found)
        return identity

    def arm(self, safe: Array, watchdog: float | None) -> None:
        self._device.arm(safe, None)

    def write(self, u: Array, timeout: float) -> Array | None:
        pid, outputs = self._pid, len(self._scenario.outputs)
        if (y := self._device.read(timeout)) is not None and pid:
            pid.decide(y[:outputs], self._references[self._tick])
        u = np.array(self._rules.check_command((pid.u if pid else self._held).tolist(), 0.0))
        self._rules.check_write(True)
        if pid:
            pid.observe(u)
        self._tick += 1
        return self._device.write(u, timeout)
