"""`Model`: what has been learned of a plant, in the user's units and in seconds."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._native.jit import Array
from . import storage
from .analysis import linear
from .analysis.loops import Loops, Margins
from .analysis.path import Path, Traits
from .analysis.posterior import Posterior, levelled, posterior, summed_up
from .analysis.process import Paths, Process
from .analysis.recurrence import Recurrence
from .analysis.reduction import least_squares
from .analysis.twin import Twin, alone, unpacked
from .analysis.whole import Whole, whole
from .candidate import default_setup, settled
from .classic.policy import Classic
from .control.law import laws_for
from .limits import checked_limits
from .margins import LoopMargins, loop_margins
from .model.curves import warped
from .model.fitted import FittedModel, Term
from .model.local import linearised

if TYPE_CHECKING:
    from scipy.signal import StateSpace

TWIN = "twin_"  # what the names of a stored twin's arrays begin with
MOST_TIMES = 2000  # in a step response
CERTAIN = 1.96  # deviations, in a band
ROUGH = 0.2  # of a response that varies: an error of the features that no posterior knows of
NEAR = 0.02  # of a signal's span: so far beyond its data still counts as within them
FARTHEST_INPUT = 0.7  # a PID is tuned as if no input stood nearer to a bound than this, scaled
ELSEWHERE = 0.15, 0.85  # quantiles of the inputs, at which a PID must hold too
ENDS = 0.05, 0.95  # quantiles of a signal, which count as its low and its high value


class StepResponse(NamedTuple):
    times: Array
    mean: Array  # (outputs, inputs and disturbances, times), for a unit step
    band: Array  # how far the truth may lie from it, 95 times in 100


class Suggestion(NamedTuple):
    """For `Pid`: one entry for each loop, in which output i drives input i."""

    kp: Array
    ki: Array
    kd: Array
    margins: list[Margins]


class Point(NamedTuple):
    """An operating point, at which the plant rests."""

    u: Array
    d: Array
    y: Array


class Model:
    """It describes the model that a run from its file controls with.

    If it was fitted to a log, `simulate` and `start` run that log's twin instead. Wherever `u` or
    `d` names an operating point, the default is the median of the data.
    """

    def __init__(
        self, stored: storage.Stored, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
    ) -> None:
        self._stored, self._centre, self._half = stored, stored["centre"], stored["half"]
        counts = self._counts = [int(count) for count in stored["channels"]]
        self._drivers, self.period = counts[0] + counts[1], float(stored["period"]) or None
        groups = inputs, (), outputs
        if len(stored["names"]) == sum(counts):
            groups = np.split(np.array(stored["names"]), np.cumsum(counts[:2]))
        kinds = zip(groups, ("input", "disturbance", "output"), counts, strict=True)
        self.inputs, self.disturbances, self.outputs = (
            [*map(str, given)] or [f"{kind} {k + 1}" for k in range(count)]
            for given, kind, count in kinds
        )
        self._linearised: dict[bytes, Paths] = {}
        self._posteriors: dict[bytes, Posterior] = {}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From a `model.npz` of any version."""
        stored = storage.read(path)
        if not len(stored["rows"]):
            raise ValueError(f"{path} holds no samples: its run learned nothing")
        with storage.blamed(path):
            try:
                model = cls(stored)
                _ = model._fitted, model._twin
            except ValueError as error:
                raise ValueError(f"{path} cannot be used: {error}") from error
        return model

    @property
    def ranges(self) -> Array:
        """(channels, 2): the bounds and ranges under which it was learned, inputs first."""
        return self._centre[:, None] + self._half[:, None] * [-1, 1]

    @cached_property
    def data(self) -> Array:
        """(channels, 2): the least and the most that its data hold."""
        if TWIN + "shares" in self._stored:
            return self.ranges
        return self._unscaled(np.array([self._rows.min(axis=0), self._rows.max(axis=0)])).T

    @property
    def terms(self) -> dict[str, dict[str, Term]]:
        """The model itself: by output, a term for its own past and one for each driving signal.

        They act on the increments of the signals, each scaled to its range and put through its
        curve. Where the dynamics vary, these hold in the middle of the data. A model of `classic`
        has none.
        """
        equations = copy.deepcopy(self._fitted.equations) if self._fitted else ()
        drivers = self.inputs + self.disturbances
        return {
            output: {output: equation.own} | dict(zip(drivers, equation.drivers, strict=True))
            for output, equation in zip(self.outputs, equations, strict=False)
        }

    @property
    def varies_with(self) -> list[str]:
        """The signals with which the dynamics vary, other than through their curves.

        The one for which there is most evidence comes first.
        """
        names, evidence = self.inputs + self.disturbances + self.outputs, Counter[str]()
        for equation in self._fitted.equations if self._fitted else ():
            for feature, term in equation.varying:
                evidence.update({names[c]: term.evidence for c in (feature.first, feature.second)})
        return [name for name, _ in evidence.most_common()]

    def across(self, name: str, at: Point | None = None) -> list[Point]:
        """Where the plant rests at a low, a middle and a high value of one signal's data.

        Unless that is an input, the outputs otherwise stay as they are `at`.
        """
        at, names = at or self.point(), self.inputs + self.disturbances + self.outputs
        if name not in names:
            raise ValueError(f"there is no signal {name!r}; there are {', '.join(names)}")
        channel, inputs, points = names.index(name), self._counts[0], []
        given = np.concatenate(at)
        given[slice(self._drivers, None) if channel < inputs else slice(inputs)] = math.nan
        low, high = self._unscaled(np.quantile(self._rows, ENDS, axis=0))[:, channel]
        for given[channel] in np.linspace(low, high, 3):
            points.append(self.point(*np.split(given, [inputs, self._drivers])))
        return points

    def covers(self, rows: ArrayLike) -> NDArray[np.bool_]:
        """For rows of inputs, disturbances and outputs: whether each value is within its data."""
        low, high = self.data.T
        return ~(abs(np.asarray(rows) - (low + high) / 2) > (0.5 + NEAR) * (high - low))

    def point(
        self, u: ArrayLike | None = None, d: ArrayLike | None = None, y: ArrayLike | None = None
    ) -> Point:
        """Where the plant rests. NaN leaves an entry open; open inputs move to meet a given `y`."""
        given = zip("udy", (u, d, y), self._counts, strict=True)
        stated = self._scaled(np.concatenate([_entries(*kind) for kind in given]))
        x, fixed = np.where(np.isnan(stated), self._home, stated), np.isfinite(stated)
        drivers, near = np.split(x, [self._drivers])
        free, wanted = np.flatnonzero(~fixed[: self._counts[0]]), fixed[self._drivers :]

        def misses(values: Array) -> Array:
            drivers[free] = values
            off = (self._described.steady(drivers, near) - near) * wanted
            return np.append(off, 1e-4 * (values - self._home[free]))

        if wanted.any() and len(free):
            if isinstance(self._described, Whole):  # far from its data, it may rest there too
                drivers[free] = self._described.nearby(stated)[free]
            drivers[free] = least_squares(misses, drivers[free], 50)
        x = self._unscaled(np.append(drivers, self._described.steady(drivers, near)))
        return Point(*np.split(x, [self._counts[0], self._drivers]))

    def simulate(self, u: ArrayLike, d: ArrayLike | None = None) -> Array:
        """A row of outputs for each row of inputs, which is applied after they are read.

        The plant starts at rest under the first row.
        """
        u = _rows("u", u, self._counts[0])
        usual = np.tile(self._unscaled(self._home)[len(u[0]) : self._drivers], (len(u), 1))
        d = usual if d is None else _rows("d", d, self._counts[1])
        if len(d) != len(u):
            raise ValueError("u and d must have equally many rows")
        run, y = self.start(u[0], d[0])
        return np.vstack([y, run(np.hstack([u, d])[:-1])])

    def start(
        self, u: ArrayLike, d: ArrayLike | None = None, finer: int = 1
    ) -> tuple[Callable[[Array], Array], Array]:
        """The plant at rest, and its outputs. Given rows of u and d, it returns those that follow.

        finer: the rows that it is to take for each of its own samples.
        """
        x, drivers = self._scaled(np.concatenate(self.point(u, d))), self._drivers
        run, y = self._twin.finer(finer).rest(x[:drivers], self._home[drivers:])
        (first, centre), (size, half) = (np.split(v, [drivers]) for v in (self._centre, self._half))
        return lambda rows: run((rows - first) / size) * half + centre, y * half + centre

    def step_response(self, at: Point | None = None) -> StepResponse:
        """To a small step of each input and disturbance, for each unit of it."""
        at = at or self.point()
        paths, x = self._paths(at), self._scaled(np.concatenate(at))
        last = math.ceil(max(path.duration for row in paths for path in row))
        times = np.arange(0.0, last + 1, last // MOST_TIMES + 1)
        mean = np.array([[path.step(times) for path in row] for row in paths])
        band = mean * math.nan
        if self._fitted:
            steps, deviations = self._posterior(x).at(x, times, int(self._stored["stride"]))
            band = np.hypot(CERTAIN * deviations, mean - steps)
            band = np.hypot(band, ROUGH * self._fitted.varies * mean)
        units = self._units[..., None]
        return StepResponse(times * (self.period or 1), mean * units, band * units)

    def traits(self, at: Point | None = None) -> list[list[Traits]]:
        """Of each step response, by output and then by input and disturbance."""
        period = self.period or 1
        return [[path.scaled(1, period).traits() for path in row] for row in self._in_units(at)]

    def relative_gains(self, at: Point | None = None) -> Array | None:
        """(outputs, inputs), of a square plant whose gains can be inverted."""
        return linear.relative_gains([row[: self._counts[0]] for row in self._in_units(at)])

    def linearise(
        self, u: ArrayLike | None = None, d: ArrayLike | None = None, y: ArrayLike | None = None
    ) -> StateSpace:
        """A discrete system for changes about that `point`. Disturbances follow the inputs."""
        return linear.state_space(self._in_units(self.point(u, d, y)), self.period or 1)

    def top_speeds(self) -> list[float]:
        """How far each input's actuator moves in a unit of time. Infinite if no limit has shown."""
        if not self._fitted:
            return [math.inf] * self._counts[0]
        times = self._fitted.strokes * self._stored["stride"] * (self.period or 1)
        pairs = zip(self._half.tolist(), times.tolist(), strict=False)
        return [half / time if time else math.inf for half, time in pairs]

    def margins(self, at: Point | None = None) -> LoopMargins | None:
        """Of the default controller, if it runs this model with no tuning. See `SvmMpc.margins`."""
        if not (self._fitted and self._fitted.seen.any()):
            return None
        history, stride = storage.history_in(self._stored)
        _, preferences, settings = default_setup(history)
        laws = laws_for(self._fitted, history.recorded(0)[0], preferences, settings)
        law, x = laws[0], self._scaled(np.concatenate(at)) if at else self._home
        if len(laws) > 1:
            distances = law.variation.places - warped(law.curves, x[None])
            law = laws[np.linalg.norm(distances, axis=1).argmin()]
        found = loop_margins(law, law.predictor.outputs["wait"], np.ones(self._counts[0]))
        return found and found._replace(delay=found.delay * stride * (self.period or 1))

    def suggest_pid(self, at: Point | None = None, *, only_there: bool = False) -> Suggestion:
        """Raises ValueError, with the reason, if there is none.

        only_there: It need not hold at other operating points, as in a schedule.
        """
        at, size = at or self.point(), self._counts[0]
        if size != self._counts[2]:
            raise ValueError("a PID needs one output for each input")
        others = np.quantile(self._rows[:, :size], ELSEWHERE, axis=0) * self._half[:size]
        points = [at]
        if not only_there:
            points += [self.point(u + self._centre[:size], at.d) for u in others]
            for name in (each for each in self.varies_with if each not in self.inputs):
                points += self.across(name, at)[::2]
        here, *models = ([row[:size] for row in self._paths(point)] for point in points)
        for i, name in enumerate(self.inputs):
            if not len(here[i][i].poles):
                raise ValueError(f"{name} has shown no effect on {self.outputs[i]}")
        u = self._scaled(np.concatenate(at))[:size].clip(-FARTHEST_INPUT, FARTHEST_INPUT)
        noise = np.zeros(size)
        if self._fitted:
            noise = self._fitted.noise * math.sqrt(self._stored["stride"])
        for plants in [here, *models], [here]:  # its gain may change sign elsewhere
            loops = Loops(plants, np.array([-1 - u, 1 - u]), noise)
            if (gains := loops.tuned()) is not None:
                kp, ki, kd = gains / self._units.diagonal()
                period = self.period or 1
                return Suggestion(kp, ki / period, kd * period, loops.margins(gains))
        raise ValueError("no PID was found that holds it, with each input paired as listed")

    def _paths(self, at: Point) -> Paths:
        x = self._scaled(np.concatenate(at))
        if (key := x.tobytes()) not in self._linearised:
            twin = self._described
            if isinstance(twin, Whole):
                found, none = self._posterior(x), np.zeros(self._counts[2])
                process = Process(found.curves, summed_up(found), none, none)
                twin = process.unpooled(int(self._stored["stride"]))
            self._linearised[key] = twin.linearised(*np.split(x, [self._drivers]))
        return self._linearised[key]

    def _in_units(self, at: Point | None) -> list[list[Path]]:
        rows = zip(self._paths(at or self.point()), self._units, strict=True)
        return [[*map(Path.scaled, row, units, strict=True)] for row, units in rows]

    @property
    def _units(self) -> Array:
        return self._half[self._drivers :, None] / self._half[: self._drivers]

    @cached_property
    def _rows(self) -> Array:
        return self._stored["rows"].reshape(-1, len(self._half))

    @cached_property
    def _home(self) -> Array:
        return np.median(self._rows, axis=0)

    @cached_property
    def _fitted(self) -> FittedModel | None:
        """A file that has none, such as one of an older format, is fitted now."""
        if self._stored["kind"] == "classic":
            return None
        if model := storage.model_in(self._stored):
            return model
        history, _ = storage.history_in(self._stored)
        return settled(history, default_setup(history)).progress.value.model

    def _posterior(self, x: Array) -> Posterior:
        """Of the linear model that holds at these scaled signals."""
        assert self._fitted
        if (key := x.tobytes() if self._fitted.varies else b"") not in self._posteriors:
            self._posteriors[key] = posterior(linearised(self._fitted, x[None])[0])
        return self._posteriors[key]

    @cached_property
    def _twin(self) -> Twin | Whole:
        """That is simulated. A file that was fitted to a log has one of its own."""
        stored, (inputs, _, outputs) = self._stored, self._counts
        own = {k.removeprefix(TWIN): x for k, x in stored.items() if k.startswith(TWIN)}
        return unpacked(own, inputs, self._drivers, outputs) if own else self._described

    @cached_property
    def _described(self) -> Twin | Whole:
        """The model that controls. If its dynamics do not vary, process models sum it up."""
        stored, (inputs, _, outputs) = self._stored, self._counts
        if self._fitted:
            history, stride = storage.history_in(stored)
            rows, _ = history.recorded(0)
            if self._fitted.varies:
                return whole(self._fitted, rows, stride)
            return alone(levelled(self._posterior(self._home), rows).unpooled(stride))
        classic = Classic(checked_limits([(-1, 1)] * inputs, [(-1, 1)] * outputs), 0, 0.01, 1, None)
        classic.restore(stored)
        return alone(Recurrence(classic.model, 1, inputs))

    def _scaled(self, x: Array) -> Array:
        return (x - self._centre) / self._half

    def _unscaled(self, x: Array) -> Array:
        return x * self._half + self._centre


def _entries(name: str, given: ArrayLike | None, count: int) -> Array:
    values = np.full(count, math.nan) if given is None else np.array(given, float, ndmin=1)
    if values.shape != (count,) or np.isinf(values).any():
        raise ValueError(f"{name} must hold {count} finite value(s), not {values.tolist()}")
    return values


def _rows(name: str, given: ArrayLike, count: int) -> Array:
    rows = np.column_stack([np.asarray(given, float)])
    if rows.shape[1:] != (count,) or not len(rows) or not np.isfinite(rows).all():
        raise ValueError(f"{name} must have the shape (samples, {count}), and be finite")
    return rows
