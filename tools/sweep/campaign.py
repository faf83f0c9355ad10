"""A campaign of simulated runs over seeds, plant parameters, faults and controller settings."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...hal.extras import need
from ..errors import require
from ..files import write_json
from ..parts.simulations import refused
from ..scenario import Source
from . import journal, results
from .plan import Plan, make_plan
from .workers import Row, cores, on_cores, on_dask

TIMEOUT = 600.0  # s
_MAX_JOBS, _LONGEST = 1024, 1e6


@dataclass
class Sweep:
    plan: Plan
    rows: list[Row]  # as in results.csv; `pandas.DataFrame(rows)` takes them
    summary: dict[str, Any]  # as in summary.json


def sweep(
    scenario: Source,
    *,
    device: str | None = None,
    seeds: int | Iterable[int] = 10,
    vary: Mapping[str, Iterable[Any]] | None = None,
    duration: float | None = None,
    max_error: Mapping[str, float] | None = None,
    min_pass: float = 1.0,
    jobs: int | None = None,
    dask: Any = None,
    timeout: float = TIMEOUT,
    out: str | Path | None = None,
) -> Sweep:
    """Do what `svmpc sweep` does, silently. Nothing is written unless `out` names a folder.

    `dask` is a `distributed.Client`, a cluster, or a scheduler's address.
    """
    plan = make_plan(scenario, seeds, vary or {}, max_error or {}, duration, min_pass, device)
    return carry_out(plan, None if out is None else Path(out), jobs, dask, timeout)


def carry_out(
    plan: Plan,
    folder: Path | None,
    jobs: int | None,
    dask: Any,
    timeout: float,
    progress: Callable[[int, int], object] = max,
) -> Sweep:
    """Run the rows that the folder lacks. `progress` hears how many are done, and have failed."""
    require(jobs is None or 0 < jobs <= _MAX_JOBS, "--jobs", f"must be from 1 to {_MAX_JOBS}")
    require(jobs is None or dask is None, "--jobs", "is not for a Dask cluster")
    require(0 < timeout <= _LONGEST, "--timeout", f"must be above 0, and at most {_LONGEST:g} s")
    if dask is not None:
        with refused("--dask"):
            need("distributed", "dask")
    plan.try_out()
    plan.compile()
    done = journal.claim(folder, plan) if folder else {}
    resumed, failed = len(done), sum(not row["passed"] for row in done.values())
    progress(len(done), failed)
    left = [i for i in range(len(plan)) if i not in done]
    if dask is None:
        ended = on_cores(left, plan.tables, timeout, jobs or cores())
    else:
        ended = on_dask(left, plan.tables, timeout, dask)
    with closing(ended):
        for number, row in ended:
            if folder:
                journal.note(folder, number, row)
            done[number], failed = row, failed + (not row["passed"])
            progress(len(done), failed)

    rows = results.table(plan, done)
    passed = len(rows) - failed
    summary = {
        "version": 1,
        "exit_status": int(passed / len(rows) < plan.min_pass),
        "runs": len(rows),
        "passed": passed,
        "min_pass": plan.min_pass,
        "resumed": resumed,
        "stop_reasons": dict(Counter(row["stop_reason"] for row in rows)),
        "failed_rows": [row["row"] for row in rows if not row["passed"]],
        "mean_abs_error": {x: results.spread(rows, f"{x}_error") for x in plan.outputs},
        "outside_data": results.spread(rows, "outside_data"),
        "folder": folder and str(folder),
    }
    if folder:
        results.write_table(rows, folder / journal.TABLE)
        write_json(folder / journal.SUMMARY, summary)
        results.draw(plan, rows, folder / journal.PLOT)
    return Sweep(plan, rows, summary)
