"""Files that hold a table in some other shape than lines of cells."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

ARROW = re.compile(r"^([\d:.]+) -> ", re.MULTILINE)  # a serial monitor's time stamp
LABELLED = re.compile(r"([A-Za-z_]\w*) ?[:=] ?(-?[\d.]+(?:[eE][-+]?\d+)?|nan)(?=[,;\s]|$)")


def read_matlab(path: Path) -> pd.DataFrame:
    """The vectors that are longest, and the columns of matrices that are as long."""
    from scipy.io import loadmat

    try:
        found = loadmat(path, squeeze_me=True)
    except Exception as error:  # of a dozen kinds
        raise ValueError(
            f"it is no MATLAB file that can be read: save it with -v7 ({error})"
        ) from error
    arrays = {
        k: x
        for k, x in found.items()
        if isinstance(x, np.ndarray) and x.ndim in (1, 2) and x.dtype.kind in "fiub"
    }
    length, columns = max((max(x.shape) for x in arrays.values()), default=0), {}
    if not length:
        raise ValueError("it holds no vector or matrix of numbers")
    for name, x in arrays.items():
        if x.shape == (length,):
            columns[name] = x
        elif length in x.shape:
            columns |= {
                f"{name}{k}": each for k, each in enumerate(x.T if len(x) == length else x, 1)
            }
    return pd.DataFrame(columns)


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path, engine="pyarrow")
    except ImportError as error:
        raise ValueError("Parquet needs pyarrow: pip install 'svmpc[parquet]'") from error
    return table.reset_index(drop=isinstance(table.index, pd.RangeIndex) and not table.index.name)


def is_capture(lines: list[str]) -> bool:
    """Whether these are from a serial monitor: stamped with arrows, or with labelled values."""
    lines = [line for line in lines if line.strip()]
    marked = sum(bool(ARROW.match(line) or LABELLED.match(line)) for line in lines)
    return 2 * marked > len(lines) > 0


def as_cells(capture: str) -> str:
    """The same, line for line, with tabs between the cells, under a header if it has labels."""
    stamped, lines, rows = bool(ARROW.search(capture)), capture.split("\n"), []
    for line in lines:
        stamp = ARROW.match(line)
        rest = line[stamp.end() :] if stamp else line
        pairs = LABELLED.findall(rest) or [
            ("", cell) for cell in re.split(r"[,;\s]+", rest.strip())
        ]
        rows.append(dict(pairs) if pairs[0][0] else dict(enumerate(cell for _, cell in pairs)))
        rows[-1] = {"time": stamp[1] if stamp else ""} | rows[-1] if stamped else rows[-1]
    seen = Counter(key for row in rows for key in row)
    keys = [key for key in seen if seen[key] > len(rows) / 10]
    names = [key if isinstance(key, str) else str(k) for k, key in enumerate(keys, 1)]
    header = (
        "\t".join(names) if any(name.isidentifier() and name != "time" for name in names) else ""
    )
    return "\n".join([header, *("\t".join(row.get(key, "") for key in keys) for row in rows)])
