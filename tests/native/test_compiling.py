"""The compile cache, and running with no cache or no compiler."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from svmpc._native.jit import COMPILED_FOLDERS

ROOT = Path(__file__).parents[2]
DOCUMENTED = {"numba", "numba.extending", "numba.core.event"}


def python(code, folder=None, **variables):
    given = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=given, text=True)


@pytest.fixture
def copy(tmp_path):
    """A package with the real `_native`, in which a function of one folder calls another's."""
    package = tmp_path / "copied"
    shutil.copytree(ROOT / "_native", package / "_native", ignore=lambda *_: ["__pycache__"])
    for folder, decorator, body in [
        ("optim", "portable", "def inner(x):\n    return x + 1"),
        ("mpc", "compiled", "def outer(x):\n    return inner(x)"),
    ]:
        (package / folder).mkdir()
        imports = f"from .._native.jit import {decorator}\n"
        imports += "from ..optim.part import inner\n" * (folder == "mpc")
        (package / folder / "part.py").write_text(f"{imports}@{decorator}\n{body}\n")
    return package


CALL = "from copied.mpc.part import outer; print(outer(1), len(outer.stats.cache_hits))"


def test_the_cache_is_used_until_a_function_that_is_compiled_in_changes(copy):
    assert [python(CALL, copy.parent).split() for _ in range(2)] == [["2", "0"], ["2", "1"]]
    inner = copy / "optim" / "part.py"
    inner.write_text(inner.read_text().replace("+ 1", "+ 20"))
    assert python(CALL, copy.parent).split() == ["21", "0"]


def test_it_compiles_where_no_cache_can_be_written(copy):
    (blocked := copy / "mpc" / "__pycache__").touch()  # a file, so that even root cannot
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert [python(CALL, copy.parent, **homes).split() for _ in range(2)] == [["2", "0"]] * 2


def sources():
    packages = (each.parent for each in ROOT.glob("*/__init__.py"))
    return [file for each in packages if each.name != "benchmarks" for file in each.rglob("*.py")]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_cache_watches_every_folder_that_has_compiled_code():
    compiling = ("numba", "_native.jit.portable", "_native.jit.compiled", "_native.jit.with_")
    files = [file for file in sources() if any(x.startswith(compiling) for x in imports(file))]
    assert {file.relative_to(ROOT).parts[0] for file in files} == set(COMPILED_FOLDERS)


def test_only_documented_parts_of_numba_are_imported():
    names = {name for file in sources() for name in imports(file) if name.startswith("numba")}
    assert names
    assert not [x for x in names if not {x, x.rpartition(".")[0]} & DOCUMENTED or "._" in x]
    assert not [file for file in sources() if "numba.core." in file.read_text("utf-8")]


def test_it_controls_with_the_compiler_switched_off():
    code = """
from svmpc.mpc import SvmMpc
mpc, y = SvmMpc((0, 1), (0, 1)), 0.0
for _ in range(100):
    y += 0.2 * (mpc.step(y, 0.4).item() - y)
print(y)
"""
    assert float(python(code, NUMBA_DISABLE_JIT="1")) == pytest.approx(0.4, abs=0.02)
