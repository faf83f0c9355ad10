"""The control law: all that a sample needs of a model, worked out beforehand by the learner."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable
from ..._native.references import outline
from ..model.curves import Curves, straight, warped
from ..model.fitted import FittedModel
from ..model.local import linearised
from ..model.regressors import fast_length
from ..model.response import Response, foreseeable, respond
from ..model.strokes import followed
from ..settings import (
    CERTAIN,
    DARING,
    FEWEST_AHEAD,
    LONGEST,
    MOVES,
    SMALLEST_SPIKE,
    TYPICAL_LOAD,
    WIDEST_MARGIN,
    WINDOW,
    WINDOW_TIMES,
    Settings,
)
from .design import Design, Preferences, design_for, no_design, with_reach
from .hunting import unavoidable
from .movement import Movement, movement
from .places import places_from, pushes_alike, usual_place
from .predictor import Predictor, idle_predictor, load_signatures, predictor_for
from .sensitivity import apparent_dead_times, least_waits
from .variation import Variation, no_variation, variation_for, with_variation

RISEN = 0.63  # of a step response, after one time constant


class Law(NamedTuple):
    """Only a law that is `modelled` has more than the noise and the movement to tell."""

    modelled: bool  # some input has shown an effect
    curves: Curves
    predictor: Predictor
    design: Design
    noise: Array  # the deviation of each output's readings
    unavoidable: Array  # and that of its swings under any control; see `hunting.py`
    movement: Movement  # of the outputs, while no input has shown an effect
    doubt: float = 0.0  # the largest relative variance, among the inputs that show one
    time: int = 0  # steps, until the slowest of those effects is plain
    pace: int = 1  # steps that the checks of trust pool
    margin: float = 0.0  # the share of the way to a soft limit that is kept clear
    preview: int = LONGEST  # steps, for which coming set points are heeded
    variation: Variation = no_variation()


def no_law(inputs: int, disturbances: int, outputs: int) -> Law:
    """Before the first fit."""
    predictor = idle_predictor(inputs + disturbances, np.full(outputs, SMALLEST_SPIKE / 2))
    curves, design = straight(inputs + disturbances + outputs), no_design(inputs, outputs)
    return Law(
        False, curves, predictor, design, np.zeros(outputs), np.zeros(outputs), Movement(0.0, 0.0)
    )


LAW = outline(no_law(1, 0, 1))  # the same for every law


def laws_for(
    model: FittedModel, rows: Array, preferences: Preferences, settings: Settings
) -> list[Law]:
    """One for each place, the usual one first. rows: the recorded signals.

    A place at which the model is implausible gets none.
    """
    rows = followed(rows, model.strokes)
    if not (model.varies and model.seen.any()):
        return [linear_law(model, rows, preferences, settings)]
    usual = usual_place(rows)
    first = linear_law(linearised(model, usual[None])[0], rows, preferences, settings)
    places = places_from(usual, model, rows, first.time)
    others = [linear_law(x, rows, preferences, settings) for x in linearised(model, places[1:])]
    plausible = [True, *(_is_plausible(law, first) for law in others)]
    places, signals, laws = places[plausible], warped(model.curves, rows), []
    for k, law in enumerate(compress([first, *others], plausible)):
        variation = variation_for(model, places, k, law.design, law.predictor)
        predictor = with_variation(law.predictor, variation, signals)
        laws.append(law._replace(predictor=predictor, variation=variation))
    return laws


def _is_plausible(law: Law, usual: Law) -> bool:
    """Whether the plant is roughly known at a law's place, and is of the usual kind there."""
    stable, usually_stable = (x.predictor.outputs["delay"].any() for x in (law, usual))
    return law.doubt < 1 and stable >= usually_stable and pushes_alike(law.design, usual.design)


def linear_law(
    model: FittedModel, rows: Array, preferences: Preferences, settings: Settings
) -> Law:
    """rows: the recorded signals, with the actuators' positions."""
    seen, delays, (outputs, inputs) = model.seen, model.delays, model.seen.shape
    variances = np.array([each.variance for each in model.equations])
    if not seen.any():
        law = no_law(inputs, rows.shape[1] - inputs - outputs, outputs)
        law.predictor.outputs["deviation"] = np.sqrt(variances)
        return law._replace(noise=model.noise, movement=movement(rows[:, -outputs:], model.noise))
    foresights = np.array([foreseeable(each) for each in model.equations])
    foresight = int(foresights[seen.any(axis=1)].min())
    length = _length(model, int(delays[seen].max()), preferences.horizon, foresight)
    responses = (respond(each, inputs, length) for each in model.equations)
    response = Response(*map(np.array, zip(*responses, strict=True)))
    predictor = predictor_for(model, rows, response.shock, settings)
    typical = predictor.responses[:, TYPICAL_LOAD]
    noise = (preferences.weights * variances).max()
    design = design_for(response, seen, delays, typical, noise, preferences, settings)
    design.inputs["stroke"] = model.strokes / DARING
    rises = abs(np.diff(design.steps[..., : design.horizon], prepend=0.0)).max(axis=2)
    predictor.outputs["quickest"] = 2 * rises.sum(axis=1)
    if foresight == LONGEST:  # an unstable plant gains no margin by waiting
        apparent = apparent_dead_times(design.steps[..., : design.horizon], seen)
        predictor.outputs["delay"] = apparent
        predictor.outputs["wait"] = least_waits(
            design, predictor.responses, apparent, settings.peak
        )
    answered = design.inputs[design.inputs["seen"]]
    doubt, time = answered["doubt"].max(), answered["time"].max()
    pace, delay = WINDOW_TIMES * time // WINDOW + 1, design.ahead[:, 0].max()
    return Law(
        True,
        model.curves,
        predictor._replace(signatures=load_signatures(model, pace)),
        with_reach(design, rows, settings),
        model.noise,
        unavoidable(response.shock, np.sqrt(variances), time),
        Movement(0.0, 0.0),
        doubt,
        time,
        pace,
        margin=min(np.sqrt(settings.approach**2 + CERTAIN**2 * doubt), WIDEST_MARGIN),
        preview=int(delay + settings.foresight * max(time - delay, FEWEST_AHEAD)),
    )


@portable
def top_speed(law: Law, i: int) -> float:
    """The most that an input's actuator is taken to move in a step."""
    return 1 / law.design.inputs[i].stroke if law.design.inputs[i].stroke else math.inf


@portable
def largest_move(law: Law, limits: Records, i: int, stride: int) -> float:
    """The most that an input may be asked to move in a step."""
    return min(limits[i].rate * stride, top_speed(law, i))


def _length(model: FittedModel, delay: int, horizon: int, foresight: int) -> int:
    """Of the responses that the design looks at."""
    length = fast_length(min(max(model.span, delay + horizon), LONGEST))
    return max(min(length, delay + foresight), MOVES)


def response_time(law: Law, model: FittedModel) -> int:
    """From its dead time until the strongest pair has made 63% of its largest response."""
    delays = model.delays.ravel()
    steps = abs(law.design.steps[..., : law.design.horizon]).reshape(len(delays), -1)
    pair = steps.max(axis=1).argmax()
    return int(np.argmax(steps[pair] >= RISEN * steps[pair].max()) + 1 - delays[pair])
