"""Makes the parts of a loop from a scenario."""

import math
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict

from .. import rt
from ..hal import Device, Identity, SerialDevice, SimDevice, ZmqDevice
from ..plants import PLANTS, Change, Load, Plant, Simulation, noise_at_snr
from .scenario import Scenario, ScenarioError, Serial, Sim, require

_LOCKSTEP_WATCHDOG = 5.0  # s; under the virtual clock, a period says nothing about real time


def find_plant(name: str) -> Any:
    """A built-in plant, the one `Plant` in "file.py", or whatever "file.py:NAME" is."""
    if ".py" not in name:
        if name.lower() not in PLANTS:
            raise ScenarioError(f"no plant {name!r}: give FILE.py or one of {', '.join(PLANTS)}")
        return PLANTS[name.lower()]
    file, _, member = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    if not Path(file).is_file():
        raise ScenarioError(f"no file {file or name}")
    sys.path.append(str(Path(file).absolute().parent))  # so that it can import its neighbours
    try:
        members = runpy.run_path(file, run_name=Path(file).stem)
    except Exception as error:
        raise ScenarioError(f"{file} failed: {type(error).__name__}: {error}") from error
    if member:
        require(member in members, file, f"defines no {member!r}")
        return members[member]
    own = [x for x in members.values() if isinstance(x, Plant) and x not in PLANTS.values()]
    require(len(own) == 1, file, f"defines {len(own)} plants: name one, as {file}:NAME")
    return own[0]


def plant_of(scenario: Scenario) -> Plant | None:
    if not isinstance(scenario.device, Sim):
        return None
    try:
        plant = find_plant(scenario.device.plant)
    except ScenarioError as error:
        raise ScenarioError(f"device.plant: {error}") from error
    require(isinstance(plant, Plant), "device.plant", "is not a function marked with @plant")
    check_identity(scenario, Identity(plant.name, len(plant.inputs), len(plant.outputs), True))
    for i, (ours, its) in enumerate(zip(scenario.inputs, plant.inputs, strict=True)):
        inside = ours.safe is None or its.low <= ours.safe <= its.high
        require(inside, f"inputs[{i}].safe", f"{plant.name} takes {its.low:g} to {its.high:g}")
    return plant


def check_identity(scenario: Scenario, identity: Identity) -> None:
    for key, count in (("inputs", identity.inputs), ("outputs", identity.outputs)):
        stated = len(getattr(scenario, key))
        require(stated == count, key, f"the scenario has {stated}, but {identity.name} has {count}")


def simulation(scenario: Scenario) -> Simulation:
    table, plant = scenario.device, plant_of(scenario)
    assert isinstance(table, Sim) and plant and scenario.duration
    noise = table.noise
    if table.snr_db is not None:
        ref = references(scenario, 1)
        end = max(each.steps[-1][0] + 1 for each in scenario.outputs), scenario.duration
        ticks = np.linspace(0, max(end) / scenario.period, 2000, endpoint=False).astype(int)
        noise = noise_at_snr([ref[tick][0] for tick in ticks.tolist()], table.snr_db)
        varies = all(len({value for _, value in each.steps}) > 1 for each in scenario.outputs)
        require(varies, "device.snr_db", "needs set points that vary: give noise instead")
    names = scenario.layout.inputs
    loads = [Load(x.time, x.value, names.index(x.input or names[0])) for x in table.loads]
    try:
        return Simulation(
            plant,
            scenario.period,
            seed=scenario.seed,
            noise=noise,
            quantum=table.quantum,
            parameters=table.parameters,
            events=[*loads, *(Change(**asdict(each)) for each in table.changes)],
        )
    except Exception as error:  # a user's equations run here for the first time
        raise ScenarioError(f"device: {plant.name} cannot be simulated: {error}") from error


def device(scenario: Scenario) -> Device:
    table = scenario.device
    if isinstance(table, Sim):
        return SimDevice(simulation(scenario))
    if isinstance(table, Serial):
        return SerialDevice(table.port, table.baud)
    return ZmqDevice(table.endpoint)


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
    if scenario.controller.kind == "manual":  # no reading drives the inputs
        limits = limits._replace(no_response=math.inf)
    for key, value in asdict(scenario.safety).items():
        if value is not None:
            limits = limits._replace(**{key: math.inf if value == "none" else value})
    outputs = [rt.Output(x.name, x.range[1] - x.range[0], *x.trip_limits) for x in scenario.outputs]
    return rt.Supervisor(inputs(scenario), outputs, scenario.period, limits)


def references(scenario: Scenario, lookahead: int) -> rt.References:
    rows = max(lookahead, 1) if scenario.controller.preview else 1
    return rt.References([each.steps for each in scenario.outputs], scenario.period, rows)


def controller(scenario: Scenario) -> rt.Controller:
    from ..mpc import Handover, Manual, Pid, SvmMpc

    table, period, limits = scenario.controller, scenario.period, inputs(scenario)
    bounds, start = [(each.low, each.high) for each in limits], [each.start for each in limits]
    if table.kind == "manual":
        return Manual(np.full(len(start), start if table.value is None else table.value, float))
    pid = None
    if table.gains:
        kp, ki, kd = table.gains
        pid = Pid(bounds, kp, ki, kd, period, start)
        if table.kind == "pid":
            return pid
    shared: dict[str, Any] = {
        "u_bounds": bounds,
        "y_range": [each.range for each in scenario.outputs],
        "u0": start,
        "seed": scenario.seed,
        "du_max": [each.max_step for each in limits],
        "period": period,
    }
    if table.kind == "classic":
        hold = max(round(table.classic.hold / period), 1)
        return Handover(SvmMpc.classic(**shared, epsilon=table.classic.epsilon, hold=hold), pid)
    soft = [each.soft_limits or (-math.inf, math.inf) for each in scenario.outputs]
    return Handover(SvmMpc(**shared, soft_limits=soft), pid)
