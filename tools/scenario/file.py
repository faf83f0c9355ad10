"""Reads a scenario from a TOML file or a built-in name, and writes it back."""

import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from ..errors import ScenarioError, require
from . import built_in
from .checks import check, check_requirements
from .choice import named_devices, with_one_device
from .own_code import python_file
from .tables import AnyDevice, Cause, Check, DeviceTable, Measure, Require, Scenario, Table

Source = str | Path | Scenario

_MAX_BYTES, _MAX_DEPTH, _LARGEST = 2_000_000, 8, 1e15
_USERS_KEYS = ("parameters", "mean_abs_error", "devices")  # their keys are names, and keep case
_KEYWORDS = (  # keys whose text is a keyword
    *("kind", "trip", "watchdog", "no_response", "mode", "optimiser", "line_search"),
    *("type", "table", "word_order", "parity", "writes", "safe"),
    *("measure", "cause", "security", "policy"),
)
_CERTIFICATES = ("certificate", "private_key", "server_certificate")
FILES = (
    *(("device", key) for key in ("plant", "class", *_CERTIFICATES)),
    *(("controller", key) for key in ("class", "model")),
)
_DEVICE = re.compile(r"^devices\.[^.]*")
_CHOICES = {
    "device.kind": "sim, fmu, serial, zmq, tclab, modbus, opcua or python",
    "device.security": "none, sign or encrypt",
    "device.policy": "Basic256Sha256, Aes128Sha256RsaOaep or Aes256Sha256RsaPss",
    "device.parity": "even, odd or none",
    "device.word_order": "big or little",
    "device.writes": "single or multiple",
    "controller.kind": "svm-mpc, classic, pid, manual or python",
    "controller.mode": "automatic, shadow, manual or listen",
    ".measure": f"one of {', '.join(get_args(Measure))}",
    ".cause": f"one of {', '.join(get_args(Cause))}",
    ".mode": "automatic, shadow, manual or listen",
    ".safe": 'a number, or "hold"',
    ".type": "int16, uint16, int32, uint32, float32, float64 or bool",
    ".table": "holding, input, coil or discrete",
    ".word_order": "big or little",
}
_OTHER_KEYS = {*Scenario.__struct_encode_fields__, "devices"} - {"checks", "require"}
_ONE_SIDED = ("trip", "soft_limits")  # keys that may hold inf


def load(source: Source, **changes: Any) -> Scenario:
    """A checked scenario. `changes` replace top-level keys.

    As text, `controller` names a kind, and `device` one of the scenario's devices. `mode` and
    `model` are the controller's.
    """
    with _reading(source):
        return from_tables(_tables(source), **changes)


def devices_in(source: Source) -> list[AnyDevice]:
    with _reading(source):
        return list(named_devices(_tables(source)).values())


