"""The learner's whole job, as a plain function from a history to a candidate.

The same request always gives the same candidate, whenever and wherever it is worked out.
"""

import pickle
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from .._native.jit import Array
from .._native.packing import pack
from .._native.threads import one_thread
from .control.design import Preferences
from .control.law import Law, laws_for
from .control.places import usual_place
from .learning.acceptance import Comparison, Responses, compared, responses_of
from .learning.fit import Known, Progress, fit_curves, fit_model
from .learning.history import History, history_of
from .learning.slowing import slowed_model
from .model.curves import straight, unwarped
from .model.fitted import FittedModel, Flags
from .model.lags import lagged
from .model.strokes import positions
from .settings import DEFAULT, KNOWN_TIMES, PIECE, SETTLING_FITS, Settings
from .tuning import Tuning


class Sealed[T]:
    """A value that a real-time loop can receive and pass on, without the time to unpickle it."""

    def __init__(self, value: T) -> None:
        self.value = value

    @cached_property
    def value(self) -> T:
        return pickle.loads(self.pickled)

    @cached_property
    def pickled(self) -> bytes:
        return pickle.dumps(self.value, pickle.HIGHEST_PROTOCOL)

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled}


class Setup(NamedTuple):
    known: Known
    preferences: Preferences
    settings: Settings


class Request(NamedTuple):
    history: History
    last: Sealed[Progress]
    setup: Sealed[Setup]
    yardstick: Sealed[list[Responses]] | None = None  # of a model that has proved itself
    changed_at: int | None = None  # the row from which on the plant may be another
    kept: Sealed[Progress] | None = None  # the model in use, while moves have too little effect
    lagging: int = 0  # rows, for which they may have had
    places: int = 1  # that the last model had laws for


class Candidate(NamedTuple):
    progress: Sealed[Progress]  # which has the model
    laws: tuple[bytes, ...]  # packed, of each place
    responses: Sealed[list[Responses]]  # of those places that it knows
    ends: Array  # of the model's data
    seen: frozenset[int]  # the inputs that show an effect
    known: frozenset[int]  # those whose effect is known well enough, at some place
    support: int  # the number of support vectors
    usable_rows: int
    time: int  # as in the first `Law`
    stroke: float  # of its slowest actuator
    comparison: Comparison | None = None  # with the yardstick
    slowed: int = 0  # if not 0, it is the kept model, a part of which slowed so many rows before

    @property
    def modelled(self) -> bool:
        return bool(self.seen)


@one_thread
def learn(request: Request) -> Candidate:
    """Fit the model, design its laws and, once it is known well enough, mend its curves."""
    if slowed := _slowed(request):
        return slowed
    last, setup = request.last.value, request.setup.value
    rows, weights = request.history.since(request.changed_at).recorded(last.memory)
    model, data = fit_model(rows, weights, last, setup.known, setup.settings)
    laws = laws_for(model, rows, setup.preferences, setup.settings)
    progress = _progress(model, laws, setup.settings)
    if setup.settings.curvature and progress.sure:
        curves, support = fit_curves(rows, model, data, setup.known, setup.settings)
        progress = progress._replace(curves=curves, support=support)
    candidate = _candidate(progress, laws, rows, weights, setup.settings)
    if not (request.yardstick and candidate.modelled):
        return candidate
    comparison = compared(model, candidate.responses.value, request.yardstick.value, setup.settings)
    return candidate._replace(comparison=comparison)


@one_thread
def as_saved(model: FittedModel, history: History, setup: Setup) -> Candidate:
    """A stored model, which only needs its law."""
    rows, weights = history.recorded(0)
    laws = laws_for(model, rows, setup.preferences, setup.settings)
    return _candidate(_progress(model, laws, setup.settings), laws, rows, weights, setup.settings)


