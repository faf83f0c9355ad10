"""One sample as the loop publishes it: a packed row of fixed size."""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

PHASES = ("lateness", "read", "solve", "write", "learn")
SENTENCE = 112  # bytes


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
        self.row = struct.Struct(f"={len(signals)}d{len(counts)}q{len(times) + 1}d{SENTENCE}s16s")

    @property
    def dtype(self) -> np.dtype:
        """The same row, for numpy."""
        kinds = map(type, self.row.unpack(bytes(self.row.size))[:-2])
        formats = [*({float: "f8", int: "i8"}[kind] for kind in kinds), f"S{SENTENCE}", "S16"]
        return np.dtype(list(zip(self.columns, formats, strict=True)))


@lru_cache(256)
def as_cell(sentence: str) -> bytes:
    """Text that stays one cell of a CSV file, and is no formula there."""
    return re.sub(r'[\x00-\x1f,"]+', " ", sentence).lstrip("=+-@ ").encode(errors="replace")
