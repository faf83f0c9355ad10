"""Makes the parts of a loop from a scenario."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import asdict, replace

from ... import rt
from ...hal import Device
from ...hal.device import Array
from ...hal.drivers.driver import Driver
from ...hal.wire.serial_link import is_pty
from ..errors import ScenarioError, require
from ..scenario import Scenario
from ..scenario.own_code import OwnController, find
from ..scenario.tables import Modbus, Opcua, Output, Python, Reading, Serial, Sim
from .devices import device, safe_values
from .simulations import check_identity, faults, simulation

if TYPE_CHECKING:
    from ...mpc import Pid, SvmMpc

__all__ = ["check_identity", "device", "faults", "safe_values", "simulation"]  # made elsewhere

Found = list[float | None] | None  # where each input stood, if the run starts from there

_LOCKSTEP_WATCHDOG = 5.0  # s; under the virtual clock, a period says nothing about real time
_TRIP_MARGIN = 0.01  # of an output's range
_TUNING = (
    "direction",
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
    if isinstance(table, Sim) or scenario.listens:
        return False
    board = isinstance(table, Serial) and not is_pty(table.port)
    if board and len(scenario.held) == len(scenario.inputs):
        return False  # opening its port again may restart it
    return isinstance(table, Modbus | Opcua) or table.watchdog == "none"


def device_to_stop(scenario: Scenario) -> Device:
    """The device, ready to be stopped by a process that has never armed it."""
    made = device(scenario)
    if isinstance(scenario.device, Python) and not isinstance(made, Driver):
        with suppress(Exception):  # the stop is tried in any case
            made.open()
            made.arm(np.array(safe_values(scenario)), None)
    return made


def watchdog(scenario: Scenario, fast: bool) -> float | None:
    stated = scenario.device.watchdog
    if stated is None:
        return _LOCKSTEP_WATCHDOG if fast else rt.default_watchdog(scenario.period)
    return None if stated == "none" else stated


def with_safe_values(scenario: Scenario) -> Scenario:
    """With those filled in that only the simulated plant knows."""
    pairs = zip(scenario.inputs, safe_values(scenario), strict=True)
    filled = [x if math.isnan(safe) else replace(x, safe=safe) for x, safe in pairs]
    return replace(scenario, inputs=filled)


def inputs(scenario: Scenario, found: Found = None) -> list[rt.Input]:
    made = []
    for i, (each, safe) in enumerate(zip(scenario.inputs, safe_values(scenario), strict=True)):
        # Only a rehearsal gets as far as `min`: a run that has no start is refused.
        choices = each.start, found[i] if found else None, safe, each.min
        start = next(x for x in choices if x is not None and not math.isnan(x))
        start = min(each.positions or [start], key=lambda level, x=start: abs(level - x))
        step = (each.max_rate or math.inf) * scenario.period
        made.append(rt.Input(each.name, each.min, each.max, safe, start, step))
    return made


def supervisor(scenario: Scenario, found: Found = None) -> rt.Supervisor:
    limits = rt.Thresholds.default(scenario.period)
    if isinstance(stated := scenario.device.watchdog, float):  # a longer one asks for patience
        limits = limits._replace(
            no_reading=max(limits.no_reading, stated), stall=max(limits.stall, stated)
        )
    for key, value in asdict(scenario.safety).items():
        if value is not None:
            limits = limits._replace(**{key: math.inf if value == "none" else value})
    outputs, disturbances = _sensors(scenario.outputs), _sensors(scenario.disturbances)
    driven = inputs(scenario, found)
    if scenario.listens:  # one command does not follow from the last, and the plant answers none
        driven = [each._replace(max_step=math.inf) for each in driven]
        limits = limits._replace(no_response=math.inf)
    return rt.Supervisor(driven, outputs, scenario.period, limits, disturbances)


def _sensors(readings: Sequence[Reading]) -> list[rt.Output]:
    return [
        rt.Output(x.name, x.range[1] - x.range[0], *x.trip_limits, getattr(x, "slack", 0.0))
        for x in readings
    ]


def references(scenario: Scenario, lookahead: int) -> rt.References:
    rows = 1 if scenario.controller.preview is False else max(lookahead, 1)
    return rt.References([each.steps for each in scenario.outputs], scenario.period, rows)


def controller(scenario: Scenario, found: Found = None) -> rt.Controller:
    table, period, limits = scenario.controller, scenario.period, inputs(scenario, found)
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

    from ...mpc import Handover, Manual

    held, fallback = manual_inputs(scenario, limits), pid(scenario, limits, found)
    if table.kind == "manual":
        return Manual(held)
    if fallback and table.kind == "pid":
        return fallback
    fallback = None if scenario.listens else fallback
    signal = [each.test_signal or 0.0 for each in scenario.inputs], scenario.seed
    handover = Handover(_learner(scenario, facts), fallback, table.mode, table.take_over, *signal)
    if table.mode != "automatic" and table.value is not None:
        handover.manual = held
    return handover


def manual_inputs(scenario: Scenario, limits: Sequence[rt.Input]) -> Array:
    value = scenario.controller.value
    return np.full(len(limits), [x.start for x in limits] if value is None else value, float)


def pid(scenario: Scenario, limits: Sequence[rt.Input], found: Found) -> Pid | None:
    """An input that was found away from its safe value is running, so it gets no kick."""
    from ...mpc import Pid

    if not scenario.controller.gains:
        return None
    kp, ki, kd = scenario.controller.gains
    bounds, start = [(x.low, x.high) for x in limits], [x.start for x in limits]
    running = [bool(found) and found[i] not in (None, x.safe) for i, x in enumerate(limits)]
    return Pid(bounds, kp, ki, kd, scenario.period, start, running, **_relays(scenario))


def _relays(scenario: Scenario) -> dict[str, Any]:
    dwells = [math.ceil((x.min_dwell or 0) / scenario.period - 1e-6) for x in scenario.inputs]
    return {"levels": [each.positions for each in scenario.inputs], "min_dwell": dwells}


def _learner(scenario: Scenario, facts: dict[str, Any]) -> SvmMpc:
    from ...mpc import SvmMpc

    table, period = scenario.controller, scenario.period
    try:
        if table.kind == "classic":
            hold = max(round(table.classic.hold / period), 1)
            mpc = SvmMpc.classic(**facts, epsilon=table.classic.epsilon, hold=hold)
        else:
            mpc = SvmMpc(
                **facts | _relays(scenario) | tuning(scenario),
                soft_limits=[_kept_within(each) for each in scenario.outputs],
                u_target=[each.target for each in scenario.inputs],
                u_cost=[each.cost for each in scenario.inputs],
                zones=[each.zone for each in scenario.outputs],
                learn=table.learn,
                hold_set_points=not table.preview,
            )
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
    if any(each.smoothness for each in scenario.inputs):
        stated["smoothness"] = [x.smoothness or table.smoothness or 1.0 for x in scenario.inputs]
    if any(each.weight != 1 for each in scenario.outputs):
        stated["weights"] = [each.weight for each in scenario.outputs]
    return stated