def settled(history: History, setup: Setup, fits: int = SETTLING_FITS) -> Candidate:
    """For a history that comes with no model: do at once what many samples would."""
    request = Request(history, Sealed(no_progress(history)), Sealed(setup))
    for _ in range(fits - 1):
        request = request._replace(last=learn(request).progress)
    return learn(request)


def no_progress(history: History) -> Progress:
    return Progress(None, straight(history.channels))


def default_setup(history: History) -> Setup:
    known = Known(history.inputs, np.zeros(history.outputs), 0, Tuning.window, None)
    return Setup(known, Preferences(np.ones(history.outputs), 1.0, Tuning.horizon), DEFAULT)


@cache
def rehearse() -> None:
    """Learn a made-up plant, so that nothing is left to compile or to load inside a loop."""
    u = np.sign(np.sin(np.arange(PIECE) ** 1.2))
    rows = np.column_stack([u, np.convolve(u, [0, 0.3, 0.2])[: len(u)]])
    history = history_of(rows, np.ones((len(u), 1)), 1)
    settled(history, default_setup(history), 2)
    lagged(positions(u, 1.0), 1.0)


def _slowed(request: Request) -> Candidate | None:
    """The kept model with a slower actuator or sensor, if that is why its moves fall short.

    A suspected change may be that very thing, and so may what was taken for a passing fault.
    """
    if not request.kept:
        return None
    history, kept, setup = request.history, request.kept.value, request.setup.value
    lagging = request.lagging
    if request.changed_at is not None:
        lagging = max(lagging, history.total - request.changed_at)
    rows, weights = history.without_faults_after(history.total - lagging).recorded(kept.memory)
    first = max(len(rows) - lagging, 0)
    model = slowed_model(rows, weights, kept, first, setup.known, setup.settings)
    return model and as_saved(model, history, setup)._replace(slowed=lagging)


def _progress(model: FittedModel, laws: list[Law], settings: Settings) -> Progress:
    memory = int(laws[0].predictor.outputs["memory"].max())
    horizon, steps = laws[0].design.horizon, laws[0].design.steps
    slowest = horizon * abs(steps[..., :horizon]).max(axis=(0, 2), initial=1.0)
    longest = max(law.design.horizon for law in laws)
    sure = any(_is_sure(law, settings).any() for law in laws)
    return Progress(
        model, model.curves, model.support, longest, memory, tuple(slowest.tolist()), sure
    )


def _is_sure(law: Law, settings: Settings) -> Flags:
    """Of each input's effect."""
    return law.design.inputs["seen"] & (law.design.inputs["uncertainty"] < settings.enough)


def _responses(
    model: FittedModel, laws: list[Law], rows: Array, settings: Settings
) -> list[Responses]:
    """At the usual place, and at each other where the model is sure of them."""
    places = laws[0].variation.places
    places = unwarped(model.curves, places) if len(places) else [usual_place(rows)]
    return [
        responses_of(law.design.steps, law.design.bands, law.design.horizon, model, place)
        for law, place in zip(laws, places, strict=True)
        if law is laws[0] or _is_sure(law, settings).any()
    ]


def _candidate(
    progress: Progress, laws: list[Law], rows: Array, weights: Array, settings: Settings
) -> Candidate:
    assert progress.model
    known = [
        _is_sure(law, settings)
        & (law.design.inputs["known"] >= KNOWN_TIMES * law.design.inputs["time"])
        for law in laws
    ]
    responses = _responses(progress.model, laws, rows, settings)
    return Candidate(
        Sealed(progress),
        tuple(map(pack, laws)),
        Sealed(responses),
        ends=progress.model.ends,
        seen=frozenset(np.flatnonzero(laws[0].design.inputs["seen"]).tolist()),
        known=frozenset(np.flatnonzero(np.any(known, axis=0)).tolist()),
        support=progress.model.size,
        usable_rows=int(np.count_nonzero(weights.any(axis=1))),
        time=int(laws[0].time),
        stroke=float(progress.model.strokes.max()),
    )
