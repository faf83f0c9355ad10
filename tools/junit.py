"""Results as JUnit XML, which CI servers show."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .errors import require

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Case(NamedTuple):
    name: str
    passed: bool
    message: str
    excused: bool = False  # it failed, but few enough did


def make_way(path: Path | None) -> None:
    """Remove an earlier JUnit file, which a CI server would take for this run's."""
    if path is None:
        return
    if path.exists():
        require(path.is_file(), "--junit", f"{path} is not a file")
        with path.open("rb") as file:
            start = file.read(256)
        require(not start or b"<testsuite" in start, "--junit", f"{path} holds something else")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.unlink()


def of_checks(verdicts: Sequence[dict[str, Any]]) -> list[Case]:
    return [Case(each["name"], each["passed"], each["message"]) for each in verdicts]


def of_run(summary: dict[str, Any]) -> list[Case]:
    """The checks, after a case for the way that the run ended."""
    from .running.summary import ended_well

    message = f"{summary['stop_reason']}: {summary['message']}"
    message += "" if summary["safe_confirmed"] else "; the safe values were not confirmed"
    passed = ended_well(summary) and not summary["signal"]
    return [Case("run", passed, message), *of_checks(summary["checks"])]


def write(path: Path, title: str, cases: Sequence[Case]) -> None:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {k: _text(v) for k, v in values.items()})

    root, failed = ElementTree.Element("testsuites"), [x.excused for x in cases if not x.passed]
    counts = {"tests": len(cases), "failures": failed.count(False), "skipped": sum(failed)}
    suite = add(root, "testsuite", name=title, errors=0, **counts)
    for case in cases:
        element = add(suite, "testcase", classname=title, name=case.name)
        if not case.passed:
            add(element, "skipped" if case.excused else "failure", message=case.message)
        add(element, "system-out").text = _text(case.message)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _text(value: object) -> str:
    return _NOT_XML.sub("\ufffd", str(value))
