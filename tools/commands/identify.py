"""`svmpc identify`"""

import json
import math
from pathlib import Path

from ..errors import ScenarioError, require
from ..files import new_folder
from . import Json, say


def command(
    log: Path,
    /,
    *,
    inputs: str,
    outputs: str,
    disturbances: str | None = None,
    time: str | None = None,
    period: float | None = None,
    encoding: str | None = None,
    validate: Path | None = None,
    validate_inputs: str | None = None,
    validate_outputs: str | None = None,
    validate_disturbances: str | None = None,
    hold_out: float = 0.3,
    window: int | None = None,
    stride: int | None = None,
    dead_time: int | None = None,
    out: Path | None = None,
    as_json: Json = False,
) -> None:
    """Fit a model to a log, test it beside a linear ARX, and save it for a run.

    Columns are given by name, or by number from 1, and separated by commas.

    Args:
        log: A table, as text or in an .xlsx, .mat or .parquet file.
        inputs: The inputs' columns, in the scenario's order.
        outputs: The outputs' columns, in the scenario's order.
        disturbances: The columns of measured disturbances.
        time: The time's column, or "none" for evenly spaced rows. Default: found by its name.
        period: Seconds between the samples of the runs to come. Default: as in the log.
        encoding: Of a text file, such as utf-16 or cp1252. Default: UTF-8.
        validate: Another log to test on, in place of the end of this one.
        validate_inputs: The inputs' columns to test on, in that log or else in this one.
        validate_outputs: Likewise, the outputs' columns.
        validate_disturbances: Likewise, the disturbances' columns.
        hold_out: Without validation data, the share of the log's end to test on.
        window: Samples that the SVM holds.
        stride: Samples in a model step. Default: chosen.
        dead_time: Samples before an input has any effect. Default: chosen.
        out: The folder for the model, the summary and the plot. Default: a new one in runs/.
        as_json: Print the summary as one JSON object.
    """
    from rich.console import Console
    from rich.progress import Progress

    from ..identify.fitting import identify_log
    from ..identify.results import print_summary
    from ..logs.signals import Columns, read_log

    require(0 < hold_out < 1, "--hold-out", "must lie between 0 and 1")
    require(period is None or 0 < period < math.inf, "--period", "must be positive")
    given = {"window": window, "stride": stride, "dead_time": dead_time}
    tuning = {name: value for name, value in given.items() if value is not None}
    folder = out or new_folder("runs", f"{log.stem}-model")
    own = inputs, outputs, disturbances
    others = validate_inputs, validate_outputs, validate_disturbances
    apart = validate or not any(others) or (validate_inputs and validate_outputs)
    require(bool(apart), "--validate-inputs", "and --validate-outputs go together, in one log")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=None)

        def advance(share: float) -> None:
            bar.update(task, description="fitting", total=1, completed=share)

        try:
            estimation, validation = read_log(log, Columns(*own, time, encoding), period), hold_out
            if validate or any(others):
                names = (other or each for other, each in zip(others, own, strict=True))
                columns = Columns._make([*names, time, encoding])
                validation = read_log(validate or log, columns, estimation.period)
            summary = identify_log(estimation, validation, folder, log.name, advance, **tuning)
        except ValueError as error:
            raise ScenarioError(str(error)) from error
    if as_json:
        print(json.dumps(summary))
    else:
        print_summary(summary)
    for warning in summary["warnings"]:
        say(f"svmpc: {warning}")
