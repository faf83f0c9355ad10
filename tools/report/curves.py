"""The curves that the report and the live page draw."""

import numpy as np

from ..recording.csv_file import Columns
from ..scenario import Scenario

ERROR, DELAY, BUSY = "\0error", "\0delay", "\0busy"  # no channel can have these names


def derive(scenario: Scenario, chunk: Columns) -> Columns:
    """The numeric columns, the prediction error in % of range, and two times in ms."""
    errors = [
        abs(chunk[y.name] - chunk[f"{y.name}_predicted"]) / (y.range[1] - y.range[0])
        for y in scenario.outputs
    ]
    delay = sum(chunk[f"{name}_us"] for name in ("lateness", "read", "solve", "write"))
    return {name: each for name, each in chunk.items() if each.dtype.kind in "fi"} | {
        ERROR: np.maximum(100 * np.fmax.reduce(errors), 1e-4),
        DELAY: np.asarray(delay) / 1e3,
        BUSY: (delay + chunk["learn_us"]) / 1e3,
    }


def thin(columns: Columns, stride: int) -> Columns:
    """Keep the least and the greatest of every `stride` samples, so that spikes stay."""
    if stride <= 2 or not len(columns["time"]):
        return columns
    starts = np.arange(0, len(columns["time"]), stride)
    ends = np.minimum(starts + stride, len(columns["time"])) - 1
    thinned = {}
    for name, each in columns.items():
        pairs = np.column_stack([pick.reduceat(each, starts) for pick in (np.fmin, np.fmax)])
        falling = each[starts] > each[ends]  # or a step down would be drawn as a zigzag
        pairs[falling] = pairs[falling, ::-1]
        thinned[name] = pairs.ravel()
    return thinned
