"""Each folder imports only from those below it, and is installed."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ALLOWED = {
    "_native": set(),
    "optim": {"_native"},
    "svm": {"_native", "optim"},
    "mpc": {"_native", "optim", "svm"},
    "plants": {"_native"},
    "hal": {"plants"},
    "rt": {"hal"},
    "tools": {"_native", "optim", "svm", "mpc", "plants", "hal", "rt"},
}
IN_MPC = {
    "model": {"settings"},
    "learning": {"settings", "model"},
    "control": {"settings", "model", "signals", "limits", "tuning", "relay", "diagnosis"},
    "analysis": {"settings", "model", "narx"},
    "narx": set(),
}


def imported(source, package, within=("svmpc",)):
    """The parts of `within` that `source`, a module of the dotted `package`, imports from."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            module = node.module.split(".") if node.module else []
            names += [[*base, *module, alias.name] for alias in node.names]
    depth = len(within)
    return {name[depth] for name in names if (*name[:depth],) == within and len(name) > depth}


def test_every_spelling_of_an_import_is_seen():
    source = "import svmpc.svm, os\nfrom .. import mpc\ndef f():\n from ..hal.sim import X"
    assert imported(source, ["svmpc", "rt"]) == {"svm", "mpc", "hal"}


@pytest.mark.parametrize("folder", ALLOWED)
def test_import_directions(folder):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    for file in files:
        package = ["svmpc", *file.relative_to(ROOT).parent.parts]
        assert imported(file.read_text("utf-8"), package) <= ALLOWED[folder] | {folder}, file


@pytest.mark.parametrize("folder", IN_MPC)
def test_import_directions_in_the_controller(folder):
    used = set()
    for file in (ROOT / "mpc" / folder).glob("*.py"):
        used |= imported(file.read_text("utf-8"), ["svmpc", "mpc", folder], ("svmpc", "mpc"))
    assert used - {folder} <= IN_MPC[folder]


def test_a_wheel_has_every_package():
    """An editable install finds a package that pyproject.toml forgets."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    folders = {file.parent for folder in ALLOWED for file in (ROOT / folder).rglob("*.py")}
    found = {".".join(["svmpc", *each.relative_to(ROOT).parts]) for each in folders}
    assert found == set(settings["tool"]["setuptools"]["packages"])
