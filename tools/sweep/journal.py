"""A sweep's folder: its plan, and a journal to which each row is added as it ends."""

import json
from pathlib import Path

import msgspec

from ..errors import ScenarioError, require
from ..files import check_folder
from .plan import Plan
from .workers import Row

PLAN, JOURNAL = "sweep.json", "rows.jsonl"
TABLE, PLOT, SUMMARY = "results.csv", "sweep.png", "summary.json"


def read_plan(folder: Path) -> Plan:
    path = folder / PLAN
    require(path.is_file(), str(folder), "holds no sweep")
    try:
        stored = json.loads(path.read_bytes())
        require(stored["version"] == 1, "version", "this svmpc reads version 1")
        return msgspec.convert(stored, Plan)
    except (ValueError, LookupError, TypeError) as error:
        raise ScenarioError(f"{path} cannot be read: {error}") from None


def claim(folder: Path, plan: Plan) -> dict[int, Row]:
    """Start the folder, or check that it holds this very sweep. Return the rows that are done."""
    if (folder / PLAN).exists():
        stored = read_plan(folder)
        same = _work(stored) == _work(plan)
        require(same, str(folder), "holds another sweep: choose another folder")
        for file, digest in plan.digests.items():
            reason = f"{file} has changed since this sweep began: choose another folder"
            require(stored.digests.get(file) == digest, str(folder), reason)
        return _read_journal(folder / JOURNAL, len(plan))
    check_folder(folder, (JOURNAL, TABLE, PLOT, SUMMARY))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / PLAN).open("x") as file:
        file.write(json.dumps(msgspec.to_builtins(plan)) + "\n")
    return {}


def note(folder: Path, number: int, row: Row) -> None:
    with (folder / JOURNAL).open("a") as journal:
        journal.write(json.dumps([number, row]) + "\n")


def _work(plan: Plan) -> str:
    return json.dumps([plan.scenario, plan.vary, plan.seeds, plan.min_pass], sort_keys=True)


def _read_journal(path: Path, runs: int) -> dict[int, Row]:
    """A line that was cut short or damaged is passed over, so its row is run again."""
    rows = {}
    with path.open("a+b") as journal:
        journal.seek(0)
        line = b"\n"
        for line in journal:
            try:
                number, row = msgspec.convert(json.loads(line), tuple[int, Row])
            except ValueError:
                continue
            if 0 <= number < runs and {"passed", "stop_reason", "message"} <= row.keys():
                rows[number] = row
        if not line.endswith(b"\n"):
            journal.write(b"\n")
    return rows
