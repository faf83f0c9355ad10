"""Results as JUnit XML, which CI servers show."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .errors import require

_LIMITS = "at_least", "at_most"
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Case(NamedTuple):
    name: str
    passed: bool
    message: str
    excused: bool = False  # it failed, but few enough did
    seconds: float = 0.0  # of the plant's time that it took. Checks are part of their run's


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


@contextmanager
def failing_to_start(path: Path | None, title: str) -> Iterator[None]:
    """An error, such as a rig that cannot be reached, leaves a file that says so."""
    try:
        yield
    except Exception as error:
        if path:
            write(path, title, [Case("run", False, str(error))])
        raise


def of_checks(verdicts: Sequence[dict[str, Any]]) -> list[Case]:
    """Those that share a name are told apart by their limits."""
    uses, cases = Counter(each["name"] for each in verdicts), []
    for each in verdicts:
        limits = (f" {key} {each[key]:g}" for key in _LIMITS if each[key] is not None)
        name = each["name"] + ("".join(limits) if uses[each["name"]] > 1 else "")
        cases.append(Case(name, each["passed"], each["message"]))
    return cases


def of_run(summary: dict[str, Any], period: float) -> list[Case]:
    """The checks, after a case for the way that the run ended."""
    from .running.summary import ended_well

    message = f"{summary['stop_reason']}: {summary['message']}"
    message += "" if summary["safe_confirmed"] else "; the safe values were not confirmed"
    passed = ended_well(summary) and not summary["signal"]
    return [
        Case("run", passed, message, seconds=summary["samples"] * period),
        *of_checks(summary["checks"]),
    ]


def write(path: Path, title: str, cases: Sequence[Case]) -> None:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {k: _text(v) for k, v in values.items()})

    root, failed = ElementTree.Element("testsuites"), [x.excused for x in cases if not x.passed]
    counts = {"tests": len(cases), "failures": failed.count(False), "skipped": sum(failed)}
    total, uses = sum(case.seconds for case in cases), Counter[str]()
    suite = add(root, "testsuite", name=title, errors=0, time=f"{total:.3f}", **counts)
    for case in cases:
        name = case.name
        while uses[name]:  # GitLab shows only the first case of a name
            uses[case.name] += 1
            name = f"{case.name} ({uses[case.name]})"
        uses[name] += 1
        element = add(suite, "testcase", classname=title, name=name, time=f"{case.seconds:.3f}")
        if not case.passed:
            outcome = add(element, "skipped" if case.excused else "failure", message=case.message)
            outcome.text = _text(case.message)
        add(element, "system-out").text = _text(case.message)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _text(value: object) -> str:
    return _NOT_XML.sub("\ufffd", str(value))
