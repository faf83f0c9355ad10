"""`SvmMpc`: the controller as users meet it, in their own units."""

import math
import pickle
from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._native.copying import dumps
from .._native.jit import Array
from . import signals, storage
from .adaptive import Adaptive
from .classic.policy import Classic
from .diagnosis import sentence
from .learned import TWIN, Model
from .limits import checked_limits, checked_relays
from .margins import LoopMargins
from .policy import Policy
from .tuning import Tuning

_FAULTS = {
    signals.BAD_SET_POINT: "ref must hold finite set points",
    signals.BAD_Y: "y must hold {outputs} values, not {given}",
    signals.BAD_REF: "ref must have the shape ({outputs},) or (k, {outputs})",
}


class SvmMpc:
    """Learns a plant while it controls it. Call `step` once a sample.

    A single loop may pass plain numbers, and one (low, high) pair. The same seed and readings give
    the same commands, and a copy or a pickle goes on exactly as the original would.

    Args:
        u_bounds: (low, high) of each input. No command leaves them.
        y_range: (low, high) of each output. This sets the scale, and is no limit.
        u0: The inputs at the start. By default, as near to zero as their bounds allow.
        seed: Of the probing.
        du_max: The most that each input may change from one sample to the next.
        soft_limits: (low, high) that each output should stay within. They win over the set point.
        period: Seconds between samples. State it for a loop in real time, so that a long fit is
            spread over several samples. A stored model is checked against it.
        d_range: (low, high) of each measured disturbance. Its effect is learned once it has moved.
        u_target: Where each input should rest, as far as the outputs allow; or None.
        u_cost: Of a unit of each input. Spare inputs go where the sum is least. With a target, it
            weighs that target against the others.
        levels: The only values that each input may take; or None.
        min_dwell: Samples for which such an input stays at a level.
        zones: (low, high) that each output should be within, in place of its set point; or None.
        learn: False runs the model that `load` brings, unchanged.
        tuning: The fields of `Tuning`, none of which is needed.

    Attributes:
        input_names: For `diagnosis`, which otherwise numbers the signals.
        output_names: Likewise.
    """

    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()

    def __init__(
        self,
        u_bounds: ArrayLike,
        y_range: ArrayLike,
        u0: ArrayLike | None = None,
        seed: int = 0,
        du_max: ArrayLike | None = None,
        soft_limits: ArrayLike | None = None,
        period: float | None = None,
        d_range: ArrayLike | None = None,
        *,
        u_target: Sequence[float | None] | float | None = None,
        u_cost: Sequence[float | None] | float | None = None,
        levels: Sequence[Sequence[float] | None] | Sequence[float] | None = None,
        min_dwell: Sequence[float | None] | float | None = None,
        zones: Sequence[Sequence[float] | None] | Sequence[float] | None = None,
        learn: bool = True,
        **tuning: Any,
    ) -> None:
        _check_period(period)
        bounds, relays = checked_relays(u_bounds, u0, levels, min_dwell)
        given = u0, du_max, soft_limits, d_range, u_target, u_cost, zones
        limits = checked_limits(bounds, y_range, *given)
        if any(limits.inputs[i].du_max < math.inf for i in relays):
            raise ValueError("du_max contradicts levels: use min_dwell")
        self._start(Adaptive(limits, seed, Tuning(**tuning), relays, learn, period), period)

    @classmethod
    def classic(
        cls,
        u_bounds: ArrayLike,
        y_range: ArrayLike,
        u0: ArrayLike | None = None,
        seed: int = 0,
        du_max: ArrayLike | None = None,
        period: float | None = None,
        epsilon: float = 0.01,
        hold: int = 1,
    ) -> Self:
        """The 2014 thesis's algorithm. It explores with random inputs over their whole range.

        It does so, for `hold` samples, whenever it mispredicts by `epsilon` of an output's range.
        """
        _check_period(period)
        self = cls.__new__(cls)
        limits = checked_limits(u_bounds, y_range, u0, du_max)
        self._start(Classic(limits, seed, epsilon, hold, period), period)
        return self

    def _start(self, policy: Policy, period: float | None) -> None:
        self.policy, self.lookahead, self._period = policy, len(policy.signals.ref), period
        self.twin: dict[str, Array] = {}  # which `identify` adds to what is stored
        self._frozen: storage.Stored | None = None
        self._decided = False
        self._u, self._d = policy.signals.u, policy.signals.d
        self._measures = len(self._d) > 0
        self._centre, self._half = policy.limits.outputs["centre"], policy.limits.outputs["half"]

    def __getstate__(self) -> bytes:
        return dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def status(self) -> str:
        """What the last decision was.

        It is "probing" while a test signal rides on the plan; "control"; "unreachable" when an
        output has stopped short with no input to spare; or "failed", with the inputs held, when a
        solve failed or the plant never answered.
        """
        return self.policy.status

    @property
    def prediction(self) -> Array:
        """What the model expected of the latest readings."""
        return self.policy.prediction * self._half + self._centre

    @property
    def model(self) -> Model | None:
        """A snapshot of what it has learned, if anything. Taking one is quick; using it is not."""
        if not self.policy.modelled and not self.twin:
            return None
        return Model(self.stored(), self.input_names, self.output_names)

    @property
    def model_size(self) -> int:
        """The number of support vectors, which is 0 until the linear model is known."""
        return self.policy.model_size

    @property
    def inputs(self) -> Array:
        """As last applied or, between `decide` and `observe`, as commanded."""
        return self._u.copy()

    @property
    def trusted(self) -> bool:
        """True once `confidence` is above 0.8, and until it falls below 0.5."""
        return self.policy.trusted

    @property
    def confidence(self) -> float:
        """From 0 to 1: how sure the model is, and how well its predictions have held lately."""
        return self.policy.confidence

    @property
    def diagnosis(self) -> str:
        """One sentence: what it is waiting for, or what is wrong and what to try."""
        return sentence(self.policy.diagnosis, self.input_names, self.output_names)

    @property
    def failed_sensor(self) -> int | None:
        """The index of an output whose reading repeats or is absurd, and so is being ignored."""
        return self.policy.failed_sensor

    @property
    def settings(self) -> dict[str, Any]:
        """The noise, dead times, response time and spikes that it has measured, in samples."""
        return self.policy.settings()

    @property
    def margins(self) -> LoopMargins | None:
        """Of the present loop, with `delay` in samples. Working them out takes milliseconds.

        None with no model, for an unstable plant, and for `classic`.
        """
        return self.policy.margins()

    def forecast(self) -> tuple[Array, Array, Array] | None:
        """`path` and `band` together."""
        found = self.policy.forecast() if self.status in ("control", "unreachable") else None
        return found and (found[0], found[1] * self._half + self._centre, found[2] * self._half)

    @property
    def path(self) -> tuple[Array, Array] | None:
        """The latest plan's samples ahead, and the outputs that it predicts there."""
        return (found := self.forecast()) and found[:2]

    @property
    def band(self) -> Array | None:
        """How far the readings may lie from `path`, 95 times in 100, if the plan is followed."""
        return (found := self.forecast()) and found[2]

    def planned(self) -> Array | None:
        """After a failed decision: what the last good plan has for now, while it lasts."""
        scaled, inputs = self.policy.planned(), self.policy.limits.inputs
        if scaled is None:
            return None
        return (inputs["centre"] + inputs["half"] * scaled).clip(inputs["low"], inputs["high"])

    def step(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        """Decide, and take it that the command is applied."""
        u = self.decide(y, ref, d)
        self.observe(u)
        return u

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        """The inputs to apply now.

        Args:
            y: A reading of each output; NaN where there is none.
            ref: A set point for each output, or a row of them for this and each coming sample.
                Given only the present one, a steady ramp is taken to go on for a while. That of
                an output with a zone is ignored, and may be None.
            d: A reading of each measured disturbance.
        """
        if self._decided:
            self.observe(self._u)
        if d is not None or self._measures:
            _fill(self._d, () if d is None else d, "d")
        y, ref = np.asarray(y, float), np.asarray(ref, float)
        width = ref.shape[1] if ref.ndim == 2 else -ref.ndim
        if fault := self.policy.feedback(y.ravel(), ref.ravel(), width):
            raise self._error(fault, y.size)
        self._decided = True
        return self._u.copy()

    def observe(self, applied: ArrayLike, guess: ArrayLike | None = None) -> None:
        """Learn, given the inputs that were really applied; NaN where that is unknown.

        There the `guess` stands in, or else the command.
        """
        if not self._decided:
            raise RuntimeError("observe() must follow decide()")
        if guess is not None:
            _fill(self._u, guess, "guess")
        applied = np.asarray(applied, float)
        if applied.size != len(self._u):
            raise ValueError(f"applied must hold {len(self._u)} values, not {applied.size}")
        self._decided = False
        self.policy.prepare(applied.ravel())

    def miss(self, samples: int = 1) -> None:
        """So many samples went by with no reading, and with the inputs held."""
        if self._decided:
            self.observe(self._u)
        for _ in range(min(samples, self.lookahead)):
            self.policy.miss()

    def _error(self, fault: int, given: int) -> Exception:
        if fault == signals.NO_MODEL:
            return RuntimeError("with learn=False, load() a model before the first sample")
        return ValueError(_FAULTS[fault].format(outputs=len(self._half), given=given))

    def save(self, path: str | PathLike[str], names: Sequence[str] = ()) -> None:
        """Store what has been learned. An existing file is replaced whole, or not at all.

        `names` are of the inputs, the disturbances and the outputs, for `load` to check.
        """
        storage.write(self.stored(names), path)

    def stored(self, names: Sequence[str] = ()) -> storage.Stored:
        """A copy of the arrays that `save` writes."""
        if self._frozen:
            return self._frozen | {"names": np.array(names or self._frozen["names"], str)}
        twin = {} if self.policy.started else {TWIN + name: x for name, x in self.twin.items()}
        return self._header(names) | self.policy.stored() | twin

    def _header(self, names: Sequence[str]) -> storage.Stored:
        kind = type(self.policy).__name__.lower()
        return storage.header(kind, self.policy.limits, self._period, names)

    def load(self, path: str | PathLike[str], names: Sequence[str] = ()) -> None:
        """Start from a stored model of the same plant, with no probing.

        The signals may have other `names` now, but a name in another place raises ValueError. So
        does a file that is damaged, or is for other signals, another controller or another period.
        """
        if self.policy.started:
            raise RuntimeError("load() must come before the first sample")
        stored = storage.read(path)
        with storage.blamed(path):
            ours = storage.converted(stored, self._header(names), path)
            try:
                if len(ours["rows"]):
                    self.policy.restore(ours)
            except ValueError as error:
                raise ValueError(f"{path} cannot be used: {error}") from error
        self._frozen = None  # so that `stored` gives what is now in use
        if not self.policy.learning:
            self._frozen = storage.kept(stored, ours, self.stored(names))


def _check_period(period: float | None) -> None:
    if period is not None and not 0 < period < math.inf:
        raise ValueError(f"period must be positive, not {period}")


def _fill(out: Array, values: Any, name: str) -> None:
    count = 1 if isinstance(values, float) else getattr(values, "size", None) or np.size(values)
    if count != len(out):
        raise ValueError(f"{name} must hold {len(out)} values, not {count}")
    out[:] = values
