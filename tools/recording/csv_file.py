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
from ..files import exact_floats

Columns = dict[str, NDArray[Any]]

_BLOCK, _LONGEST = 1 << 22, 1 << 16  # bytes parsed at a time; in a line
_THREADS = min(os.cpu_count() or 1, 4)


def header(columns: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(as_text, columns))
    return text.getvalue().encode()


def lines(layout: Layout, rows: bytes) -> bytes:
    template = b"%r," * (len(layout.columns) - len(PHASES) - 3) + b"%.1f," * len(PHASES)
    template += b"%.3f,%b,%b\n"
    return b"".join([template % row for row in layout.row.iter_unpack(rows)]).replace(b"\0", b"")


def unpack(layout: Layout, rows: bytes | bytearray) -> Columns:
    records = np.frombuffer(rows, layout.dtype)
    columns = {name: records[name].copy() for name in layout.columns}
    for name in layout.columns[-2:]:
        texts, codes = np.unique(columns[name], return_inverse=True)
        columns[name] = _texts(layout, name, np.char.decode(texts, errors="replace"))[codes]
    return columns


def _texts(layout: Layout, name: str, texts: Any) -> NDArray[Any]:
    """Sentences are long and few, so rows share them."""
    return np.array(list(map(str, texts)), object if name == layout.diagnosis else str)


def chunks(layout: Layout, path: Path, version: int = 2) -> Iterator[Columns]:
    """A last line that a kill cut short is left out. `version` is of the run's folder."""
    names = layout.columns if version > 1 else [*layout.columns[:-3], "status"]
    with path.open("rb") as file, ThreadPoolExecutor(_THREADS) as pool:
        first = file.readline(_LONGEST)
        fits = first.rstrip(b"\r\n") == header(names)[:-1] or not first
        require(fits, str(path), "its header is not that of this run: it was edited or saved anew")
        parsing: deque[Future[Columns]] = deque()
        while block := file.read(_BLOCK) + file.readline(_LONGEST):
            whole = block[: block.rfind(b"\n") + 1]
            if whole and not whole.isspace():
                parsing.append(pool.submit(_parse, layout, names, path, whole))
            if len(parsing) > _THREADS:
                yield parsing.popleft().result()
        while parsing:
            yield parsing.popleft().result()


def _parse(layout: Layout, names: list[str], path: Path, text: bytes) -> Columns:
    import pandas as pd

    dtype = layout.dtype
    kinds: Any = {i: "category" if dtype[x].kind == "S" else dtype[x] for i, x in enumerate(names)}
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
            **exact_floats(),
        )
        columns = {layout.confidence: np.full(len(table), np.nan)}
        columns[layout.diagnosis] = np.full(len(table), "", object)
        for name, (_, each) in zip(names, table.items(), strict=True):
            if dtype[name].kind == "S":
                columns[name] = _texts(layout, name, each.cat.categories)[each.cat.codes]
            else:
                columns[name] = each.to_numpy()
        if not np.isfinite(columns["time"]).all():
            raise ValueError("a sample has no time")
    except (ValueError, AttributeError, OverflowError) as error:
        raise ScenarioError(f"{path} is damaged: {str(error).strip()}") from None
    return columns


def read(layout: Layout, path: Path, version: int = 2) -> Columns:
    parts = [unpack(layout, b""), *chunks(layout, path, version)]
    return {name: np.concatenate([part[name] for part in parts]) for name in layout.columns}


def as_text(name: str) -> str:
    """A spreadsheet would take these for formulas."""
    return f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name
