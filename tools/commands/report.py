"""`svmpc report`"""

import json
from itertools import chain, count
from pathlib import Path

from . import Json


def command(*runs: Path, out: Path | None = None, as_json: Json = False) -> None:
    """Redraw a run, also a killed one, or compare several.

    Args:
        runs: The runs' folders.
        out: A new PNG, SVG or PDF file. Default: a new report*.png in the run's folder, or a new
            comparison*.png here.
        as_json: Print the measures as one JSON object.
    """
    from ..printing import print_measures
    from ..recording.run_folder import StoredRun
    from ..report import digests, drawing

    if out:
        drawing.check_target(out, "--out")
    shown = digests.of_folders(runs)
    if not out:
        stem = StoredRun(runs[0]).folder / "report" if len(runs) == 1 else "comparison"
        names = chain([f"{stem}.png"], (f"{stem}-{i}.png" for i in count(2)))
        out = next(path for path in map(Path, names) if not path.exists())
    drawing.save(drawing.figure(shown), out)
    if as_json:
        measured = [{"name": x.name, "ending": x.ending or None} | x.measures for x in shown]
        print(json.dumps({"file": str(out), "runs": measured}))
        return
    rows = digests.table(shown)
    cells = {label: list(map(digests.number, values)) for label, values in rows.items()}
    print_measures([each.name for each in shown], cells)
    for each in shown:
        if each.ending:
            print(f"{each.name}: {each.ending}")
    print(f"Wrote {out}.")
