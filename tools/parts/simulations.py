"""Makes a simulation of a built-in plant, an FMU, a learned model, or the user's own code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ...hal import Faults, Identity, Instrument, SteppedSimulation
from ...hal.drivers.stepped import Stepper, describe
from ...hal.extras import MissingExtraError, need
from ...plants import PLANTS, Change, Load, Plant, Signal, Simulation, noise_at_snr
from ...rt import References
from ..errors import ScenarioError, require
from ..scenario import Scenario
from ..scenario.own_code import blamed, construct, find, located, members, python_file
from ..scenario.tables import Fmu, Sim


@contextmanager
def refused(key: str) -> Iterator[None]:
    """What a driver refuses while it is being made is a fault of the scenario."""
    try:
        yield
    except (ValueError, MissingExtraError) as error:
        text = str(error)
        raise ScenarioError(text if text.startswith(key) else f"{key}: {text}") from error


def find_plant(name: str) -> Any:
    """A built-in plant, the one `Plant` in "file.py", or whatever is named after a colon."""
    if name == python_file(name):
        defined = members(name).values()
        own = [x for x in defined if isinstance(x, Plant) and x not in PLANTS.values()]
        require(len(own) == 1, name, f"defines {len(own)} plants: name one, as {name}:NAME")
        return own[0]
    if ":" in name:
        return find(name, "plant")
    if name.lower() not in PLANTS:
        known = ", ".join(PLANTS)
        raise ScenarioError(
            f"no plant {name!r}: give FILE.py, FILE.fmu, MODEL.npz or one of {known}"
        )
    return PLANTS[name.lower()]


def to_serve(name: str, period: float | None, noise: float, seed: int) -> Simulation | Instrument:
    with refused(name), blamed(name):
        make = _fmu if _is_fmu(name) else _twin if is_model(name) else None
        found = make(name, period) if make else find_plant(name)
        if isinstance(found, Plant):
            return Simulation(found, period, seed=seed, noise=noise)
        found = found() if isinstance(found, type) else found
        if not hasattr(found, "step"):
            require(period is None and not noise, "--period and --noise", "are for a plant")
            return found
        period = period or getattr(found, "period", None)
        require(period, "--period", "must be given for a plant class")
        assert period
        return SteppedSimulation(found, period, seed=seed, noise=noise)


def plant_of(scenario: Scenario) -> Plant | None:
    return _plant(scenario, scenario.device)[0] if isinstance(scenario.device, Sim) else None


def check_identity(scenario: Scenario, identity: Identity) -> None:
    readings = "outputs and disturbances" if scenario.disturbances else "outputs"
    for key, stated, count in (
        ("inputs", len(scenario.inputs), identity.inputs),
        (readings, len(scenario.readings), identity.outputs),
    ):
        require(stated == count, key, f"the scenario has {stated}, but {identity.name} has {count}")


def simulation(scenario: Scenario) -> Simulation:
    table = scenario.device
    assert isinstance(table, Sim)
    (plant, stepper), names = _plant(scenario, table), scenario.layout.inputs
    loads = [Load(x.time, x.value, names.index(x.input or names[0])) for x in table.loads]
    options: dict[str, Any] = {
        "seed": scenario.seed,
        "noise": table.noise if table.snr_db is None else _noise(scenario, table.snr_db),
        "quantum": table.quantum,
        "events": [*loads, *(Change(**asdict(each)) for each in table.changes)],
    }
    try:
        if stepper is not None:
            return SteppedSimulation(stepper, scenario.period, **options)
        return Simulation(plant, scenario.period, parameters=table.parameters, **options)
    except Exception as error:  # a user's equations run here for the first time
        reason = f"{plant.name} cannot be simulated: {located(error)}"
        raise ScenarioError(f"device: {reason}") from error


def faults(scenario: Scenario) -> Faults | None:
    if not isinstance(table := scenario.device, Sim) or not table.faults:
        return None
    require("seed" not in table.faults, "device.faults", "takes the scenario's seed")
    return named_faults(table.faults | {"seed": scenario.seed}, "device.faults")


def named_faults(values: dict[str, Any], key: str) -> Faults:
    known = list(Faults.__dataclass_fields__)
    for name in values:
        require(name in known, key, f"no fault {name!r}; there are {', '.join(known)}")
    with refused(key):
        return Faults(**values)


def _plant(scenario: Scenario, table: Sim) -> tuple[Plant, Stepper | None]:
    with refused("device.plant"):
        if isinstance(table, Fmu) or _is_fmu(table.plant):
            names = scenario.layout.inputs, [each.name for each in scenario.readings]
            found = _fmu(table.plant, scenario.period, *names, table.parameters)
            for change in table.changes:
                found.checked(change.parameter, change.value)
            found.outputs = [
                its._replace(low=ours.range[0], high=ours.range[1])
                for its, ours in zip(found.outputs, scenario.readings, strict=True)
            ]
        elif is_model(table.plant):
            rests = [
                x.safe if x.start is None and x.safe != "hold" else x.start for x in scenario.inputs
            ]
            found = _twin(table.plant, scenario.period, rests, table.parameters)
            found.inputs = (
                [  # a model takes any value, and the summary says how often it had to
                    its._replace(low=min(its.low, ours.min), high=max(its.high, ours.max))
                    for its, ours in zip(found.inputs, scenario.inputs, strict=False)
                ]
                + found.inputs[len(scenario.inputs) :]
            )
        elif isinstance(found := find_plant(table.plant), type):
            with blamed(found.__name__):
                facts = {"seed": scenario.seed, "period": scenario.period}
                found = construct(found, facts, table.parameters)
        else:
            require(isinstance(found, Plant), table.plant, "is no @plant function and no class")
        stepper = None if isinstance(found, Plant) else found
        plant = found if isinstance(found, Plant) else describe(found, scenario.period)
    check_identity(scenario, Identity(plant.name, len(plant.inputs), len(plant.outputs), True))
    _check_order("inputs", scenario.layout.inputs, plant.inputs)
    _check_order("outputs", [each.name for each in scenario.readings], plant.outputs)
    for i, (ours, its) in enumerate(zip(scenario.inputs, plant.inputs, strict=True)):
        inside = not isinstance(ours.safe, float) or its.low <= ours.safe <= its.high
        require(inside, f"inputs[{i}].safe", f"{plant.name} takes {its.low:g} to {its.high:g}")
    return plant, stepper


def _check_order(key: str, names: Sequence[str], signals: Sequence[Signal]) -> None:
    """Channels are joined by place, so a name that the plant has elsewhere is a slip."""
    its, order = [x.name.casefold() for x in signals], ", ".join(x.name for x in signals)
    for name, there in zip(names, its, strict=True):
        placed = name.casefold() == there or name.casefold() not in its
        require(placed, key, f"the plant has {name} in another place: its order is {order}")


def _is_fmu(name: str) -> bool:
    return name.lower().endswith(".fmu")


def is_model(name: str) -> bool:
    return name.lower().endswith(".npz")


def _twin(file: str, *arguments: Any) -> Any:
    from .twin import Twin

    return Twin(file, *arguments)


def _fmu(file: str, *arguments: Any) -> Any:
    with refused("FMI"):
        need("fmpy", "fmi")
    from ...hal.drivers import fmu

    if not Path(file).is_file():
        raise ScenarioError(f"no file {file}")
    return fmu.Fmu(file, *arguments)


def _noise(scenario: Scenario, decibels: float) -> list[float]:
    steps, period = [each.steps for each in scenario.outputs], scenario.period
    varies = all(len({value for _, value in each}) > 1 for each in steps)
    require(varies, "device.snr_db", "needs set points that vary: give noise instead")
    ref, end = (
        References(steps, period),
        max(scenario.duration or 0, *(x[-1][0] + 1 for x in steps)),
    )
    ticks = np.linspace(0, end / period, 2000, endpoint=False).astype(int)
    noise = noise_at_snr([ref[tick][0] for tick in ticks.tolist()], decibels)
    return [*noise.tolist(), *[0.0] * len(scenario.disturbances)]
