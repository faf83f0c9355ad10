"""`svmpc sweep`"""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import require
from ..files import new_folder, unused
from . import Json, say

if TYPE_CHECKING:
    from ..sweep.plan import Plan


def command(
    scenario: str,
    /,
    *,
    device: str | None = None,
    seeds: int | None = None,
    vary: list[str] | None = None,
    duration: float | None = None,
    max_error: list[str] | None = None,
    min_pass: float | None = None,
    jobs: int | None = None,
    dask: str | None = None,
    timeout: float = 600.0,
    out: Path | None = None,
    row: int | None = None,
    junit: Path | None = None,
    as_json: Json = False,
) -> int:
    """Run a simulated scenario many times, over seeds, parameters, faults and settings.

    Args:
        scenario: A TOML file or a built-in name; or a sweep's folder, to resume it.
        device: Which of the scenario's [devices] to use. Default: the only simulated one.
        seeds: Runs for each combination of values. Default: 10.
        vary: KEY=A,B,C or KEY=FIRST:LAST:COUNT, for any key of the scenario, such as
            device.parameters.mass=0.3,0.5 or device.faults.nan=0,0.05. May be repeated.
        duration: Seconds to run, in place of the scenario's.
        max_error: OUTPUT=LIMIT on the mean absolute error of a run. May be repeated.
        min_pass: The share of runs that must pass, or the exit status is 1. Default: 1.
        jobs: Worker processes. Default: one for each core.
        dask: Run on the Dask cluster whose scheduler has this address.
        timeout: Seconds after which a run is given up.
        out: The sweep's folder. Default: a new one in sweeps/.
        row: Run only this row of a sweep's folder, and keep its samples and plot.
        junit: Write the results to this file, as JUnit XML.
        as_json: Print the summary as one JSON object.
    """
    from ..junit import make_way, write
    from ..running.compiling import compile_once
    from ..sweep.campaign import carry_out
    from ..sweep.journal import PLAN, read_plan
    from ..sweep.plan import make_plan
    from ..sweep.results import cases_of, print_sweep

    make_way(junit)
    if (Path(scenario) / PLAN).is_file():
        fixed = (device, seeds, vary, duration, max_error, min_pass, out if row is None else None)
        reason = "is a sweep's folder, which fixes its own runs, limits and place"
        require(all(each is None for each in fixed), scenario, reason)
        folder, plan = Path(scenario), read_plan(Path(scenario))
        if row is not None:
            return _run_row(plan, folder, row, out, junit, as_json)
        plan.digests = plan.survey()
    else:
        require(row is None, "--row", "needs a sweep's folder in place of the scenario")
        limits = _pairs("--max-error", max_error)
        for name, values in limits.items():
            require(len(values) == 1, "--max-error", f"give one limit for {name}, such as 0.05")
        plan = make_plan(
            scenario,
            10 if seeds is None else seeds,
            _pairs("--vary", vary),
            {name: values[0] for name, values in limits.items()},
            duration,
            1.0 if min_pass is None else min_pass,
            device,
        )
        folder = out or new_folder("sweeps", Path(scenario).stem)
    if plan.scenario_of(0).controller.learns:
        compile_once(say)
    again = f"svmpc sweep {shlex.quote(str(folder))}"
    try:
        with redirect_stdout(sys.stderr), _progress(len(plan), folder) as progress:
            result = carry_out(plan, folder, jobs, dask, timeout, progress)
    except KeyboardInterrupt, SystemExit, OSError:
        if (folder / PLAN).is_file():
            say(f"Stopped. Resume with: {again}")
        raise
    summary = result.summary
    if junit:
        write(junit, plan.name, cases_of(plan, result.rows, summary))
    if as_json:
        print(json.dumps(summary))
    else:
        print_sweep(plan, result.rows, summary)
        print(f"The table and the plot are in {folder}")
        if summary["failed_rows"]:
            print(f"Look into a row with: {again} --row {summary['failed_rows'][0]}")
    if summary["exit_status"]:
        tally = f"{summary['passed']:,} of {summary['runs']:,} runs passed"
        say(f"svmpc: {tally}; the limit is {100 * plan.min_pass:g}%")
    return summary["exit_status"]


def _pairs(option: str, settings: list[str] | None) -> dict[str, list[Any]]:
    from ..sweep.plan import parse_values

    pairs = {}
    for setting in settings or ():
        key, _, text = (each.strip() for each in setting.partition("="))
        require(key and text, option, f"write NAME=VALUE, not {setting!r}")
        require(key not in pairs, option, f"{key} is given twice")
        pairs[key] = parse_values(key, text)
    return pairs


def _run_row(
    plan: Plan, folder: Path, row: int, out: Path | None, junit: Path | None, as_json: bool
) -> int:
    from ..scenario import dump
    from . import run

    require(0 <= row < len(plan), "--row", f"must be from 0 to {len(plan) - 1}")
    say(f"Row {row}: {plan.describe(row)}")
    for file, digest in plan.survey([row]).items():
        if plan.digests.get(file) != digest:
            say(f"{file} has changed since the sweep, so the result may differ.")
    place = unused(folder / f"row-{row}")
    (path := place.with_suffix(".toml")).write_bytes(dump(plan.scenario_of(row)))
    return run.command(str(path), fast=True, out=out or place, junit=junit, as_json=as_json)


@contextmanager
def _progress(total: int, folder: Path) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for each tenth elsewhere."""
    from rich import progress
    from rich.console import Console

    console, tenth = Console(stderr=True), -1
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )

    def show(done: int, failed: int) -> None:
        nonlocal tenth
        if tenth < 0:
            say(f"Sweeping {total:,} runs into {folder}")
            bar.add_task("", total=total, completed=done)
            if console.is_terminal:
                bar.start()
        elif 10 * done // total > tenth and not console.is_terminal:
            say(f"{done:,} of {total:,} done, {failed:,} failed")
        tenth = 10 * done // total
        bar.update(bar.task_ids[0], completed=done, description=f"{failed:,} failed")

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()
