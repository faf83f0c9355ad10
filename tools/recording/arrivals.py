"""models.jsonl: at which samples the learner's process gave a model, or lost its request.

Nothing else about that process changes a command, so with these a real-time run replays exactly.
"""

import struct
from pathlib import Path
from typing import Literal, get_args

import msgspec

from ...rt import Layout
from ..errors import ScenarioError

Event = Literal["model", "lost"]

_EVENTS: tuple[Event, ...] = get_args(Event)
_PACKED = struct.Struct("=qB")
_MARK = b"\x01arrival"


class Arrival(msgspec.Struct, forbid_unknown_fields=True):
    sample: int  # its row in samples.csv, counted from 0. It came after that row's command
    event: Event


def as_row(sample: int, event: Event, layout: Layout) -> bytes:
    return layout.marked(_MARK, _PACKED.pack(sample, _EVENTS.index(event)))


def split(rows: bytes, layout: Layout) -> tuple[bytes, list[Arrival]]:
    """The other rows, and the arrivals."""
    others, marked = layout.split(_MARK, rows)
    unpacked = map(_PACKED.unpack_from, marked)
    return others, [Arrival(sample, _EVENTS[event]) for sample, event in unpacked]


def read(path: Path, finished: bool) -> dict[int, Event]:
    """By sample. If the run was not `finished`, a last line that a kill cut short is left out."""
    try:
        text = path.read_text("utf-8-sig")
        whole = text if finished else text[: text.rfind("}") + 1]
        arrivals = msgspec.json.Decoder(Arrival).decode_lines(whole)
    except FileNotFoundError:
        raise ScenarioError(f"{path} is missing: it says when each model came in") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ScenarioError(f"{path} is damaged: {error}") from None
    return {each.sample: each.event for each in arrivals}
