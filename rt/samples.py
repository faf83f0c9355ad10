"""One sample as the loop publishes it: a packed row of fixed size."""

import struct
from collections.abc import Sequence

import numpy as np

PHASES = ("lateness", "read", "solve", "write", "learn")


class Layout:
    """The row's columns, in order. `status` is the only text, and is the last."""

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
        self.columns = [*signals, *counts, *(f"{name}_us" for name in PHASES), "status"]
        self.row = struct.Struct(f"={len(signals)}d{len(counts)}q{len(PHASES)}d16s")

    @property
    def dtype(self) -> np.dtype:
        """The same row, for numpy."""
        kinds = map(type, self.row.unpack(bytes(self.row.size)))
        formats = [{float: "f8", int: "i8", bytes: "S16"}[kind] for kind in kinds]
        return np.dtype(list(zip(self.columns, formats, strict=True)))
