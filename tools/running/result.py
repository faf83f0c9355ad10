"""What a run returns, and the files that it leaves at its end."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import rt
from ..errors import ScenarioError
from ..files import write_json
from ..parts.simulations import is_model
from ..recording import csv_file, run_folder
from ..scenario import Scenario
from ..scenario.tables import Sim

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...mpc import Model


@dataclass
class Result:
    scenario: Scenario = field(repr=False)
    title: str
    summary: dict[str, Any]  # as in summary.json
    folder: Path | None
    timing: rt.Timing = field(repr=False)
    controller: rt.Controller = field(repr=False)
    error: BaseException | None  # what the controller or the device raised
    _rows: bytearray = field(repr=False)

    @cached_property
    def samples(self) -> csv_file.Columns:
        """The columns of samples.csv as arrays, by name."""
        if self.folder:
            return csv_file.read(self.scenario.layout, self.folder / "samples.csv")
        return csv_file.unpack(self.scenario.layout, self._rows)

    def figure(self) -> "Figure":
        """What report.png shows, as a matplotlib figure that a notebook displays."""
        from ..report import digests, drawing

        if self.folder:
            return drawing.figure([digests.of_folder(run_folder.StoredRun(self.folder))])
        parts = [self.samples] if self.summary["samples"] else []
        count = self.summary["samples"]
        made = digests.digest(self.scenario, self.title, self.summary, parts, count)
        return drawing.figure([made._replace(model=self._model)])

    def _model(self) -> "Model | None":
        from ...mpc import Model, SvmMpc

        learner = getattr(self.controller, "controller", self.controller)
        if isinstance(learner, SvmMpc) and learner.model:
            return Model(learner.stored(self.scenario.model_names))
        return None


def outside_data(result: Result) -> dict[str, Any] | None:
    """If the plant was a learned model: how much of the run lay beyond what that has seen."""
    scenario, folder = result.scenario, result.folder
    if not isinstance(scenario.device, Sim) or not is_model(scenario.device.plant):
        return None
    from ..parts.twin import share_outside

    try:
        return share_outside(
            scenario, run_folder.StoredRun(folder).chunks() if folder else [result.samples]
        )
    except (OSError, ValueError):  # the recording has failed, and says so
        return None


def keep(result: Result, folder: Path) -> None:
    """Write the remaining files. What the disk refuses is reported, and the rest still tried."""
    summary = result.summary

    def model(path: Path) -> None:
        from ...mpc import SvmMpc

        learner = getattr(result.controller, "controller", result.controller)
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
