"""`svmpc report`"""

import json
from pathlib import Path

from ..errors import require
from ..files import check_picture, unused
from . import Json


def command(
    *runs: Path,
    checks: Path | None = None,
    out: Path | None = None,
    junit: Path | None = None,
    as_json: Json = False,
) -> int:
    """Redraw a run, also a killed one, or compare several.

    Args:
        runs: The runs' folders.
        checks: Judge the runs by the [[checks]] and [require] of this TOML file. The exit
            status is then 1 if one fails.
        out: A new PNG, SVG or PDF file. Default: a new report*.png in the run's folder, or a new
            comparison*.png here.
        junit: Write the results to this file, as JUnit XML. The exit status is then 1 if a
            check has failed.
        as_json: Print the measures as one JSON object.
    """
    from ..figures import save
    from ..junit import make_way, of_checks, write
    from ..printing import columns_table, number, print_checks, show
    from ..recording.run_folder import StoredRun
    from ..report import digests, drawing
    from ..report.verdicts import failures

    if out:
        check_picture(out, "--out")
    make_way(junit)
    shown = digests.of_folders(runs, checks)
    if not out:
        one = StoredRun(runs[0]).folder / "report.png"
        out = unused(one if len(runs) == 1 else Path("comparison.png"))
    save(drawing.figure(shown), out)
    cases = [
        case._replace(name=f"{each.name}: {case.name}") if len(shown) > 1 else case
        for each in shown
        for case in of_checks(each.checks)
    ]
    require(cases or not checks, "report", "the runs have no check to judge")
    status = int(bool(checks or junit) and not all(each.passed for each in cases))
    if junit:
        write(junit, shown[0].title if len(shown) == 1 else "comparison", cases)
    if as_json:
        measured = [
            {"name": x.name, "ending": x.ending or None, "checks": x.checks} | x.measures
            for x in shown
        ]
        print(json.dumps({"file": str(out), "runs": measured}))
        return status
    parts = digests.parts_of(shown)
    rows = [[label, *map(number, values)] for label, values in digests.table(parts).items()]
    show(columns_table("", [f"{shown[x.run].name}\n{x.mode}".strip() for x in parts], rows))
    for each in shown:
        if changes := each.measures["mode_changes"]:
            listed = ", ".join(f"{x['mode']} at {x['time']:g} s" for x in changes)
            print(f"{each.name}: changed to {listed}")
        if each.ending:
            print(f"{each.name}: {each.ending}")
        if each.checks and len(shown) > 1:
            print(f"\n{each.name}:", end="")
        print_checks(list(each.checks))
        for failure in failures(each.checks):
            print(f"{each.name}: {failure}")
    print(f"Wrote {out}.")
    return status
