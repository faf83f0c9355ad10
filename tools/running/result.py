"""What a run returns, and the files that it leaves at its end."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import rt
from ..errors import ScenarioError
from ..files import write_json
from ..parts.simulations import is_model
from ..recording import csv_file, run_folder
from ..report import verdicts
from ..scenario import Scenario
from ..scenario.tables import Sim
from .summary import exit_status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...mpc import Model


@dataclass
class Result:
    scenario: Scenario = field(repr=False)
    title: str
    summary: dict[str, Any] = field(repr=False)  # as in summary.json
    folder: Path | None
    timing: rt.Timing | None = field(repr=False)
    controller: rt.Controller | None = field(repr=False)
    error: BaseException | None  # what the controller or the device raised
    _rows: bytearray = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether the run ended well, and passed every check."""
        return self.summary["exit_status"] == 0

    @property
    def checks(self) -> list[verdicts.Verdict]:
        return self.summary["checks"]

    def chunks(self) -> Iterator[csv_file.Columns]:
        """The samples in pieces, as far as they can be read. A failed recording says so itself."""
        if self.folder:
            with suppress(OSError, ScenarioError):
                yield from csv_file.chunks(self.scenario.layout, self.folder / "samples.csv")
        elif self.summary["samples"]:
            yield self.samples

    @cached_property
    def samples(self) -> csv_file.Columns:
        """The columns of samples.csv as arrays, by name."""
        if self.folder:
            return csv_file.read(self.scenario.layout, self.folder / "samples.csv")
        return csv_file.unpack(self.scenario.layout, self._rows)

    def figure(self) -> Figure:
        """What report.png shows, as a matplotlib figure that a notebook displays."""
        from ..report import digests, drawing

        if self.folder:
            return drawing.figure([digests.of_folder(run_folder.StoredRun(self.folder))])
        count = self.summary["samples"]
        made = digests.digest(self.scenario, self.title, self.summary, self.chunks(), count)
        return drawing.figure([made._replace(model=self._model)])

    def _model(self) -> Model | None:
        from ...mpc import Model, SvmMpc

        learner = getattr(self.controller, "controller", self.controller)
        if isinstance(learner, SvmMpc) and learner.model:
            return Model(learner.stored(self.scenario.model_names))
        return None


def conclude(result: Result) -> None:
    """Judge the run, complete its summary, and write the remaining files."""
    summary = result.summary
    summary["outside_data"] = _outside_data(result)
    summary["checks"] = verdicts.judge(result.scenario, summary, result.chunks())
    summary["failed_requirements"] = verdicts.failures(summary["checks"])
    summary["exit_status"] = exit_status(summary)
    if result.folder:
        _keep(result, result.folder)


def _outside_data(result: Result) -> dict[str, Any] | None:
    """If the plant was a learned model: how much of the run lay beyond what that has seen."""
    scenario = result.scenario
    if not isinstance(scenario.device, Sim) or not is_model(scenario.device.plant):
        return None
    from ..parts.twin import share_outside

    try:
        return share_outside(scenario, result.chunks())
    except OSError, ValueError:  # the model's file has gone meanwhile
        return None


def _keep(result: Result, folder: Path) -> None:
    """Write the remaining files. What the disk refuses is reported, and the rest still tried."""
    summary = result.summary

    def model(path: Path) -> None:
        if result.controller is None:  # somebody else's
            return
        from ...mpc import Handover, SvmMpc

        learner = result.controller
        learner = learner.controller if isinstance(learner, Handover) else learner
        if type(learner) is SvmMpc:  # a user's subclass may have its own save(path)
            learner.save(path, result.scenario.model_names)
        elif save := getattr(learner, "save", None):
            save(path)

    def report(path: Path) -> None:
        from ..figures import save

        if summary["samples"] > summary["recording"]["dropped"]:
            save(result.figure(), path)

    summary["folder"] = str(folder)
    totals = partial(write_json, value=summary)
    for name, write in (("model.npz", model), ("summary.json", totals), ("report.png", report)):
        try:
            write(folder / name)
        except (OSError, ScenarioError) as error:
            recording, reason = summary["recording"], getattr(error, "strerror", error)
            recording["error"] = recording["error"] or f"{name}: {reason}"
