"""samples.csv: every signal in full precision, so that it reads back bit for bit."""

import csv
import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...rt import Layout
from ...rt.samples import PHASES
from ..errors import ScenarioError, require

Columns = dict[str, NDArray[Any]]

_BLOCK, _LONGEST = 1 << 22, 1 << 16  # bytes parsed at a time; in a line
_THREADS = min(os.cpu_count() or 1, 4)


def header(layout: Layout) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(as_text, layout.columns))
    return text.getvalue().encode()


def lines(layout: Layout, rows: bytes) -> bytes:
    template = b"%r," * (len(layout.columns) - len(PHASES) - 1) + b"%.1f," * len(PHASES) + b"%b\n"
    return b"".join([template % row for row in layout.row.iter_unpack(rows)]).replace(b"\0", b"")


def unpack(layout: Layout, rows: bytes | bytearray) -> Columns:
    records = np.frombuffer(rows, layout.dtype)
    columns = {name: records[name].copy() for name in layout.columns}
    names, codes = np.unique(columns["status"], return_inverse=True)
    return columns | {"status": np.char.decode(names, errors="replace").astype(str)[codes]}


def chunks(layout: Layout, path: Path) -> Iterator[Columns]:
    """A last line that a kill cut short is left out."""
    with path.open("rb") as file, ThreadPoolExecutor(_THREADS) as pool:
        first = file.readline(_LONGEST)
        fits = first.rstrip(b"\r\n") == header(layout)[:-1] or not first
        require(fits, str(path), "its header is not that of this run: it was edited or saved anew")
        parsing: deque[Future[Columns]] = deque()
        while block := file.read(_BLOCK) + file.readline(_LONGEST):
            whole = block[: block.rfind(b"\n") + 1]
            if whole and not whole.isspace():
                parsing.append(pool.submit(_parse, layout, path, whole))
            if len(parsing) > _THREADS:
                yield parsing.popleft().result()
        while parsing:
            yield parsing.popleft().result()


def _parse(layout: Layout, path: Path, text: bytes) -> Columns:
    import pandas as pd  # from 3.1 on, it rounds correctly

    dtype = layout.dtype
    kinds: Any = {i: dtype[i] for i in range(len(layout.columns) - 1)}
    kinds[len(kinds)] = "category"
    try:
        table = pd.read_csv(
            io.BytesIO(text),
            header=None,
            dtype=kinds,
            quoting=csv.QUOTE_NONE,
            keep_default_na=False,
            na_values=["nan"],
            low_memory=False,
            encoding_errors="replace",
        )
        *numbers, (_, status) = table.items()
        arrays = [each.to_numpy() for _, each in numbers]
        arrays.append(np.array(status.cat.categories, str)[status.cat.codes])
        columns = dict(zip(layout.columns, arrays, strict=True))
        if not np.isfinite(columns["time"]).all():
            raise ValueError("a sample has no time")
    except (ValueError, AttributeError, OverflowError) as error:
        raise ScenarioError(f"{path} is damaged: {str(error).strip()}") from None
    return columns


def read(layout: Layout, path: Path) -> Columns:
    parts = [unpack(layout, b""), *chunks(layout, path)]
    return {name: np.concatenate([part[name] for part in parts]) for name in layout.columns}


def as_text(name: str) -> str:
    """A spreadsheet would take these for formulas."""
    return f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name
