"""Reads a scenario from a TOML file or a built-in name, and writes it back."""

import math
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from . import built_in
from .scenario import Scenario, ScenarioError, Table, require

Source = str | Path | Scenario

_MAX_BYTES, _MAX_DEPTH, _LARGEST = 2_000_000, 8, 1e15
_USERS_KEYS = ("parameters", "mean_abs_error")  # tables whose keys are names, and keep their case
_KEYWORDS = ("kind", "trip", "watchdog", "no_response")  # keys whose text is a keyword
_ONE_SIDED = ("trip", "soft_limits")  # keys that may hold inf


def load(source: Source, **changes: Any) -> Scenario:
    """A checked scenario. `changes` replace top-level keys; `controller` names a kind."""
    try:
        tables = _tidy(_tables(source), "", 0)
        for key, value in changes.items():
            if key == "controller" and isinstance(value, str):
                table = tables.get(key, {})
                value = table | {"kind": value} if isinstance(table, dict) else table
            if value is not None:
                tables[key] = _tidy(value, key, 1)
        version = tables.get("version", 1)
        require(version == 1, "version", f"this svmpc reads version 1, not {version!r}")
        scenario = msgspec.convert(tables, Scenario)
        scenario.check()
    except msgspec.ValidationError as error:
        raise ScenarioError(f"{label(source)}: {_explain(str(error))}") from None
    except ScenarioError as error:
        raise ScenarioError(f"{label(source)}: {error}") from None
    return scenario


def label(source: Source) -> str:
    return "scenario" if isinstance(source, Scenario) else str(source)


def dump(scenario: Scenario) -> bytes:
    return msgspec.toml.encode({"version": 1} | msgspec.to_builtins(scenario))


def _tables(source: Source) -> dict[str, Any]:
    if isinstance(source, Scenario):
        return msgspec.to_builtins(source)
    path = Path(source)
    if str(source).lower() in built_in.NAMES and not path.is_file():
        return built_in.tables(str(source).lower())
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        require(len(data) <= _MAX_BYTES, "size", f"a scenario has at most {_MAX_BYTES:,} bytes")
        tables = _tidy(tomllib.loads(data.decode("utf-8-sig")), "", 0)
    except FileNotFoundError:
        names = ", ".join(built_in.NAMES)
        raise ScenarioError(f"no such file, and not a built-in scenario ({names})") from None
    except OSError as error:
        raise ScenarioError(error.strerror) from None
    except UnicodeDecodeError:
        raise ScenarioError("not UTF-8 text: save it as UTF-8") from None
    except ScenarioError:
        raise
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"not valid TOML: {error}") from None
    device = tables.get("device")
    if isinstance(device, dict) and ".py" in str(device.get("plant")):
        device["plant"] = str(path.absolute().parent / str(device["plant"]))
    return tables


def _tidy(value: Any, key: str, depth: int) -> Any:
    """Lower the case of keys and keywords, and refuse numbers that no key takes."""
    require(depth < _MAX_DEPTH, key, "is nested too deeply")
    name = key.rpartition(".")[2].partition("[")[0]
    if isinstance(value, dict):
        keys = list(value) if name in _USERS_KEYS else [each.lower() for each in value]
        require(len(set(keys)) == len(keys), key or "top level", "has a key twice")
        return {
            each: _tidy(item, f"{key}.{each}".lstrip("."), depth + 1)
            for each, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list | tuple):
        return [_tidy(item, f"{key}[{i}]", depth + 1) for i, item in enumerate(value)]
    if isinstance(value, int | float) and not abs(value) <= _LARGEST:
        allowed = name in _ONE_SIDED and abs(value) == math.inf
        require(allowed, key, f"must be a finite number within ±{_LARGEST:g}, not {value}")
    if isinstance(value, np.ndarray | np.generic):  # from Python
        return _tidy(value.tolist(), key, depth)
    return value.lower() if isinstance(value, str) and name in _KEYWORDS else value


def _explain(error: str) -> str:
    """Reword msgspec's "reason - at `$.key`"."""
    reason, _, where = error.partition(" - at `$")
    key = where.strip(".`")
    if match := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", reason):
        key = f"{key}.{match[2]}".lstrip(".")
        if match[1] == "missing required":
            return f"{key}: is missing"
        guess = get_close_matches(match[2], _keys(Table) - {match[2]}, n=1, cutoff=0.7)
        elsewhere = match[2] in _keys(Table)
        hint = " in this table" if elsewhere else f"; did you mean {guess[0]}?" if guess else ""
        return f"{key}: unknown key{hint}"
    kinds = {"device": "sim, serial or zmq", "controller": "svm-mpc, classic, pid or manual"}
    if key.endswith(".kind") and (known := kinds.get(key.removesuffix(".kind"))):
        return f"{key}: must be {known}"
    words = {"`float": "`number", "`object": "`table", "`str": "`text", " | null": "", "`": ""}
    for theirs, ours in words.items():
        reason = reason.replace(theirs, ours)
    return f"{key}: {reason[0].lower()}{reason[1:]}"


def _keys(table: type[Table]) -> set[str]:
    return set(table.__struct_fields__).union(*map(_keys, table.__subclasses__()))
