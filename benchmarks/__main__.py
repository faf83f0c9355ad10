"""`python -m benchmarks [NAME ...]` prints each figure beside its peer and its target."""

import importlib
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

folder = Path(__file__).parent
every = sorted(path.stem for path in folder.glob("*.py") if "\ndef run(" in path.read_text("utf-8"))


def show(name):
    table = Table("figure", "value", "target", "measured", title=name)
    for figure in importlib.import_module(f"benchmarks.{name}").run():
        limits = {"≥": figure.at_least, "≤": figure.at_most}
        target = " ".join(f"{sign} {x:g}" for sign, x in limits.items() if x is not None)
        verdict = target if figure.met or not target else f"{target} MISSED"
        table.add_row(*map(Text, (figure.name, f"{figure.value:.3g}", verdict, figure.detail)))
    Console().print(table)


if __name__ == "__main__":
    names = sys.argv[1:] or every
    if unknown := set(names) - set(every):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(every)}")
    if len(names) == 1:
        show(*names)
    # A process each, so that none inherits another's memory, priority or failure.
    elif broken := [x for x in names if subprocess.call([sys.executable, "-m", "benchmarks", x])]:
        sys.exit(f"did not finish: {', '.join(broken)}")
