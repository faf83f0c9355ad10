"""The mean of one or more models, as a plant. Signals are scaled, and time is in samples."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves
from ..narx.rollout import Narx, empty_narx
from ..settings import NODES
from .path import NO_PATH, Path
from .process import FARTHEST, Paths, Process, Run
from .recurrence import Recurrence
from .reduction import reduced

Member = Process | Recurrence
NUDGE = 0.05  # the step by which a twin is linearised
LONGEST = 500  # model steps, for which its response is followed
ROUGH = 0.02  # of a response: what a path may leave out of it


class Twin(NamedTuple):
    members: Sequence[Member]
    shares: Array
    stops: Array  # (2, outputs) beyond which the sensors do not read

    def rest(self, drivers: Array, near: Array) -> tuple[Run, Array]:
        runs, outputs = zip(*(each.rest(drivers, near) for each in self.members), strict=True)
        return self._mixed(runs), (self.shares @ np.array(outputs)).clip(*self.stops)

    def steady(self, drivers: Array, near: Array) -> Array:
        return self.rest(drivers, near)[1]

    def after(self, drivers: Array, y: Array) -> Run:
        return self._mixed([each.after(drivers, y) for each in self.members])

    def _mixed(self, runs: Sequence[Run]) -> Run:
        def run(drivers: Array) -> Array:
            total = self.shares[0] * runs[0](drivers)
            for share, each in zip(self.shares[1:], runs[1:], strict=True):
                total += share * each(drivers)
            return np.minimum(np.maximum(total, self.stops[0]), self.stops[1])

        return run

    def linearised(self, drivers: Array, y: Array) -> Paths:
        """At an operating point. Unless it is made of them, paths are fitted to its responses."""
        if isinstance(first := self.members[0], Process) and len(self.members) == 1:
            return first.linearised(drivers, y)
        columns = [self._step(drivers, y, j).T for j in range(len(drivers))]
        rows = np.array([[*each] for each in zip(*columns, strict=True)])
        return [[_path(step, abs(row).max()) for step in row] for row in rows]

    def _step(self, drivers: Array, y: Array, j: int) -> Array:
        """(samples, outputs): the response to a small step up, less that to one down."""
        stride = max(getattr(each, "stride", 1) for each in self.members)
        ends = np.tile(drivers, (2, 1))
        ends[:, j] = (drivers[j] + [-NUDGE, NUDGE]).clip(min(drivers[j], -1), max(drivers[j], 1))
        down, up = (self.rest(drivers, y)[0](np.tile(x, (LONGEST * stride, 1))) for x in ends)
        return (up - down) / np.ptp(ends[:, j])

    def finer(self, times: int) -> Twin:
        """With so many samples for each present one."""
        members = [
            each._replace(stride=each.stride * times)
            if isinstance(each, Recurrence)
            else each.stretched(times)
            for each in self.members
        ]
        return self._replace(members=members)

    def packed(self) -> dict[str, Array]:
        """As named arrays of real numbers."""
        arrays = {"shares": self.shares, "stops": self.stops}
        for k, each in enumerate(self.members):
            if isinstance(each, Recurrence):
                size = each.narx.size[0]
                parts = each.narx._asdict() | {"size": np.array([*size.tolist(), each.stride])}
            else:
                modes = [
                    (o, j, path.delay, pole.real, pole.imag, residue.real, residue.imag)
                    for o, row in enumerate(each.paths)
                    for j, path in enumerate(row)
                    for pole, residue in zip(path.poles, path.residues, strict=True)
                ]
                parts = each.curves._asdict() | {"level": each.level, "drift": each.drift}
                parts["modes"] = np.reshape(modes, (-1, 7))
            arrays |= {f"{k}_{name}": array for name, array in parts.items()}
        return arrays


def _path(step: Array, strongest: float) -> Path:
    if (size := abs(step).max()) <= ROUGH * strongest:
        return NO_PATH
    onset = int(np.argmax(abs(step) > ROUGH * size))
    moving = np.flatnonzero(abs(step - step[-1]) > ROUGH * size).max(initial=0)
    step = step[: 3 * moving + 10]
    return reduced(step, ROUGH * (abs(step) + size / 5), onset, False).path


def alone(member: Member) -> Twin:
    outputs = len(member.paths if isinstance(member, Process) else member.narx.bias)
    return Twin([member], np.ones(1), np.outer([-FARTHEST, FARTHEST], np.ones(outputs)))


def unpacked(arrays: Mapping[str, Array], inputs: int, drivers: int, outputs: int) -> Twin:
    """Compiled code checks no index, so every array is copied into one of the right shape."""
    members: list[Member] = []
    for k in range(len(arrays["shares"])):
        own = {name.partition("_")[2]: x for name, x in arrays.items() if name.startswith(f"{k}_")}
        if "modes" in own:
            members.append(_process(own, drivers, outputs))
        else:
            members.append(_recurrence(own, inputs, drivers, outputs))
    return Twin(
        members, arrays["shares"].reshape(len(members)), arrays["stops"].reshape(2, outputs)
    )


def _process(own: Mapping[str, Array], drivers: int, outputs: int) -> Process:
    def path(o: int, j: int) -> Path:
        modes = own["modes"][(own["modes"][:, :2] == (o, j)).all(axis=1)]
        poles, residues = (modes[:, k] + 1j * modes[:, k + 1] for k in (3, 5))
        return Path(poles, residues, float(modes[:, 2].max(initial=0).clip(max=1e7)))

    curves = Curves(*(own[name].reshape(drivers + outputs, NODES) for name in Curves._fields))
    paths = [[path(o, j) for j in range(drivers)] for o in range(outputs)]
    return Process(curves, paths, own["level"].reshape(outputs), own["drift"].reshape(outputs))


def _recurrence(own: Mapping[str, Array], inputs: int, drivers: int, outputs: int) -> Recurrence:
    (features, vectors), (_, past, *used, stride) = own["centres"].shape, own["size"].astype(int)
    room = own["linear"].shape[1] // (drivers + outputs), features, vectors
    if past != room[0] or not 0 < stride <= 1e4 or (np.clip(used, (1, 0, 0), room) != used).any():
        raise TypeError("its twin has wrong sizes")
    narx = empty_narx(drivers + outputs, outputs, *room)
    for name in Narx._fields[:-1]:
        getattr(narx, name)[:] = own[name]
    narx.size[["depth", "features", "vectors"]] = tuple(used)
    return Recurrence(narx, int(stride), inputs)
