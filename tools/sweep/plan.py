"""What a sweep runs: a simulated scenario, for each combination of values and each seed."""

import hashlib
import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from ..errors import ScenarioError, require
from ..parts import build
from ..scenario import Scenario, Source, from_tables, label, load
from ..scenario.file import FILES, absolute, file_in
from ..scenario.tables import Sim

MAX_RUNS = 100_000
_CHANNELS = ("inputs", "outputs", "disturbances")
_USERS_NAMES = ("parameters", "options", "mean_abs_error")  # what follows is one key, dots and all


class Plan(msgspec.Struct, forbid_unknown_fields=True):
    """Stored as sweep.json. Rows count from 0, and the seed changes fastest."""

    version: int
    name: str
    scenario: dict[str, Any]
    vary: list[tuple[str, list[Any]]]
    seeds: list[int]
    min_pass: float
    digests: dict[str, str] = {}  # of the files that the runs read, and svmpc's version

    def __len__(self) -> int:
        return len(self.seeds) * math.prod(len(values) for _, values in self.vary)

    @property
    def outputs(self) -> list[str]:
        return [each["name"] for each in self.scenario["outputs"]]

    def settings(self, row: int) -> dict[str, Any]:
        *picks, seed = np.unravel_index(row, [*(len(x) for _, x in self.vary), len(self.seeds)])
        chosen = {key: values[i] for (key, values), i in zip(self.vary, picks, strict=True)}
        return chosen | {"seed": self.seeds[seed]}

    def tables(self, row: int) -> dict[str, Any]:
        tables = deepcopy(self.scenario)
        for key, value in self.settings(row).items():
            _assign(tables, key, deepcopy(value))
        return tables

    def scenario_of(self, row: int) -> Scenario:
        scenario = from_tables(self.tables(row))
        _require_simulation(scenario)
        return scenario

    def survey(self, rows: Iterable[int] = ()) -> dict[str, str]:
        """Check these rows, or one of each combination, and return their digests."""
        files = set()
        for row in rows or range(0, len(self), len(self.seeds)):
            try:
                scenario = self.scenario_of(row)
                build.faults(scenario)
                if stated := build.tuning(scenario):
                    from ...mpc import Tuning

                    Tuning(**stated)
            except ValueError as error:
                raise ScenarioError(f"{self.name}, with {self.describe(row)}: {error}") from None
            tables = msgspec.to_builtins(scenario)
            files |= {file_in(key, tables.get(name, {}).get(key)) for name, key in FILES}
        return {"svmpc": version("svmpc")} | {file: _digest(file) for file in files if file}

    def try_out(self) -> None:
        """Refuse a plant or a controller that can be made at neither end of the sweep."""
        failure = None
        for row in (len(self) - 1, 0):
            try:
                build.simulation(scenario := self.scenario_of(row))
                build.controller(scenario)
                return
            except ScenarioError as error:
                failure = error
        raise ScenarioError(f"{self.name}: {failure}")

    def compile(self) -> None:
        """Fill the cache for the workers. A process that compiles gets other last digits."""
        kinds = {}
        for row in range(0, len(self), len(self.seeds)):
            table = self.tables(row).get("controller", {})
            kinds[str([table.get(key) for key in ("kind", "optimiser", "line_search")])] = row
        for row in kinds.values():
            with suppress(ScenarioError):  # the row will say so
                build.controller(self.scenario_of(row))

    def describe(self, row: int) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.settings(row).items())


def make_plan(
    source: Source,
    seeds: int | Iterable[int],
    vary: Mapping[str, Iterable[Any]],
    max_error: Mapping[str, float],
    duration: float | None,
    min_pass: float,
    device: str | None = None,
) -> Plan:
    require(0 <= min_pass <= 1, "--min-pass", "must be a share from 0 to 1")
    scenario = load(source, device=device, duration=duration)
    _require_simulation(scenario)
    scenario.device.watchdog = None  # a simulation in process needs no guard
    scenario.require.mean_abs_error = scenario.require.mean_abs_error | dict(max_error)
    if isinstance(seeds, int):
        require(0 < seeds <= MAX_RUNS, "seeds", f"must be from 1 to {MAX_RUNS:,}")
        seeds = range(scenario.seed, scenario.seed + seeds)
    axes = [(key, list(values)) for key, values in vary.items()]
    stated = Plan(1, label(source), msgspec.to_builtins(scenario), axes, list(seeds), min_pass)
    plan = msgspec.convert(json.loads(json.dumps(asdict(stated), default=_plain)), Plan)
    for key, values in plan.vary:
        require(key.lower() != "seed", key, "is varied by --seeds")
        require(not key.lower().endswith(".name"), key, "cannot be varied")
        if key.lower() in map(".".join, FILES):  # so that the folder serves from anywhere
            values[:] = [absolute(key.lower().partition(".")[2], each, Path()) for each in values]
    runs = len(plan.seeds) * math.prod(len(values) for _, values in plan.vary)
    require(0 < runs <= MAX_RUNS, "sweep", f"has {runs:,} runs; give 1 to {MAX_RUNS:,}")
    require(all(0 <= each < 2**32 for each in plan.seeds), "seeds", "must be from 0 to 2**32 - 1")
    plan.digests = plan.survey()
    return plan


def parse_values(key: str, text: str) -> list[Any]:
    """Read "1,2,4", "box,newton", a TOML array's items, or FIRST:LAST:COUNT."""
    with suppress(ValueError):
        first, last, count = text.split(":")
        first, last, count = float(first), float(last), int(count)
        if 0 < count <= MAX_RUNS and math.isfinite(last - first):
            values = [float(f"{each:.12g}") for each in np.linspace(first, last, count)]
            return list(map(int, values)) if all(x.is_integer() for x in values) else values
    with suppress(ValueError, RecursionError):
        if values := tomllib.loads(f"x = [{text}]")["x"]:
            return values
    words = [each.strip() for each in text.split(",")]
    require(all(words), key, f"give values as 1,2,4 or as FIRST:LAST:COUNT, not {text!r}")
    return [_word(each) for each in words]


def _word(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _assign(tables: dict[str, Any], key: str, value: Any) -> None:
    table, (head, _, rest) = tables, key.partition(".")
    while rest:
        inner = table.setdefault(head := head.lower(), {})
        if head in _CHANNELS and table is tables:
            named = [each for each in inner if rest.startswith(f"{each['name']}.")]
            require(named, key, f"write {head}.NAME.KEY, with the name of one of the {head}")
            inner = max(named, key=lambda each: len(each["name"]))
            rest = rest[len(inner["name"]) + 1 :]
        require(isinstance(inner, dict), key, f"{head} is not a table")
        table = inner
        if head in _USERS_NAMES:
            table[rest] = value
            return
        head, _, rest = rest.partition(".")
    table[head.lower()] = value


def _require_simulation(scenario: Scenario) -> None:
    reason = 'a sweep never drives a real device: its kind must be "sim" or "fmu"'
    require(isinstance(scenario.device, Sim), "device.kind", reason)


def _digest(file: str) -> str:
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
