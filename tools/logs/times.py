"""Puts a log's rows on an even grid of time, whatever its stamps, jitter and gaps."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..._native.jit import Array
from .table import numbers

MAX_SAMPLES = 5_000_000
JITTER = 0.3  # of a period; when most rows keep to this, each is one sample
SPARSE = 0.7  # of the rows; a signal in fewer is not logged in each
LONG_GAP = 20  # samples, to which a longer gap is shortened
HOUR, DAY = 3600.0, 86_400.0
SECONDS = {"ms": 1e-3, "millis": 1e-3, "us": 1e-6, "µs": 1e-6, "micros": 1e-6, "ns": 1e-9}
SECONDS |= {"milliseconds": 1e-3, "min": 60, "minutes": 60, "h": 3600, "hours": 3600, "days": DAY}
EPOCH = 1e9  # s: a count of this order, in any unit, is from 1970
TIME = re.compile(
    r"t|(elapsed|date)? ?(time|stamp|date|elapsed|seconds?|millis|x value)( ?stamp)?( .*)?"
)


def time_columns(table: pd.DataFrame, signals: list[str]) -> pd.DataFrame:
    """The column that is named as time, with that of the date; else a first one of time stamps."""
    rest = table.loc[:, ~table.columns.isin(signals) & table.notna().any().to_numpy()]
    words = [" ".join(_words(name)) for name in rest.columns]
    if "date" in words and "time" in words:
        return rest.iloc[:, [words.index("date"), words.index("time")]]
    named = [c for c, name in enumerate(words) if TIME.fullmatch(name) and rest.columns[c] != "T"]
    named += [c for c, name in enumerate(rest.columns) if "second" in _header(table, name)]
    stamps = [c for c, cell in enumerate(rest.iloc[0]) if re.search(r"\d:\d\d", str(cell))]
    return rest.iloc[:, (named or stamps)[:1]]


def increment(table: pd.DataFrame) -> float | None:
    """The period, where an oscilloscope states it in the header of an empty column."""
    for aliases in table.attrs["aliases"]:
        if len(aliases) > 1 and aliases[0].lower() == "increment":
            with suppress(ValueError):
                return float(aliases[1]) if 0 < float(aliases[1]) < np.inf else None
    return None


def _header(table: pd.DataFrame, name: str) -> list[str]:
    """The words of a column's name, and then of its unit if that has a cell of its own."""
    aliases = next((each for each in table.attrs["aliases"] if name in each), [])
    return _words(name) + [words[0] for words in map(_words, aliases) if len(words) == 1]


def seconds(columns: pd.DataFrame) -> Array:
    """Times from one column of numbers or stamps, or from a date's and a time's. NaN: none."""
    name, column = str(columns.columns[-1]), columns.iloc[:, -1]
    if columns.shape[1] == 1 and _is_number(column):
        time = numbers(columns)[:, 0]
        unit = next((SECONDS[word] for word in _header(columns, name) if word in SECONDS), None)
        if unit is None and np.nanmin(time, initial=np.inf) > 100 * EPOCH < np.nanmax(
            time, initial=0
        ):
            unit = 1e-3 ** round(np.log10(np.nanmin(time) / EPOCH) / 3)
        return time * (unit or (DAY if _is_serial_date(time) else 1.0))
    text = column.astype("string").str.strip()
    if columns.shape[1] > 1:
        text = columns.iloc[:, 0].astype("string").str.removesuffix(" 00:00:00") + " " + text
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    first = str(text.dropna().iloc[0]) if text.notna().any() else ""
    readings = [time for style in _styles(first) if (time := _parse(text, *style)) is not None]
    for dayfirst in () if readings else (False, True):
        readings += [time] if (time := _parse(text, "mixed", dayfirst)) is not None else []
    if not readings:
        bad = text[pd.to_datetime(text, format="mixed", utc=True, errors="coerce").isna()].dropna()
        place = f"line {bad.index[0]} holds {bad.iloc[0][:40]!r}" if len(bad) else "it is empty"
        raise ValueError(f"column {name!r} is not all times: {place}; see --time")
    time = min(readings, key=lambda each: np.nansum(abs(np.diff(each))))  # 1/2 or 2/1: no leaps
    if re.fullmatch(r"[\d:.]+( ?[AP]M)?", first, re.IGNORECASE):  # no date, so it wraps
        turn = HOUR if re.fullmatch(r"\d+:\d\d\.\d+", first) and np.nanmax(time) < HOUR else DAY
        time[np.isfinite(time)] = np.unwrap(time[np.isfinite(time)], period=turn)
    if len(steps := np.diff(known := time[np.isfinite(time)])) and np.median(steps) >= 0:
        repeated = abs(steps + HOUR) <= 3 * np.median(steps) + 1  # the end of summer time
        time[np.isfinite(time)] = known + HOUR * np.r_[0, np.cumsum(repeated & (steps < 0))]
    return time


