"""Makes the parts of a loop from a scenario."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import asdict

from ... import rt
from ...hal import Device
from ...hal.driver import Driver
from ..errors import ScenarioError, require
from ..scenario import Scenario
from ..scenario.own_code import OwnController, find
from ..scenario.tables import Modbus, Output, Python, Reading, Sim
from .devices import device
from .simulations import check_identity, faults, plant_of, simulation

if TYPE_CHECKING:
    from ...mpc import SvmMpc

__all__ = ["check_identity", "device", "faults", "simulation"]  # made in their own modules

_LOCKSTEP_WATCHDOG = 5.0  # s; under the virtual clock, a period says nothing about real time
_TRIP_MARGIN = 0.01  # of an output's range
_TUNING = (
    "smoothness",
    "window",
    "horizon",
    "stride",
    "noise",
    "epsilon",
    "optimiser",
    "line_search",
)


def needs_guard(scenario: Scenario) -> bool:
    """Whether a killed loop may leave the device on. Nothing shows that a PLC heeds a heartbeat."""
    table = scenario.device
    return isinstance(table, Modbus) or (table.watchdog == "none" and not isinstance(table, Sim))


def rescuer(scenario: Scenario) -> Device:
    """The device, ready to be stopped by a process that has never armed it."""
    made = device(scenario)
    if isinstance(scenario.device, Python) and not isinstance(made, Driver):
        with suppress(Exception):  # the stop is tried in any case
            made.open()
            made.arm(np.array([each.safe for each in scenario.inputs], float), None)
    return made


def watchdog(scenario: Scenario, fast: bool) -> float | None:
    stated = scenario.device.watchdog
    if stated is None:
        return _LOCKSTEP_WATCHDOG if fast else rt.default_watchdog(scenario.period)
    return None if stated == "none" else stated


def inputs(scenario: Scenario) -> list[rt.Input]:
    plant = plant_of(scenario) if any(each.safe is None for each in scenario.inputs) else None
    made = []
    for i, each in enumerate(scenario.inputs):
        safe = each.safe
        if safe is None:
            assert plant
            safe = float(min(max(plant.inputs[i].start, each.min), each.max))
        start = safe if each.start is None else each.start
        step = (each.max_rate or math.inf) * scenario.period
        made.append(rt.Input(each.name, each.min, each.max, safe, start, step))
    return made


def supervisor(scenario: Scenario) -> rt.Supervisor:
    limits = rt.Thresholds.default(scenario.period)
    if isinstance(stated := scenario.device.watchdog, float):  # a longer one asks for patience
        limits = limits._replace(
            no_reading=max(limits.no_reading, stated), stall=max(limits.stall, stated)
        )
    for key, value in asdict(scenario.safety).items():
        if value is not None:
            limits = limits._replace(**{key: math.inf if value == "none" else value})
    outputs, disturbances = _sensors(scenario.outputs), _sensors(scenario.disturbances)
    return rt.Supervisor(inputs(scenario), outputs, scenario.period, limits, disturbances)


def _sensors(readings: Sequence[Reading]) -> list[rt.Output]:
    return [rt.Output(x.name, x.range[1] - x.range[0], *x.trip_limits) for x in readings]


def references(scenario: Scenario, lookahead: int) -> rt.References:
    rows = max(lookahead, 1) if scenario.controller.preview else 1
    return rt.References([each.steps for each in scenario.outputs], scenario.period, rows)


def controller(scenario: Scenario) -> rt.Controller:
    table, period, limits = scenario.controller, scenario.period, inputs(scenario)
    bounds, start = [(each.low, each.high) for each in limits], [each.start for each in limits]
    facts: dict[str, Any] = {
        "u_bounds": bounds,
        "y_range": [each.range for each in scenario.outputs],
        "u0": start,
        "seed": scenario.seed,
        "du_max": [each.max_step for each in limits],
        "period": period,
    }
    if scenario.disturbances:
        facts["d_range"] = [each.range for each in scenario.disturbances]
    if table.kind == "python":
        assert table.source
        return OwnController(find(table.source, "controller.class"), facts, table.options)

    from ...mpc import Handover, Manual, Pid

    held = np.full(len(start), start if table.value is None else table.value, float)
    if table.kind == "manual":
        return Manual(held)
    pid = None
    if table.gains:
        kp, ki, kd = table.gains
        pid = Pid(bounds, kp, ki, kd, period, start)
        if table.kind == "pid":
            return pid
    handover = Handover(_learner(scenario, facts), pid, table.mode, table.take_over)
    if table.mode != "automatic" and table.value is not None:
        handover.manual = held
    return handover


def _learner(scenario: Scenario, facts: dict[str, Any]) -> "SvmMpc":
    from ...mpc import SvmMpc

    table, period = scenario.controller, scenario.period
    try:
        if table.kind == "classic":
            hold = max(round(table.classic.hold / period), 1)
            mpc = SvmMpc.classic(**facts, epsilon=table.classic.epsilon, hold=hold)
        else:
            soft = [_kept_within(each) for each in scenario.outputs]
            mpc = SvmMpc(**facts, soft_limits=soft, **tuning(scenario))
    except ValueError as error:
        raise ScenarioError(f"controller: {error}") from error
    mpc.input_names, mpc.output_names = (
        tuple(x.name for x in xs) for xs in (scenario.inputs, scenario.outputs)
    )
    if table.model:
        require(Path(table.model).is_file(), "controller.model", f"no file {table.model}")
        try:
            mpc.load(table.model, scenario.model_names)
        except (OSError, ValueError) as error:
            raise ScenarioError(f"controller.model: {error}") from error
    return mpc


def _kept_within(output: Output) -> tuple[float, float]:
    """The trip limits act as soft limits too, a little short of where they trip."""
    (low, high), margin = output.trip_limits, _TRIP_MARGIN * (output.range[1] - output.range[0])
    margin, soft = min(margin, (high - low) / 4), output.soft_limits or (low, high)
    return min(max(soft[0], low + margin), high - 2 * margin), max(
        min(soft[1], high - margin), low + 2 * margin
    )


def tuning(scenario: Scenario) -> dict[str, Any]:
    """The fields of `Tuning` that the scenario states."""
    table = scenario.controller
    stated = {key: value for key in _TUNING if (value := getattr(table, key)) is not None}
    if table.dead_time is not None:
        stated["dead_time"] = round(table.dead_time / scenario.period)
    if any(each.weight != 1 for each in scenario.outputs):
        stated["weights"] = [each.weight for each in scenario.outputs]
    return stated
