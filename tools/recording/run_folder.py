"""A run's folder: claims it before the run, and reads it back afterwards."""

import json
import shutil
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..errors import ScenarioError, require
from ..files import check_folder, write_json
from ..parts import build
from ..scenario import Scenario, dump, load
from . import csv_file

VERSION = 3
CONTROLLER = 4  # rises whenever the default controller comes to give other commands
FILES = ("scenario.toml", "run.json", "samples.csv", "summary.json", "model.npz", "report.png")
START, COMMANDS, MODELS = "start.npz", "commands.jsonl", "models.jsonl"  # only some runs have


class Origin(msgspec.Struct):
    """run.json: what is known at the start, so that a killed run has it too."""

    version: int
    title: str
    svmpc: str
    own_controller: str | None  # the class of an object that replaced the scenario's controller
    controller: int = 1  # the version of the default controller
    found: list[float | None] | None = None  # where the device had the inputs with no `start`
    served: bool = False  # to somebody else's controller
    learner_process: bool = False  # so that models came in when models.jsonl says


def check_free(folder: Path) -> None:
    check_folder(folder, (*FILES, START, COMMANDS, MODELS))


def claim(
    folder: Path,
    scenario: Scenario,
    title: str,
    own_controller: str | None,
    found: build.Found = None,
    served: bool = False,
    learner_process: bool = False,
) -> None:
    """Write what a replay needs, so that it depends on neither the plant's file nor the model's."""
    model = scenario.controller.model
    stored = replace(
        build.with_safe_values(scenario),
        controller=replace(scenario.controller, model=model and START),
    )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "scenario.toml").open("xb") as file:  # of two runs, only one gets it
        file.write(dump(stored))
    if model and Path(model).is_file():
        shutil.copyfile(model, folder / START)
    if learner_process:
        (folder / MODELS).touch()
    origin = Origin(
        VERSION, title, version("svmpc"), own_controller, CONTROLLER, found, served, learner_process
    )
    write_json(folder / "run.json", msgspec.to_builtins(origin))


class StoredRun:
    def __init__(self, path: str | Path) -> None:
        """`path` is the folder, or one of its files."""
        path = Path(path)
        self.folder = folder = path.parent if path.name in FILES and path.is_file() else path
        require(folder.is_dir(), str(path), "is not a run's folder")
        for name in FILES[:3]:
            require((folder / name).is_file(), str(folder), f"is not a run's folder: no {name}")
        self.origin: Origin = self._json("run.json", Origin)
        require(self.origin.version <= VERSION, str(folder), "was written by a later svmpc")
        self.scenario = load(folder / "scenario.toml")
        found, inputs = self.origin.found, self.scenario.inputs
        fits = found is None or len(found) == len(inputs)
        require(fits, str(folder / "run.json"), "is damaged: `found` needs a value for each input")
        self.samples = folder / "samples.csv"

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """None if the run was killed before it was all written, or is still going on."""
        file = self.folder / "summary.json"
        try:
            return self._json(file.name, dict) if file.exists() else None
        except ScenarioError:
            text = file.read_bytes()
            if text[:1] in b"{" and b"\n}" not in text:  # the start of what svmpc writes
                return None
            raise

    def chunks(self) -> Iterator[csv_file.Columns]:
        return csv_file.chunks(self.scenario.layout, self.samples, self.origin.version)

    def _json(self, name: str, kind: type) -> Any:
        try:
            return msgspec.convert(json.loads((self.folder / name).read_bytes()), kind)
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise ScenarioError(f"{self.folder / name} is damaged: {error}") from None
