"""Process models between the SVM's curves, as a plant. Signals are scaled; time is in samples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, bind, compiled, matrix, portable, records
from ..._native.vectors import assign, clip
from ..model.curves import Curves, through, unwarp, unwarped, warp, warped
from .path import INTEGRATOR, Path, held, powers

FARTHEST = 10.0  # where a simulation that diverges is held
HUGE = 1e12  # and its states

Run = Callable[[Array], Array]  # rows of inputs and disturbances → the outputs a sample after each
Paths = Sequence[Sequence[Path]]  # by output, and then by input and disturbance


class Linear(NamedTuple):
    """The paths in motion."""

    modes: Records
    past: Array  # (a power of two, drivers) a ring
    level: Array  # (outputs,) what is added to the modes,
    drift: Array  # and to that in each sample
    clock: Records


def at_rest(paths: Paths, drivers: Array, level: Array, drift: Array) -> Linear:
    every = [(o, j, path) for o, row in enumerate(paths) for j, path in enumerate(row)]
    parts = dict.fromkeys(("decay", "first", "rest", "x"), complex)
    count, first = sum(len(path.poles) for *_, path in every), 0
    modes = records(count, output=int, driver=int, delay=int, **parts)
    for o, j, path in every:
        own = modes[first : (first := first + len(path.poles))]
        own["delay"], own["decay"], own["first"], own["rest"] = path.sampled()
        own["output"], own["driver"] = o, j
        own["x"] = np.where(path.poles == INTEGRATOR, 0, -path.residues / path.poles) * drivers[j]
    past = np.tile(drivers, (1 << int(modes["delay"].max(initial=0) + 1).bit_length(), 1))
    return Linear(modes, past, level.copy(), drift.copy(), records(now=int))


@portable
def advance(plant: Linear, drivers: Array, outputs: Array) -> None:
    past, now, mask = plant.past, plant.clock[0].now, len(plant.past) - 1
    assign(past[now & mask], drivers)
    for o in range(len(outputs)):
        outputs[o] = plant.level[o] = plant.level[o] + plant.drift[o]
    for mode in plant.modes:
        if abs(mode.x.real) < HUGE:
            late = now - mode.delay
            drive = mode.first * past[late & mask, mode.driver]
            mode.x = mode.decay * mode.x + drive + mode.rest * past[(late - 1) & mask, mode.driver]
        outputs[mode.output] += mode.x.real
    plant.clock[0].now += 1


@compiled
def _run(plant: Linear, curves: Curves, drivers: Array, out: Array) -> None:
    """`drivers` is used up."""
    for t in range(len(out)):
        for j in range(drivers.shape[1]):
            drivers[t, j] = warp(curves, j, drivers[t, j])
        advance(plant, drivers[t], out[t])
        for o in range(out.shape[1]):
            out[t, o] = clip(unwarp(curves, drivers.shape[1] + o, out[t, o]), -FARTHEST, FARTHEST)


def runner(function: Callable[..., None], *state: object, outputs: int) -> Run:
    """A compiled `function(*state, drivers, out)` as a `Run`."""
    entry = bind(function, *state, rest=(matrix, matrix))

    def run(drivers: Array) -> Array:
        entry(np.array(drivers, float, order="C"), out := np.empty((len(drivers), outputs)))
        return out

    return run


class Process(NamedTuple):
    curves: Curves
    paths: Paths
    level: Array  # (outputs,) warped
    drift: Array

    def _rest(self, drivers: Array, near: Array) -> tuple[Linear, Array]:
        """And its warped outputs."""
        v, w = np.split(warped(self.curves, np.append(drivers, near)[None])[0], [len(drivers)])
        forced = np.array([[path.gain for path in row] for row in self.paths]) @ v
        integrates = [any(path.integrates for path in row) for row in self.paths]
        level = np.where(integrates, w - forced, self.level)
        return at_rest(self.paths, v, level, self.drift), level + forced

    def rest(self, drivers: Array, near: Array) -> tuple[Run, Array]:
        """The plant at rest, and its outputs there. Those that integrate are at `near`."""
        plant, w = self._rest(drivers, near)
        y = unwarped(self.curves, w[None], len(drivers))[0].clip(-FARTHEST, FARTHEST)
        return runner(_run, plant, self.curves, outputs=len(y)), y

    def after(self, drivers: Array, y: Array) -> Run:
        """The plant after these rows, its state fitted to the readings that followed the last."""
        plant, w = self._rest(drivers[0], np.zeros(y.shape[1]))
        run = runner(_run, plant, self.curves, outputs=len(w))
        ran = np.vstack([w, warped(self.curves, run(drivers), -len(w))])[-len(y) :]
        for o, error in enumerate((warped(self.curves, np.nan_to_num(y), -len(w)) - ran).T):
            read, paths = np.isfinite(y[:, o]), self.paths[o]
            poles = np.concatenate([path.poles for path in paths])
            unknown = max(path.delay for path in paths) - (len(drivers) - len(y))
            read[: int(np.clip(unknown, 0, 0.8 * len(y)))] = False  # they answer earlier inputs
            if read.any() and len(poles):
                free = free_motions(paths)
                modes = 1 + poles * held(poles, np.arange(float(len(y)))[:, None])
                state = free @ _shrunk((modes[read] @ free).real, error[read])
                plant.modes["x"][plant.modes["output"] == o] += state * modes[-1]
        return run

    def stretched(self, time: float, later: float = 0.0) -> Process:
        """As `Path.scaled`."""
        paths = [[path.scaled(1.0, time, later) for path in row] for row in self.paths]
        return self._replace(paths=paths, drift=self.drift / time)

    def unpooled(self, stride: int) -> Process:
        """In samples, if it is in rows that pool so many. Their readings' mean lags the last."""
        return self.stretched(stride, (1 - stride) / 2)

    def linearised(self, drivers: Array, y: Array) -> Paths:
        rows = zip(
            self.paths, slope_ratios(self.curves, np.append(drivers, y), len(y)), strict=True
        )
        return [[*map(Path.scaled, row, ratios, strict=True)] for row, ratios in rows]


def slope_ratios(curves: Curves, point: Array, outputs: int) -> Array:
    """(outputs, drivers): what the curves multiply each path by, at a value of every signal."""
    slopes = np.array([through(*each)[1][0] for each in zip(*curves, point[:, None], strict=True)])
    return slopes[:-outputs] / slopes[-outputs:, None]


def free_motions(paths: Sequence[Path]) -> Array:
    """States that span what the paths can do by themselves, each of which moves an output by 1."""
    from scipy.linalg import block_diag

    blocks = []
    for path in paths:
        if len(path.poles):
            states = powers(path.poles, len(path.poles))
            times = np.append(0, np.geomspace(1e-3, 0.5, 9)) * (path.duration - path.delay)
            blocks.append(states / abs(np.exp(times[:, None] * path.poles) @ states).max(axis=0))
    return np.asarray(block_diag(*blocks))


def _shrunk(x: Array, errors: Array) -> Array:
    """Least squares, given that the coefficients are about as large as the errors."""
    left = errors - x @ np.linalg.lstsq(x, errors, 1e-6)[0]
    slow = (left @ left) / (np.diff(left) @ np.diff(left) + 1e-30)  # a half, if they are white
    ridge = 2 * slow * (left @ left) / (errors @ errors + 1e-30) + 1e-9
    return np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), errors @ x).astype(float)
