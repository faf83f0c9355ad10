"""`svmpc inspect`"""

import json
from pathlib import Path

from ..files import unused, write_json
from . import Json, say


def command(
    model: Path, /, *, at: str | None = None, out: Path | None = None, as_json: Json = False
) -> None:
    """Show what a model has learned: step responses, steady states and a suggested PID.

    Args:
        model: A model.npz, or the folder of a run or of `identify`.
        at: The operating point, as NAME=VALUE for any signals, separated by commas.
            Default: the median of the data.
        out: The folder for a new inspection*.png and inspection*.json.
            Default: the picture alone, beside the model.
        as_json: Print the facts as one JSON object. Without --out, nothing is drawn.
    """
    from threadpoolctl import threadpool_limits

    from ..inspect import facts

    with threadpool_limits(1):  # the matrices are small
        learned, units = facts.opened(model)
        point = facts.operating_point(learned, at)
        found = facts.facts(learned, point)
    if out or not as_json:
        from ..figures import save
        from ..inspect.drawing import figure

        folder = out or (model if model.is_dir() else model.parent)
        folder.mkdir(parents=True, exist_ok=True)
        save(figure(learned, point, units), file := unused(folder / "inspection.png"))
        found["file"] = str(file)
    if out:
        write_json(unused(out / "inspection.json"), found)
    if as_json:
        print(json.dumps(found))
    else:
        facts.print_facts(found, units)
    for warning in found["warnings"]:
        say(f"svmpc: {warning}")
