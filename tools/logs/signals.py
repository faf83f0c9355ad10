"""A log's inputs, outputs and disturbances, at even times."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._native.jit import Array
from ...mpc.identify import Flags
from .table import numbers, pick, read_table
from .times import on_grid, seconds, time_columns


class Columns(NamedTuple):
    """Each is a list of names or numbers, separated by commas."""

    inputs: str
    outputs: str
    disturbances: str | None = None
    time: str | None = None  # "none": the rows are evenly spaced


class Log(NamedTuple):
    u: pd.DataFrame  # a row for each sample
    y: pd.DataFrame
    d: pd.DataFrame
    period: float | None  # seconds

    def arrays(self, stop: int | None = None) -> tuple[Array, Array, Array | None]:
        u, y, d = (part.to_numpy()[:stop] for part in self[:3])
        return u, y, d if d.shape[1] else None

    def only(self, inputs: Flags, disturbances: Flags) -> "Log":
        return self._replace(u=self.u.loc[:, inputs], d=self.d.loc[:, disturbances])


def read_log(path: Path, columns: Columns, period: float | None = None) -> Log:
    """The named signals at even times: every `period` seconds, or else at the log's own rate."""
    if not columns.inputs or not columns.outputs:
        raise ValueError("name at least one input and one output")
    table = read_table(path)
    try:
        parts = [pick(table, names or []) for names in columns[:3]]
        signals = pd.concat(parts, axis=1)
        names, inputs = list(signals.columns), parts[0].shape[1]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} names two signals")
        rows = numbers(signals)
        if empty := [name for name, x in zip(names, rows.T, strict=True) if np.isnan(x).all()]:
            raise ValueError(f"column {empty[0]!r} is empty")
        stamps = table.iloc[:, :0]
        if (columns.time or "").lower() != "none":
            stamps = pick(table, columns.time) if columns.time else time_columns(table, names)
        if stamps.shape[1]:
            time = pd.Series(seconds(stamps), table.index)
            rows, period = on_grid(rows, inputs, time, period)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    rows = rows[: np.flatnonzero(np.isfinite(rows).any(axis=1))[-1] + 1]
    even, end = pd.DataFrame(rows, columns=names), inputs + parts[1].shape[1]
    return Log(even.iloc[:, :inputs], even.iloc[:, inputs:end], even.iloc[:, end:], period)