def on_grid(
    rows: Array, inputs: int, time: pd.Series, period: float | None, restarts: list[int]
) -> tuple[Array, float]:
    """Rows at even times, and their period, which by default is the log's own.

    The first `inputs` columns hold from row to row, and the others are interpolated. Gaps are NaN.
    The log's own rate is that of its most frequent signal. Time may start anew at the `restarts`.
    """
    kept = time.notna().to_numpy() & np.isfinite(rows).any(axis=1)
    rows, time = rows[kept], time.loc[kept]
    if len(time) < 2 or time.min() == time.max():
        raise ValueError("its time never advances; see --time")
    if time.iloc[0] > time.iloc[-1] and (time.diff() > 0).mean() < 0.1:
        rows, time = rows[::-1], time.iloc[::-1]
    for line in restarts:
        before, after = time.loc[time.index < line], time.index > line
        if len(before) and after.any() and time.loc[after].iloc[0] < before.iloc[-1]:
            gap = 2 * LONG_GAP * time.diff().median()
            time = time + after * (before.iloc[-1] + gap - time.loc[after].iloc[0])
    if (back := time.diff() < 0).any():
        raise ValueError(f"time runs backwards at line {back.idxmax()}: sort or split the log")
    rows, stamps = _merged(rows, inputs, time.to_numpy())
    places, own, reach = _places(stamps)
    ratio = own / (period or own)
    ratio = 1.0 if abs(ratio - 1) < 0.005 else ratio
    shortened = np.minimum(np.diff(places), LONG_GAP * max(1, 1 / ratio))
    places = np.r_[0, np.cumsum(shortened)] * ratio
    if places[-1] > MAX_SAMPLES:
        raise ValueError(f"it makes more than {MAX_SAMPLES:,} samples: give a longer --period")
    grid = np.arange(int(places[-1] + 1e-6) + 1.0)
    columns = [_resample(places, x, grid, reach * ratio, c < inputs) for c, x in enumerate(rows.T)]
    return np.column_stack(columns), period or own


def _merged(rows: Array, inputs: int, time: Array) -> tuple[Array, Array]:
    """Signals that have rows of their own go to the nearest row of the most frequent one.

    An input that is logged only when it changes holds until it does.
    """
    known = np.isfinite(rows)
    main = known[:, inputs + known[:, inputs:].sum(axis=0).argmax()]
    if 1 < main.sum() < SPARSE * len(rows) and len(np.unique(time[main])) > SPARSE * main.sum():
        own, merged = time[main], np.full((main.sum(), rows.shape[1]), np.nan)
        nearest = np.searchsorted((own[1:] + own[:-1]) / 2, time)
        for c in range(rows.shape[1]):
            merged[nearest[known[:, c]], c] = rows[known[:, c], c]
        rows, time = merged, own
    for column in rows.T[:inputs]:
        values = column[np.isfinite(column)]
        if len(values) < SPARSE * len(column) and (np.diff(values) != 0).sum() >= SPARSE * (
            len(values) - 1
        ):
            column[:] = pd.Series(column).ffill()
    if time[0] == time[1] < time[-1] and (np.diff(time[1:]) > 0).all():  # a step, at the very start
        time = np.r_[2 * time[1] - time[2], time[1:]]
    return rows, time


def _places(time: Array) -> tuple[Array, float, float]:
    """Each row's place in periods, the period, and the most periods between rows that is no gap."""
    changes = np.flatnonzero(np.r_[True, np.diff(time) > 0])
    if len(changes) < 0.9 * len(time):  # the stamps are coarser than the rows
        each = np.median(np.diff(time[changes]) / np.diff(changes))
        last = time[-1] + each * (len(time) - changes[-1])
        known = np.r_[changes, len(time)], np.r_[time[changes], last]
        time = np.interp(np.arange(len(time)), *known)
    steps = np.diff(time)
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    period = float(steps[(steps > 0) & (steps < 1.75 * usual)].mean())
    whole = np.rint(steps / period)
    if np.mean((abs(steps / period - whole) <= JITTER) & (whole > 0)) >= 0.9:
        return np.r_[0, np.cumsum(whole)], period, 1.5
    return (time - time[0]) / period, period, 4.0


def _resample(places: Array, values: Array, grid: Array, reach: float, holds: bool) -> Array:
    places, values = places[np.isfinite(values)], values[np.isfinite(values)]
    if not len(values):
        return np.full(len(grid), np.nan)
    if holds:
        ends = np.r_[places, grid[-1] + 2]
        area = np.r_[0, np.cumsum((values - values[0]) * np.diff(ends))]
        out = values[0] + np.diff(np.interp(np.r_[grid, len(grid)], ends, area))
    else:
        out = np.interp(grid, places, values)
    before = np.searchsorted(places, grid + 1e-6) - 1
    in_gap = np.r_[np.diff(places), np.inf][before] > reach
    out[(before < 0) | (in_gap & (grid - places[before] > 1e-6))] = np.nan
    return out


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _is_number(column: pd.Series) -> bool:
    first = column.dropna().head(1).astype(str)
    return bool(first.str.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?").all())


def _is_serial_date(time: Array) -> bool:
    """Whether these are a spreadsheet's days since 1900, which go up by round times."""
    time = np.unique(time[np.isfinite(time)])
    if len(time) < 2 or not 25_000 < time[0] < time[-1] < 75_000:
        return False
    step = np.median(np.diff(time)) * DAY
    return bool(step < 16 or np.isclose(step, [20, 30, 60, 120, 300, 600, 900, 3600], 0.02).any())


def _styles(stamp: str) -> list[tuple[str, bool]]:
    if re.match(r"\d{4}-", stamp):
        return [("ISO8601", False)]
    if re.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?", stamp):
        return [("clock", False)]
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(stamp, dayfirst=each) for each in (False, True)}
    return [(style, False) for style in sorted(filter(None, guesses))]


def _parse(text: pd.Series, style: str, dayfirst: bool) -> Array | None:
    with suppress(ValueError, OverflowError):
        if style == "clock":  # as spreadsheets write them: 12:30 is hours, and 12:30.5 minutes
            text = text.str.replace(r"^(\d+:\d\d\.\d+)$", r"0:\1", regex=True)
            elapsed = pd.to_timedelta(text.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True))
        else:
            stamps = pd.to_datetime(text, format=style, dayfirst=dayfirst, utc=True)
            elapsed = stamps - stamps.min()
        return elapsed.dt.total_seconds().to_numpy(float, copy=True)
    return None
