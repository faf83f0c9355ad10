"""`svmpc report`"""

import json
from pathlib import Path

from ..files import check_picture, unused
from . import Json


def command(*runs: Path, out: Path | None = None, as_json: Json = False) -> None:
    """Redraw a run, also a killed one, or compare several.

    Args:
        runs: The runs' folders.
        out: A new PNG, SVG or PDF file. Default: a new report*.png in the run's folder, or a new
            comparison*.png here.
        as_json: Print the measures as one JSON object.
    """
    from ..figures import save
    from ..printing import columns_table, number, show
    from ..recording.run_folder import StoredRun
    from ..report import digests, drawing

    if out:
        check_picture(out, "--out")
    shown = digests.of_folders(runs)
    if not out:
        one = StoredRun(runs[0]).folder / "report.png"
        out = unused(one if len(runs) == 1 else Path("comparison.png"))
    save(drawing.figure(shown), out)
    if as_json:
        measured = [{"name": x.name, "ending": x.ending or None} | x.measures for x in shown]
        print(json.dumps({"file": str(out), "runs": measured}))
        return
    parts = digests.parts_of(shown)
    rows = [[label, *map(number, values)] for label, values in digests.table(parts).items()]
    show(columns_table("", [f"{shown[x.run].name}\n{x.mode}".strip() for x in parts], rows))
    for each in shown:
        if changes := each.measures["mode_changes"]:
            listed = ", ".join(f"{x['mode']} at {x['time']:g} s" for x in changes)
            print(f"{each.name}: changed to {listed}")
        if each.ending:
            print(f"{each.name}: {each.ending}")
    print(f"Wrote {out}.")
