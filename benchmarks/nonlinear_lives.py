"""The troubles of the long lives, on nonlinear plants that are driven across their range."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.stats import gmean

from . import lives_troubles
from .awkward_plants import Draw
from .awkward_rivals import gain_delay_and_lag
from .figure import Figure
from .lives import harmed, judged, with_the_gentler_pi
from .lives_pi import simc
from .lives_world import Life, troubled, with_a_working_pi
from .nonlinear_plants import WITHHELD
from .nonlinear_world import experiment, rested, stepper

SEEDS = range(700_000, 700_200)
NUDGE = 0.01  # of an input, in a step test
LEVELS = -0.6, 0.0, 0.6  # of the inputs and the disturbances, at which those are made
UNFIT = "longer_delay", "new_gain", "creeping_gain", "night_setback", "out_of_reach"
TROUBLES = [each for each in lives_troubles.TROUBLES if each.__name__ not in UNFIT]


def step_test(case, i, level):
    """The gain, dead time and lag of a loop, where its input and any disturbance have a level."""
    u, d = level * np.eye(case.inputs)[i], np.full(case.measured.shape[1], level)
    system, advance = rested(case.equations, case.system, u, d, case.time), stepper(case.equations)
    response = [system.y[i]]
    for _ in range(2 * case.hold):
        advance(system, u + NUDGE * np.eye(case.inputs)[i], d)
        response.append(system.y[i])
    return gain_delay_and_lag((np.array(response) - response[0]) / NUDGE)


def traits(case, loop):
    gain = step_test(case, loop, 0.0)[0]
    return case.time, min(1 / abs(gain), 1.0), np.sign(gain), False


def safest_gains(case):
    """For each loop, those of the level at which the rule gives the least gain."""
    tuned = [[simc(*step_test(case, i, level)) for level in LEVELS] for i in range(case.inputs)]
    return np.array([min(each, key=lambda gains: abs(gains[0])) for each in tuned])


def draw_life(seed, kinds):
    draw = Draw(23, seed)
    kind = kinds[draw.random.integers(len(kinds))]
    case = experiment(kind, seed)

    def advance(system, applied, load):
        u, d = np.split(applied, [case.inputs])
        stepper(case.equations)(system, u + load, d)

    life = Life(kind.__name__, case, 0.0, safest_gains(case), advance=advance)
    life, healthy = with_a_working_pi(life)
    return troubled(life, TROUBLES[draw.random.integers(len(TROUBLES))], healthy.u, draw, traits)


def score(seed, kinds=WITHHELD):
    return judged(seed, *with_the_gentler_pi(draw_life(seed, kinds)))


def run(seeds=SEEDS):
    with ProcessPoolExecutor() as pool:
        scores = list(pool.map(score, seeds, chunksize=5))
    yield harmed("a nonlinear plant", scores, 1)
    share = np.mean([each.gentler_harm > 1 for each in scores])
    yield Figure("% harmed by the PI with a quarter less gain", 100 * share, "the measure's floor")
    yield Figure("error / the PI's", gmean([x.error for x in scores if not x.exception]))
    raised = [f"{each.seed}: {each.exception}" for each in scores if each.exception]
    yield Figure("exceptions", len(raised), "; ".join(raised), at_most=0)
