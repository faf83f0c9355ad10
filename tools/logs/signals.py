"""A log's inputs, outputs and disturbances, at even times."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._native.jit import Array
from ...mpc.identify import Flags
from .table import numbers, pick, read_table
from .times import increment, on_grid, seconds, time_columns

TAG_ROWS = 1000  # that show whether a column holds tags


class Columns(NamedTuple):
    """How to read a log. Columns are lists of names or numbers, separated by commas."""

    inputs: str
    outputs: str
    disturbances: str | None = None
    time: str | None = None  # "none": the rows are evenly spaced
    encoding: str | None = None


class Log(NamedTuple):
    u: pd.DataFrame  # a row for each sample
    y: pd.DataFrame
    d: pd.DataFrame
    period: float | None  # seconds

    def arrays(self, stop: int | None = None) -> tuple[Array, Array, Array | None]:
        u, y, d = (part.to_numpy()[:stop] for part in self[:3])
        return u, y, d if d.shape[1] else None

    def only(self, inputs: Flags, disturbances: Flags) -> Log:
        return self._replace(u=self.u.loc[:, inputs], d=self.d.loc[:, disturbances])


def _by_tag(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Of a table with a row for each tag and time, a column for each of the tags asked for."""
    wanted = [name.strip().casefold() for each in columns[:3] if each for name in each.split(",")]
    for label, column in table.head(TAG_ROWS).items():
        if pd.api.types.is_numeric_dtype(column) or column.nunique() > len(column) / 2:
            continue
        tags = table[label].astype("string").str.strip()
        distinct = tags.dropna().unique()
        found = {tag.casefold(): tag for tag in distinct[::-1]}
        if not found.keys() & set(wanted):
            continue
        if lacking := [name for name in wanted if name not in found]:
            some = ", ".join(list(found.values())[:-41:-1])
            raise ValueError(f"there is no tag {lacking[0]!r}; the tags are {some}")
        stamps = pick(table, columns.time) if columns.time else time_columns(table, [str(label)])
        rest = table.columns.difference([label, *stamps.columns], sort=False)
        if len(rest) > 1 or not stamps.shape[1]:
            rest = [name for name in rest if name.casefold() == "value"]
        if len(rest) != 1 or not stamps.shape[1]:
            raise ValueError("a table of tags needs a time's column, and one named Value")
        spellings = {x: [y for y in distinct if y.casefold() == x] for x in wanted}
        wide = stamps.assign(
            **{found[x]: table[rest[0]].where(tags.isin(spellings[x])) for x in wanted}
        )
        wide.attrs = table.attrs | {"numbers": [], "tagged": True}
        return wide
    return table


def read_log(path: Path, columns: Columns, period: float | None = None) -> Log:
    """The named signals at even times: every `period` seconds, or else at the log's own rate."""
    if not columns.inputs or not columns.outputs:
        raise ValueError("name at least one input and one output")
    table = read_table(path, columns.encoding)
    try:
        table = _by_tag(table, columns)
        parts = [pick(table, names or []) for names in columns[:3]]
        signals = pd.concat(parts, axis=1)
        names, inputs = list(signals.columns), parts[0].shape[1]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} names two signals")
        rows = numbers(signals, words=True)
        used = np.isfinite(rows).sum(axis=1) > 0  # not a footer, say
        if empty := [name for name, x in zip(names, rows.T, strict=True) if np.isnan(x).all()]:
            raise ValueError(f"column {empty[0]!r} is empty")
        stamps = table.iloc[:, :0]
        if (columns.time or "").lower() != "none":
            stamps = pick(table, columns.time) if columns.time else time_columns(table, names)
        if stamps.shape[1]:
            time = pd.Series(seconds(stamps.loc[used]), table.index[used])
            if table.attrs.get("tagged") and (time.diff() < 0).any():
                time = time.sort_values(kind="stable")
            rows = rows[table.index.get_indexer(time.index)]
            rows, period = on_grid(rows, inputs, time, period, table.attrs["restarts"])
        elif step := increment(table):
            time = pd.Series(step * np.arange(len(rows)), table.index)
            rows, period = on_grid(rows, inputs, time, period, [])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    rows = rows[: np.flatnonzero(np.isfinite(rows).any(axis=1))[-1] + 1]
    even, end = pd.DataFrame(rows, columns=names), inputs + parts[1].shape[1]
    return Log(even.iloc[:, :inputs], even.iloc[:, inputs:end], even.iloc[:, end:], period)
