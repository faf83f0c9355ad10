"""How a model's responses vary across its data, and a schedule of PIDs where one will not do."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...mpc import Model
from ...mpc.learned import Point, Suggestion
from ..printing import columns_table, number, show

TRAITS = "gain", "dead_time", "response_time"
UNLIKE = 2.0  # times: if the PIDs for a low and a high value differ by more, a schedule is due
VAGUE = 0.5  # of a response's peak: with a wider band, it is too little known to tune by


def leading_signal(model: Model) -> str | None:
    """That the dynamics vary with. An input moves too quickly to schedule by, so it comes last."""
    kinds = model.disturbances, model.outputs, model.inputs
    return next((name for kind in kinds for name in model.varies_with if name in kind), None)


def pid_facts(suggestion: Suggestion) -> dict[str, list[float | None]]:
    *gains, margins = suggestion
    keys = "kp", "ki", "kd", "gain_margin", "phase_margin"
    columns = zip(keys, (*gains, *np.transpose(margins)), strict=True)
    return {key: [float(x) if x < math.inf else None for x in each] for key, each in columns}


def to_a_tenth(time: float | None, period: float | None) -> str:
    """Of a sample."""
    tenth = (period or 1) / 10
    return number(None if time is None else round(time / tenth) * tenth)


def variation(model: Model, at: Point) -> dict[str, Any] | None:
    if not (name := leading_signal(model)):
        return None
    drivers, points, rows = model.inputs + model.disturbances, model.across(name, at), []
    for point in points:
        row: dict[str, Any] = {
            "at": dict(zip(drivers + model.outputs, np.concatenate(point).tolist(), strict=True)),
            "known": _is_known(model, point),
        }
        for key in TRAITS:
            row[key] = {
                output: dict(zip(drivers, (getattr(x, key) for x in traits), strict=True))
                for output, traits in zip(model.outputs, model.traits(point), strict=True)
            }
        rows.append(row)
    schedule = _schedule(model, points) if all(row["known"] for row in rows) else None
    return {"signal": name, "points": rows, "schedule": schedule}


def _is_known(model: Model, at: Point) -> bool:
    """Whether each output's band is narrow beside its strongest response to an input."""
    _, mean, band = model.step_response(at)
    peaks, widest = (abs(each[:, : len(at.u)]).max(axis=(1, 2)) for each in (mean, band))
    return bool((widest <= VAGUE * peaks).all())


def _schedule(model: Model, points: list[Point]) -> list[dict[str, list[float | None]]] | None:
    """A PID for each point; or None if they are alike, or one is not found."""
    try:
        found = [model.suggest_pid(point, only_there=True) for point in points]
    except ValueError:
        return None
    gains = abs(np.array([(each.kp, each.ki) for each in found]))
    alike = (gains.max(axis=0) <= UNLIKE * gains.min(axis=0)).all()
    return None if alike else [*map(pid_facts, found)]


def print_variation(found: dict[str, Any], unit: str) -> None:
    name, points, schedule = (found["variation"][key] for key in ("signal", "points", "schedule"))
    headings = [f"{name}\n{x['at'][name]:.4g}{'' if x['known'] else '?'}" for x in points]
    labels = "gain", f"dead time ({unit})", f"response ({unit})"
    formats = number, partial(to_a_tenth, period=found["period"]), number
    rows = [
        [f"{driver} → {output}: {label}", *(words(x[key][output][driver]) for x in points)]
        for output in found["outputs"]
        for driver in found["inputs"] + found["disturbances"]
        for key, label, words in zip(TRAITS, labels, formats, strict=True)
    ]
    print(f"\nThe responses vary with {', '.join(found['varies_with'])}.")
    show(columns_table("", headings, rows))
    if not all(point["known"] for point in points):
        print("? The data say too little of the responses there to tune a schedule.")
    if schedule:
        rows = [
            [f"{output}: {key}", *(number(pid[key][o]) for pid in schedule)]
            for o, output in enumerate(found["outputs"])
            for key in ("kp", "ki", "kd")
        ]
        print("\nOne PID will not do well everywhere. Interpolate between these:")
        show(columns_table("", headings, rows))
