"""Reads users' tables as loggers and spreadsheets write them.

pandas does the reading. The first lines settle what it must be told: the separator, the decimal
mark, and where the header and the data are.
"""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ..files import exact_floats
from . import formats

HEADERS, RUN = 3, 10  # the most rows of names; rows of numbers on end that are surely data
HEAD = 300  # lines that settle the layout
MAX_BYTES, MAX_COLUMNS = 1 << 30, 10_000
SEPARATORS = "\t", ";", "|", ",", " "  # a tie goes to the earlier, as "1,5;2,5" needs
MISSING = ["", "-", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL"]
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")  # 1,234 may be either kind of number
UNIT = re.compile(r"[\[(].*[\])]|\S{0,5}")

Rows = list[list[str]]
_BINARY = {".mat": formats.read_matlab, ".parquet": formats.read_parquet}


def read_table(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    """The table in a file, indexed by line. Columns with no header are 1, 2, …

    Its `attrs` hold each column's "numbers" in the file and its "aliases" from every row of the
    header, the decimal "marks", and the lines at which the header "restarts".

    Raises ValueError for a file that holds no table, and OSError for one that cannot be read.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 30} GB")
        if read := _BINARY.get(path.suffix.lower()):
            table = read(path)
            headers = [list(map(str, table.columns))]
            table.index, table.columns = range(1, len(table) + 1), range(table.shape[1])
        elif zipfile.is_zipfile(path):
            table, headers = _read_excel(path)
        else:
            table, headers = _read_text(path, encoding)
    except (ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from error
    header = headers[0] if headers else []
    names, again = dict(enumerate(header)), np.ones(len(table), bool)
    for c, name in list(names.items())[:2]:
        again &= (table[c] == name).to_numpy() if c in table and name else False
    table.attrs["restarts"] = table.index[again].tolist() if header else []
    table = table.drop(table.attrs["restarts"]) if table.attrs["restarts"] else table
    table = table.loc[:, [bool(names.get(c)) or table[c].notna().any() for c in table]]
    if header and table.columns[-1] >= len(header):
        raise ValueError(f"{path}: its rows have more cells than the header's {len(header)}")
    table.attrs["numbers"] = [str(c + 1) for c in table.columns]  # as counted in the file
    table.attrs["aliases"] = [[row[c] for row in headers if c < len(row)] for c in table.columns]
    table.columns = [names.get(c) or str(c + 1) for c in table.columns]
    return table.dropna(how="all")


def pick(table: pd.DataFrame, names: str | Iterable[str | int]) -> pd.DataFrame:
    """Columns by name or by their number in the file, in a list or separated by commas.

    Letter case and spaces do not matter, and a unit in brackets may be left out.
    """
    if isinstance(names, str):
        names = [names] if names in table.columns else names.split(",")
    found = [_position(table, str(name).strip()) for name in names]
    return table.iloc[:, [c for c, _ in found]].set_axis([name for _, name in found], axis=1)


def numbers(table: pd.DataFrame, words: bool = False) -> np.ndarray:
    """The cells as floats, with NaN for the empty ones. Text is an error that names its place.

    With `words`, text that has no digit, such as a status, counts as empty.
    """
    values, marks = np.empty(table.shape), table.attrs.get("marks", {})
    for c, (name, column) in enumerate(table.items()):
        plain = column
        if marks and not pd.api.types.is_numeric_dtype(column):  # one word keeps it all as text
            plain = column.str.replace(marks["thousands"] or "", "").str.replace(
                marks["decimal"], "."
            )
        values[:, c] = np.asarray(pd.to_numeric(plain, errors="coerce"), float)
        bad = column.loc[~np.isfinite(values[:, c]) & column.notna()].astype(str)
        bad = bad[bad.str.contains(r"(?i)\d|inf")] if words else bad
        if len(bad):
            place = f"line {bad.index[0]} of column {name!r}"
            raise ValueError(f"{place} holds {bad.iloc[0][:40]!r}, which is not a number")
    return values


def _position(table: pd.DataFrame, name: str) -> tuple[int, str]:
    """The column, and its name in the row of the header that has this one."""
    columns, counted = list(table.columns), table.attrs.get("numbers", [])
    whole = len(counted) == len(columns)
    others = [
        (c, x) for c, each in enumerate(table.attrs["aliases"] if whole else []) for x in each
    ]

    def plain(text: str) -> str:
        return "".join(text.casefold().split())

    def bare(text: str) -> str:
        return plain(re.split(r"[\[(]", text)[0])

    for known in list(enumerate(columns)), [] if name in counted else others:
        for spelling, wanted in ((str, name), (plain, plain(name)), (bare, plain(name))):
            found = [(c, text) for c, text in known if spelling(text) == wanted]
            if len(found) == 1:
                return found[0]
            if found:
                places = " and ".join(str(c + 1) for c, _ in found)
                raise ValueError(f"columns {places} are all called {name!r}: give a number instead")
    if name in counted and whole:
        return counted.index(name), columns[counted.index(name)]
    raise ValueError(f"there is no column {name!r}; the columns are {', '.join(columns[:40])}")


def _read_excel(path: Path) -> tuple[pd.DataFrame, Rows]:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError("it is an archive, but no .xlsx workbook")
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"unpacked, it is larger than {MAX_BYTES >> 30} GB")
    book = pd.read_excel(path, None, header=None, na_values=MISSING, keep_default_na=False)
    sheet = max(book.values(), key=len)
    start, headers = _layout(sheet.head(HEAD).astype(object).fillna("").map(str).values.tolist())
    sheet.index += 1
    return sheet.iloc[start:].infer_objects(), headers


def _read_text(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Rows]:
    with path.open(encoding=encoding or "utf-8-sig", errors="backslashreplace") as file:
        lines = _head(file)
        if any("\0" in line for line in lines):
            raise ValueError(
                "it is neither UTF-8 text nor an .xlsx workbook: save it as one, or give its"
                " --encoding, such as utf-16"
            )
        if not formats.is_capture(lines):
            return _read_cells(file)
        table, headers = _read_cells(io.StringIO(formats.as_cells(file.read())))
        return table.set_axis(table.index - 1), headers


def _head(file: TextIO) -> list[str]:
    lines = list(islice(iter(lambda: file.readline(100 * MAX_COLUMNS), ""), HEAD))
    file.seek(0)
    return lines


def _read_cells(file: TextIO) -> tuple[pd.DataFrame, Rows]:
    lines = _head(file)
    separator = max(SEPARATORS, key=lambda s: _regularity(_split(lines, s)))
    rows = _split(lines, separator)
    start, headers = _layout(rows)
    if separator == " ":  # a title, or names with spaces in them, do not line up with the columns
        headers = [row for row in headers if len(row) == len(rows[start])]
    for _ in range(start):
        file.readline()
    marks = _marks([cell for row in rows[start:] for cell in row], separator)
    table = pd.read_csv(
        file,
        sep=r"\s+" if separator == " " else separator,
        names=range(max(map(len, [*headers, *rows[start:]]))),
        skipinitialspace=True,
        skip_blank_lines=False,
        na_values=MISSING,
        keep_default_na=False,
        low_memory=False,
        **marks,
        **exact_floats(),
    )
    table.index, table.attrs["marks"] = table.index + start + 1, marks
    return table, headers


def _split(lines: list[str], separator: str) -> Rows:
    if separator == " ":
        lines = [" ".join(line.lstrip("#").split()) for line in lines]
    rows, reader = [], csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        rows.append([cell.strip() for cell in row])
        rows += [[]] * (reader.line_num - len(rows))  # a quoted cell may span lines
    return rows


def _regularity(rows: Rows) -> tuple[int, bool]:
    """Roughly how many of the later rows agree in width, and whether they are all numbers."""
    rows = [row for row in rows if any(row)]
    rows = rows[len(rows) // 2 :]
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(map(NUMBER.fullmatch, row)))
    numeric = all(NUMBER.fullmatch(cell) or cell in MISSING for row in rows for cell in row)
    agreeing = max(widths.values(), default=0) / max(len(rows), 1)
    return round(2 * agreeing), numeric


def _layout(rows: Rows) -> tuple[int, Rows]:
    """The first row of data, and the rows of the header, led by that of the names."""
    filled = [r for r, row in enumerate(rows) if any(row)]
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise ValueError(f"it has more than {MAX_COLUMNS} columns")
    body = [rows[r] for r in filled[len(filled) // 2 :]]
    counts = Counter(c for row in body for c, cell in enumerate(row) if NUMBER.fullmatch(cell))

    def is_data(row: list[str]) -> bool:
        cells = [cell for c, cell in enumerate(row) if c in counts and cell not in MISSING]
        return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)

    data = [is_data(rows[r]) for r in filled]
    runs = [len(list(takewhile(bool, data[k : k + RUN]))) for k in range(len(data))]
    if not any(runs):
        raise ValueError("it holds no rows of numbers")
    first = runs.index(max(runs))  # settings above the header may look like a few rows of data

    def names(row: list[str]) -> int:
        return sum(c in counts and cell not in MISSING for c, cell in enumerate(row))

    while first and not names(rows[filled[first - 1]]) and len(rows[filled[first - 1]]) > 1:
        first -= 1  # a row whose readings are all missing
    above = [rows[r] for r in reversed(filled[max(first - HEADERS, 0) : first])]
    if not above or 2 * names(above[0]) <= len(counts):
        return filled[first], []
    headers = [above[0], *takewhile(lambda row: names(row) == len(counts), above[1:])]
    for k, row in enumerate(headers[:-1]):
        cells = [cell for cell in row if cell]
        if all(map(UNIT.fullmatch, cells)) or len(set(cells)) < len(cells):  # the names are above
            headers.insert(0, headers.pop(k + 1))
            break
    return filled[first], [[name.lstrip("# ") for name in row] for row in headers]


def _marks(cells: list[str], separator: str) -> dict[str, Any]:
    """The decimal mark, and the thousands' mark if one is used."""
    marked = [cell for cell in cells if NUMBER.fullmatch(cell) and re.search("[.,]", cell)]
    plain = [cell for cell in marked if not GROUPED.fullmatch(cell)]
    last = [re.findall("[.,]", cell)[-1] for cell in plain if 1 in map(cell.count, ".,")]
    used = {mark for mark in ".," for cell in marked if mark in cell}
    if last:
        decimal = Counter(last).most_common(1)[0][0]
    elif "," in used and separator != ";":
        example = next(cell for cell in marked if "," in cell)
        raise ValueError(f"{example!r} may have a decimal or a thousands' comma: save it without")
    else:
        decimal = "," if separator == ";" and used != {"."} else "."
    other = ".,".replace(decimal, "")
    wholes = [cell.partition(decimal)[0] for cell in marked if other in cell]
    grouped = wholes and all(map(GROUPED.fullmatch, wholes))
    return {"decimal": decimal, "thousands": other if grouped else None}