def with_checks_of(source: Source, scenario: Scenario) -> Scenario:
    """With the `[[checks]]` and `[require]` of another file, which needs no other keys."""
    with _reading(source):
        tables = _tables(source)
        stated = msgspec.convert({k: tables[k] for k in tables.keys() - _OTHER_KEYS}, _Requirements)
        check_requirements(made := replace(scenario, checks=stated.checks, require=stated.require))
        applies = made.own_checks or stated.require != Require()
        require(applies, "checks", f"there are none{" for that run's device" * bool(made.checks)}")
        return made


class _Requirements(msgspec.Struct, forbid_unknown_fields=True):
    checks: list[Check] = []
    require: Require = msgspec.field(default_factory=Require)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise ScenarioError(f"{label(source)}: {_explain(str(error))}") from None
    except ScenarioError as error:
        raise ScenarioError(f"{label(source)}: {error}") from None


def from_tables(tables: dict[str, Any], **changes: Any) -> Scenario:
    try:
        wanted = changes.pop("device") if isinstance(changes.get("device"), str) else None
        tables = _tidy(tables, "", 0)
        for key in ("mode", "model"):
            if (value := changes.pop(key, None)) and isinstance(tables.get("controller", {}), dict):
                tables["controller"] = tables.get("controller", {}) | {key: value}
        for key, value in changes.items():
            if key == "controller" and isinstance(value, str):
                table = tables.get(key, {})
                value = table | {"kind": value} if isinstance(table, dict) else table
            if value is not None:
                tables[key] = _tidy(value, key, 1)
        version = tables.get("version", 1)
        require(version == 1, "version", f"this svmpc reads version 1, not {version!r}")
        scenario = msgspec.convert(with_one_device(tables, wanted), Scenario)
        check(scenario)
    except msgspec.ValidationError as error:
        raise ScenarioError(_explain(str(error))) from None
    return scenario


def label(source: Source) -> str:
    return "scenario" if isinstance(source, Scenario) else str(source)


def dump(scenario: Scenario) -> bytes:
    tables = {"version": 1} | msgspec.to_builtins(scenario)
    tables["controller"] = {"kind": scenario.controller.kind} | tables.get("controller", {})
    return msgspec.toml.encode(tables)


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
    if isinstance(table := tables.get("controller"), dict) and "class" in table:
        table.setdefault("kind", "python")  # or svm-mpc would probe the plant in its place
    named = tables["devices"].values() if isinstance(tables.get("devices"), dict) else ()
    for name, key in FILES:
        for table in (tables.get(name), *(named if name == "device" else ())):
            if isinstance(table, dict) and key in table:
                table[key] = absolute(key, table[key], path.parent)
    return tables


def file_in(key: str, value: Any) -> str | None:
    """The file that the value of one of `FILES` names, if it names one."""
    if not isinstance(value, str):
        return None
    whole = key in ("model", *_CERTIFICATES) or value.lower().endswith((".fmu", ".npz"))
    return value if whole else python_file(value)


def absolute(key: str, value: Any, folder: Path) -> Any:
    return str(folder.absolute() / value) if file_in(key, value) else value


def _tidy(value: Any, key: str, depth: int) -> Any:
    """Lower the case of keys and keywords, and refuse numbers that no key takes."""
    require(depth < _MAX_DEPTH, key, "is nested too deeply")
    name = key.rpartition(".")[2].partition("[")[0]
    if _DEVICE.sub("device", key) in ("device.options", "controller.options"):  # the user's own
        return value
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
        in_device = _DEVICE.sub("device", where.strip(".`")) == "device"
        if in_device and (kinds := _kinds_with(match[2], DeviceTable)):
            return f"{key}: is only for kind {' or '.join(kinds)}"
        guess = get_close_matches(match[2], _keys(Table) - {match[2]}, n=1, cutoff=0.7)
        elsewhere = match[2] in _keys(Table)
        hint = " in this table" if elsewhere else f"; did you mean {guess[0]}?" if guess else ""
        return f"{key}: unknown key{hint}"
    if reason.startswith("Invalid") and (
        known := _CHOICES.get(re.sub(r".*([._]register|\])", "", _DEVICE.sub("device", key)))
    ):
        return f"{key}: must be {known}"
    if reason == "Expected `str` of length >= 1":
        return f"{key}: is empty: fill it in"
    words = {"`float": "`number", "`object": "`table", "`str": "`text", " | null": "", "`": ""}
    for theirs, ours in words.items():
        reason = reason.replace(theirs, ours)
    return f"{key}: {reason[0].lower()}{reason[1:]}"


def _kinds_with(key: str, table: type[Table]) -> list[str]:
    own = [str(table.__struct_config__.tag)] if key in table.__struct_encode_fields__ else []
    return own + [kind for each in table.__subclasses__() for kind in _kinds_with(key, each)]


def _keys(table: type[Table]) -> set[str]:
    return set(table.__struct_encode_fields__).union(*map(_keys, table.__subclasses__()))
