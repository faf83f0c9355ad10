"""One sample as the loop publishes it: a packed row of fixed size."""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

PHASES = ("lateness", "read", "solve", "write", "learn")
SENTENCE, STATUS = 112, 16  # bytes


class Layout:
    """The row's columns, in order. The last two are text."""

    def __init__(
        self, inputs: Sequence[str], outputs: Sequence[str], disturbances: Sequence[str] = ()
    ) -> None:
        self.inputs, self.outputs, self.disturbances = inputs, outputs, disturbances
        signals = [
            "time",
            *outputs,
            *(f"{name}_setpoint" for name in outputs),
            *inputs,  # as commanded
            *(f"{name}_applied" for name in inputs),
            *(f"{name}_predicted" for name in outputs),
            *disturbances,
        ]
        counts = ["model_size", "skipped", "late"]
        self.confidence, self.diagnosis = (
            f"controller_{name}" if name in signals else name
            for name in ("confidence", "diagnosis")
        )
        times = [f"{name}_us" for name in PHASES]
        self.columns = [*signals, *counts, *times, self.confidence, self.diagnosis, "status"]
        self.row = struct.Struct(
            f"={len(signals)}d{len(counts)}q{len(times) + 1}d{SENTENCE}s{STATUS}s"
        )

    @property
    def dtype(self) -> np.dtype:
        """The same row, for numpy."""
        kinds = map(type, self.row.unpack(bytes(self.row.size))[:-2])
        formats = [
            *({float: "f8", int: "i8"}[kind] for kind in kinds),
            f"S{SENTENCE}",
            f"S{STATUS}",
        ]
        return np.dtype(list(zip(self.columns, formats, strict=True)))

    def marked(self, mark: bytes, message: bytes) -> bytes:
        """A row that is no sample, and has this `mark` for its status.

        A message that travels ahead of the sample that it changed is recorded if that sample is.
        """
        return message.ljust(self.row.size - STATUS, b"\0") + mark.ljust(STATUS, b"\0")

    def split(self, mark: bytes, rows: bytes) -> tuple[bytes, list[bytes]]:
        """The rows without this mark, and those with it."""
        if mark not in rows:
            return rows, []
        records = np.frombuffer(rows, self.dtype)
        marked = records["status"] == mark
        return records[~marked].tobytes(), [each.tobytes() for each in records[marked]]


@lru_cache(256)
def as_cell(sentence: str) -> bytes:
    """Text that stays one cell of a CSV file, and is no formula there."""
    return re.sub(r'[\x00-\x1f,"]+', " ", sentence).lstrip("=+-@ ").encode(errors="replace")
