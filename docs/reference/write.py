"""Writes the reference of the scenario's keys and of the commands, from their definitions."""

import inspect
import re
from pathlib import Path

import msgspec
from cyclopts import App
from svmpc.tools.cli import app
from svmpc.tools.scenario import tables as t

HERE = Path(__file__).parent
NOTE = "<!-- Written by `make docs` from {}. Edit that. -->\n"
KINDS = t.Sim, t.Fmu, t.Serial, t.Zmq, t.Tclab, t.Modbus, t.Opcua, t.Python
SECTIONS = {
    "# Scenario keys": t.Scenario,
    "## device": t.DeviceTable,
    **{f'### kind = "{each.__struct_config__.tag}"': each for each in KINDS},
    "## disturbances": t.Reading,
    "## outputs": t.Output,
    "## inputs": t.Input,
    "### register": t.Register,
    "### node": t.Node,
    "## controller": t.Controller,
    "### classic": t.Classic,
    "## checks": t.Check,
    "## require": t.Require,
    "## safety": t.Safety,
    "## timing": t.Timing,
}


def default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    if field.default in (None, "", msgspec.NODEFAULT):
        return ""
    return f"`{msgspec.json.encode(field.default).decode()}`"


def section(title: str, table: type[t.Table]) -> str:
    """A table's docstring describes each of its own keys under `Keys:`, or this fails."""
    words, _, listed = inspect.cleandoc(table.__doc__ or "").partition("\n\nKeys:")
    parts = re.split(r"\n    (\w+): ", listed)[1:]
    meanings = dict(zip(parts[::2], parts[1::2], strict=True))
    own = [x for x in msgspec.structs.fields(table) if x.name in inspect.get_annotations(table)]
    rows = [
        f"| `{x.encode_name}` | {default(x)} | {' '.join(meanings.pop(x.encode_name).split())} |\n"
        for x in own
    ]
    assert not meanings, f"{table.__name__} has no key {', '.join(meanings)}"
    head = "\n| Key | Default | Meaning |\n|---|---|---|\n" if rows else ""
    return f"{title}\n\n{words}\n{head}{''.join(rows)}"


def command(name: str, own: App) -> str:
    words = inspect.getdoc(own.default_command).partition("\n\nArgs:")[0]
    rows = []
    for argument in own.assemble_argument_collection(parse_docstring=True):
        about, value = argument.parameter.help or "", argument.field_info.default
        stated = isinstance(value, int | float | str) and value is not False
        about += f" Default: {value}." if stated else ""
        about += f" One of {', '.join(each)}." if (each := argument.get_choices()) else ""
        rows.append(f"| `{argument.name}` | {' '.join(about.split())} |\n")
    return f"## svmpc {name}\n\n{words}\n\n| Argument | Meaning |\n|---|---|\n{''.join(rows)}"


def pages() -> dict[str, str]:
    names = sorted(name for name in app if not name.startswith("-"))
    scenario = (section(*each) for each in SECTIONS.items())
    commands = (command(name, app[name]) for name in names)
    return {
        "scenario.md": "\n".join([NOTE.format("tools/scenario/tables.py"), *scenario]),
        "commands.md": "\n".join([NOTE.format("tools/commands/"), "# Commands\n", *commands]),
    }


if __name__ == "__main__":
    for file, text in pages().items():
        (HERE / file).write_text(text, "utf-8")
