"""A user's table of labelled rows, and its separation."""

from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..._native.jit import Array
from ...svm.separation import MAX_GROUPS, Split, separate_groups, split
from ..logs.table import numbers, pick, read_table

AMOUNT = r"\s*[-+$€£]*\s*[.,]?\d[\d.,]*([eE][-+]?\d+)?\D*"  # a number, perhaps with its unit
COUNTER = 5  # rows, from which a column that rises by 1 looks like their numbers


class Groups(NamedTuple):
    rows: Array
    labels: np.ndarray
    columns: list[str]
    lines: np.ndarray  # of the file, for each row


def read_groups(
    path: Path, label: str | None, columns: str | None, encoding: str | None = None
) -> Groups:
    table = read_table(path, encoding)
    marks = pick(table, [label or _label_column(table)]).iloc[:, 0]
    chosen = pick(table, columns) if columns else _measurements(table.drop(columns=marks.name))
    if marks.name in chosen.columns:
        raise ValueError(f"{marks.name!r} holds the groups, so it cannot be one of --columns")
    for name, column in [(marks.name, marks), *chosen.items()]:
        if column.isna().any():
            raise ValueError(f"line {column.isna().idxmax()} has no value in column {name!r}")
    text = marks.map(_spelled)
    labels = text.groupby(text.str.casefold()).transform("first").to_numpy(str)
    if not 2 <= (count := len(set(labels))) <= MAX_GROUPS:
        raise ValueError(
            f"there must be 2 to {MAX_GROUPS} groups, but column {marks.name!r} has {count}:"
            " name the right one with --label"
        )
    return Groups(numbers(chosen), labels, list(chosen.columns), table.index.to_numpy())


def read_constraints(texts: list[str], columns: list[str]) -> tuple[Array, Array] | None:
    """From texts such as "-2,1,0>=0": a factor for each weight, then >= or <=, and a number."""
    rows = []
    for text in texts:
        factors, _, limit = text.replace("<=", ">=").partition(">=")
        try:
            row = np.array([*map(float, factors.split(",")), float(limit)])
        except ValueError:
            row = np.array([])
        if len(row) != len(columns) + 1 or not np.isfinite(row).all():
            example = ",".join(["1"] * len(columns))
            raise ValueError(
                f"--constraint: write a factor for each of {', '.join(columns)}, as in"
                f" {example}>=0, not {text!r}"
            )
        rows.append(-row if "<=" in text else row)
    return (np.array(rows)[:, :-1], np.array(rows)[:, -1]) if rows else None


def separate_table(groups: Groups, upper: str | None, **options: Any) -> list[Split]:
    if upper is None:
        return separate_groups(groups.rows, groups.labels, **options)
    known = {name.casefold(): name for name in groups.labels.tolist()}
    above = known.get(_spelled(upper).casefold())
    if above is None:
        raise ValueError(f"--upper: no group {upper!r}; there are {', '.join(known.values())}")
    others = tuple(name for name in known.values() if name != above)
    return [split(groups.rows, groups.labels, (above,), others, **options)]


def _spelled(label: object) -> str:
    text = " ".join(normalize("NFKC", str(label)).split())
    return text.removesuffix(".0" if isinstance(label, float) else "")


def _is_text(column: Any) -> bool:
    return column.dtype.kind not in "iuf" and not column.astype(str).str.fullmatch(AMOUNT).any()


def _label_column(table: pd.DataFrame) -> str:
    """The one column of text whose cells repeat or, with none, the last column."""
    repeating = [
        str(name)
        for name, column in table.items()
        if _is_text(column) and 1 < column.nunique() < min(column.count(), 3 * MAX_GROUPS)
    ]
    if len(repeating) > 1:
        raise ValueError(f"the groups could be in {' or '.join(repeating)}: choose with --label")
    return repeating[0] if repeating else str(table.columns[-1])


def _measurements(table: pd.DataFrame) -> pd.DataFrame:
    """Every column with a number in it, so that a mistyped cell is an error and no omission."""
    table = table.loc[:, [not _is_text(column) for _, column in table.items()]]
    if table.empty:
        raise ValueError("there is no column of numbers beside the groups")
    if len(table) >= COUNTER and table.shape[1] > 1:
        for name in table.columns[(np.diff(numbers(table), axis=0) == 1).all(axis=0)]:
            raise ValueError(f"column {name!r} seems to number the rows: choose with --columns")
    return table
