"""samples.csv: every signal in full precision, so that it reads back bit for bit."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..rt import Layout
from ..rt.samples import PHASES

Columns = dict[str, NDArray[Any]]

_CHUNK = 20_000  # rows


def header(layout: Layout) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(_as_text, layout.columns))
    return text.getvalue().encode()


def lines(layout: Layout, rows: bytes) -> bytes:
    template = b"%r," * (len(layout.columns) - len(PHASES) - 1) + b"%.1f," * len(PHASES) + b"%b\n"
    return b"".join([template % row for row in layout.row.iter_unpack(rows)]).replace(b"\0", b"")


def unpack(layout: Layout, rows: bytes | bytearray) -> Columns:
    return _columns(np.frombuffer(rows, layout.dtype))


def chunks(layout: Layout, path: Path) -> Iterator[Columns]:
    with path.open("rb") as file:
        file.readline()
        while whole := [line for line in islice(file, _CHUNK) if line.endswith(b"\n")]:
            yield _columns(np.loadtxt(whole, layout.dtype, delimiter=",", ndmin=1))


def read(layout: Layout, path: Path) -> Columns:
    parts = [unpack(layout, b""), *chunks(layout, path)]
    return {name: np.concatenate([part[name] for part in parts]) for name in layout.columns}


def _columns(records: NDArray[Any]) -> Columns:
    columns = {name: records[name].copy() for name in records.dtype.names or ()}
    return columns | {"status": np.char.decode(columns["status"], errors="replace")}


def _as_text(name: str) -> str:
    """A spreadsheet would take these for formulas."""
    return f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name
