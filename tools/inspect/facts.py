"""What a model says of its plant at one operating point, for a program and for a person."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...mpc import Model
from ...mpc.analysis.path import Traits
from ...mpc.learned import Point
from ..errors import ScenarioError, require
from ..printing import columns_table, facts_table, margins_in_words, number, show
from .variation import pid_facts, print_variation, to_a_tenth, variation

MISSED = 0.01  # of its range, by which an output may miss the value that was asked for


def opened(path: Path) -> tuple[Model, dict[str, str]]:
    """The model in a file or a folder, and the units of its signals if a run states them."""
    from ..recording.run_folder import StoredRun

    file = path / "model.npz" if path.is_dir() else path
    require(file.is_file(), str(path), "holds no model.npz" if path.is_dir() else "no such file")
    try:
        model = Model.load(file)
    except ValueError as error:
        raise ScenarioError(str(error)) from error
    if not (path / "run.json").exists():
        return model, {}
    scenario = StoredRun(path).scenario
    return model, {each.name: each.unit for each in (*scenario.inputs, *scenario.readings)}


def operating_point(model: Model, settings: str | None) -> Point:
    """From NAME=VALUE,…"""
    groups = model.inputs, model.disturbances, model.outputs
    names = [name for group in groups for name in group]
    folded, values = [name.casefold() for name in names], np.full(len(names), math.nan)
    for setting in settings.split(",") if settings else ():
        name, _, text = (part.strip() for part in setting.rpartition("="))
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        require(name and math.isfinite(value), "--at", f"write NAME=NUMBER, not {setting!r}")
        known = name.casefold() in folded
        require(known, "--at", f"no signal {name!r}; there are {', '.join(names)}")
        values[names.index(name) if name in names else folded.index(name.casefold())] = value
    at = model.point(*np.split(values, np.cumsum([len(each) for each in groups[:2]])))
    missed = abs(np.concatenate(at) - values) > MISSED * np.ptp(model.ranges, axis=1)
    for name in np.array(names)[missed]:
        raise ScenarioError(f"--at: no steady state has {name} at that value")
    return at


def facts(model: Model, at: Point) -> dict[str, Any]:
    drivers, traits = model.inputs + model.disturbances, model.traits(at)
    names, point = drivers + model.outputs, np.concatenate(at)

    def by_name(rows: Any) -> dict[str, dict[str, Any]]:
        named = (dict(zip(drivers, row, strict=False)) for row in rows)
        return dict(zip(model.outputs, named, strict=True))

    relative, warnings = model.relative_gains(at), []
    if outside := np.array(names)[~model.covers(point)].tolist():
        warnings.append(f"the data do not reach this value of {', '.join(outside)}")
    if model.period is None:
        warnings.append("the model has no period, so its times are in samples")
    for name, speed in zip(model.inputs, model.top_speeds(), strict=True):
        if speed < math.inf:
            limit = (
                f"{name} moves by {speed:.3g} a {'second' if model.period else 'sample'} at most"
            )
            warnings.append(f"{limit}, so the responses and the PID hold only for small moves")
    if relative is not None and (relative.diagonal() < 0.5).any():
        warnings.append("a relative gain below 0.5 speaks against pairing the signals as listed")
    try:
        pid = pid_facts(model.suggest_pid(at))
    except ValueError as error:
        pid = None
        warnings.append(f"no PID is suggested: {error}")
    own = model.margins(at)
    return {
        "version": 1,
        "inputs": model.inputs,
        "disturbances": model.disturbances,
        "outputs": model.outputs,
        "period": model.period,
        "at": dict(zip(names, point.tolist(), strict=True)),
        "data": dict(zip(names, model.data.tolist(), strict=True)),
        **{
            key: by_name([getattr(each, key) for each in row] for row in traits)
            for key in Traits._fields
        },
        "relative_gain": None if relative is None else by_name(relative.tolist()),
        "margins": own and {key: x if x < math.inf else None for key, x in own._asdict().items()},
        "pid": pid,
        "varies_with": model.varies_with,
        "variation": variation(model, at),
        "warnings": warnings,
        "file": None,
    }


def remarks(traits: Traits, unit: str) -> Iterator[str]:
    if traits.dead_time is None:
        yield "no effect has shown"
    if traits.unstable:
        yield "unstable"
    if traits.rate:
        yield f"integrates at {number(traits.rate)}/{unit.removesuffix('s') or unit}"
    if traits.inverse_response:
        yield f"inverse response {number(traits.inverse_response)}"
    if traits.overshoot:
        yield f"overshoot {traits.overshoot:.0%}"
    if traits.ringing_period:
        yield f"rings every {number(traits.ringing_period)} {unit}"


def time_unit(period: float | None) -> str:
    return "s" if period else "samples"


def print_facts(found: dict[str, Any], units: dict[str, str]) -> None:
    unit, rows, notes = time_unit(found["period"]), [], {}
    relative = found["relative_gain"] if len(found["inputs"]) > 1 else None
    for output, row in found["gain"].items():
        for name in row:
            traits = Traits._make(found[key][output][name] for key in Traits._fields)
            cells = number(traits.gain), to_a_tenth(traits.dead_time, found["period"])
            rows.append([pair := f"{name} → {output}", *cells, number(traits.response_time)])
            if relative:
                rows[-1].append(f"{relative[output][name]:.2f}" if name in found["inputs"] else "")
            notes[pair] = ", ".join(remarks(traits, unit)) or None
    headings = ["gain", f"dead time\n({unit})", f"response\n({unit})"]
    point = (f"{name} {x:.5g} {units.get(name, '')}".strip() for name, x in found["at"].items())
    margins = found["margins"] and margins_in_words(found["margins"], unit)
    show(
        facts_table({"at": ", ".join(point), "margins": margins, "picture": found["file"]}),
        columns_table("", [*headings, "relative\ngain"] if relative else headings, rows),
        *(["", facts_table(notes)] if any(notes.values()) else []),
    )
    if found["variation"]:
        print_variation(found, unit)
    if found["pid"]:
        print("", *_pid_lines(found["pid"], found["outputs"]), sep="\n")


def _pid_lines(pid: dict[str, list[Any]], outputs: list[str]) -> Iterator[str]:
    """To paste into a scenario."""
    yield "[controller]"
    for key in ("kp", "ki", "kd"):
        values = [float(f"{x:.3g}") + 0.0 for x in pid[key]]
        yield f"{key} = {values if len(values) > 1 else values[0]}"
    for name, gain, phase in zip(outputs, pid["gain_margin"], pid["phase_margin"], strict=True):
        gain = "unlimited" if gain is None else f"{gain:.1f}"
        phase = "unlimited" if phase is None else f"{phase:.0f} degrees"
        yield f"# {' '.join(name.split())}: gain margin {gain}, phase margin {phase}"
