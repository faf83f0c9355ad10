"""A learned model as a simulated plant."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._native.jit import Array
from ...mpc import Model
from ...plants import Signal
from ..recording.csv_file import Columns
from ..scenario import Scenario
from ..scenario.tables import Sim

SAME = 0.05  # the share by which a period may be off a whole ratio to the model's


def share_outside(scenario: Scenario, chunks: Iterable[Columns]) -> dict[str, Any]:
    """Of a twin's samples: those in which any signal, and each, lay outside the model's data."""
    assert isinstance(scenario.device, Sim)
    model, layout, samples = model_in(scenario.device.plant), scenario.layout, 0
    columns = [
        *(f"{name}_applied" for name in layout.inputs),
        *layout.disturbances,
        *layout.outputs,
    ]
    counts = np.zeros(len(columns) + 1)
    for chunk in chunks:
        outside = ~model.covers(np.column_stack([chunk[name] for name in columns]))
        counts += np.append(outside.sum(axis=0), outside.any(axis=1).sum())
        samples += len(outside)
    *each, share = (counts / max(samples, 1)).tolist()
    return {"share": share, "by_signal": dict(zip(scenario.model_names, each, strict=True))}


def model_in(file: str) -> Model:
    if not Path(file).is_file():
        raise ValueError(f"no file {file}")
    facts = Path(file).stat()
    return _loaded(file, facts.st_mtime_ns, facts.st_size)


@lru_cache(4)
def _loaded(file: str, *version: int) -> Model:
    return Model.load(file)


class Twin:
    """It starts at rest. Its measured disturbances are `parameters`, read after the outputs.

    start: of each input; where it is None, as near to zero as the model's bounds allow.
    """

    def __init__(
        self,
        file: str,
        period: float | None,
        start: Sequence[float | None] = (),
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        self.name, model = Path(file).name, model_in(file)
        self.period = period or model.period
        names = model.inputs + model.disturbances + model.outputs
        signals = [
            Signal(name, *span) for name, span in zip(names, model.ranges.tolist(), strict=True)
        ]
        inputs, drivers = len(model.inputs), len(names) - len(model.outputs)
        rests = [*start, *[None] * inputs]
        self.inputs = [
            x._replace(rest=min(max(0.0, x.low), x.high) if rest is None else rest)
            for x, rest in zip(signals[:inputs], rests, strict=False)
        ]
        self.outputs = signals[drivers:] + signals[inputs:drivers]
        self.parameters = dict(zip(model.disturbances, model.point().d.tolist(), strict=True))
        for name in set(parameters or {}) - set(self.parameters):
            known = ", ".join(self.parameters) or "none"
            raise ValueError(f"{self.name} has no disturbance {name!r} ({known})")
        self.parameters |= parameters or {}
        ratio = (model.period or self.period or 1) / (self.period or 1)
        finer, coarser = max(round(ratio), 1), max(round(1 / ratio), 1)
        if abs(finer / coarser / ratio - 1) > SAME:
            raise ValueError(
                f"{self.name} steps by {model.period:g} s: the period must divide that, or be a"
                " multiple of it"
            )
        u, d = [each.start for each in self.inputs], [*self.parameters.values()]
        self._run, self._y = model.start(u, d, finer)
        self._rate, self._owed = coarser / (self.period or 1), 0.0  # steps a second; those not made

    def read(self) -> Array:
        return np.append(self._y, [*self.parameters.values()]) if self.parameters else self._y

    def step(self, u: Array, seconds: float, /) -> None:
        self._owed += seconds * self._rate
        if steps := int(self._owed + 1e-6):
            self._owed -= steps
            self._y = self._run(np.array([[*u, *self.parameters.values()]] * steps))[-1]
