"""A bench behind svmpc's own protocol."""

from dataclasses import replace
from math import inf
from typing import Any

from ...hal import Server
from .bench import Bench


class WireFrontend(Server):
    def __init__(self, bench: Bench, **where: Any) -> None:
        others = replace(bench.faults, nan=0, spike=0, nan_at=inf, stuck_at=inf)  # not the bench's
        super().__init__(bench, faults=others, **where)
        self.places: dict[str, str] = {}
