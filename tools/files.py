"""Names and checks for what svmpc writes, so that no earlier result is replaced."""

import json
import os
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from .errors import ScenarioError, require

# A run or a sweep writes one of these at its start, and its summary.json only at its end.
_CLAIMS = ("run.json", "sweep.json")


def new_folder(parent: str, name: str) -> Path:
    home = parent if os.path.lexists(parent) else "."
    writable = os.path.isdir(home) and os.access(home, os.W_OK)
    require(writable, f"{parent}/", "cannot be written here: choose a folder with --out")
    first = Path(parent, f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    return first.with_name(f"{first.name}-{os.getpid()}") if first.exists() else first


def unused(path: Path) -> Path:
    """`path` itself, or else with -2, -3, … before its suffix."""
    names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(each for each in names if not each.exists())


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that holds one of these files, or that a run or a sweep has claimed."""
    if taken := [name for name in (*names, *_CLAIMS) if (folder / name).exists()]:
        raise ScenarioError(f"{folder} already holds {taken[0]}: choose another folder")


def check_picture(path: Path, option: str) -> None:
    require(path.suffix.lower() in (".png", ".svg", ".pdf"), option, "give a PNG, SVG or PDF")
    require(not path.exists(), option, f"{path} exists already")
    require(path.parent.is_dir(), option, f"there is no folder {path.parent}")


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def exact_floats() -> dict[str, Any]:
    """What makes `pandas.read_csv` round correctly. From 3.1 on it does, and deprecates this."""
    import pandas as pd

    release = tuple(map(int, pd.__version__.split(".")[:2]))
    return {"float_precision": "round_trip"} if release < (3, 1) else {}
