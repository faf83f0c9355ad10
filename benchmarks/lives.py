"""A search for lives in which the default controller is much worse than a plain PI.

Each life is a random plant, which is learned and then meets one to three troubles.
`python -m benchmarks.lives SEED [TROUBLES]` draws the picture of one. Only public names of svmpc
are used, so the Python of an older release can run this too.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure as Picture
from scipy.stats import gmean
from svmpc.mpc import SvmMpc

from .figure import Figure
from .lives_pi import Pi
from .lives_world import LEARNING, SETTLED, draw_life, late_errors, live

SEEDS = range(900_000, 901_000)
SEVERAL = range(600_000, 600_300)  # the seeds of lives with two or three troubles
SHOWN = 5  # of the worst lives
PICTURES = Path("build/lives")
GENTLER = 0.75  # of the PI's gain
SWINGS, SHRINKING = 3, 0.9  # a loop hunts after so many swings, none below this share of the first


class Score(NamedTuple):
    seed: int
    troubles: tuple[str, ...]
    harm: float  # above 1, the life was harmed
    gentler_harm: float  # the same, under the PI with less gain
    error: float = np.nan  # over the PI's, from the first trouble on
    hunting: int = 0  # samples
    trusted_hunting: int = 0
    unforeseen: int = 0  # of the hunting samples, those before any hunt has begun its third swing
    trusted_before: float = np.nan  # the share of the samples between learning and trouble
    exception: str = ""


def harm(life, record, under_pi):
    """The worst late error, over twice the PI's in that hold or a neighbour plus `SETTLED`."""
    theirs = np.pad(late_errors(life, under_pi), 1, "edge")
    allowed = 2 * np.max([theirs[:-2], theirs[1:-1], theirs[2:]], axis=0) + SETTLED
    return (late_errors(life, record) / allowed)[LEARNING:].max()


def turns(y):
    """The samples at which a signal turns back by over 1% of the range."""
    found, low, high, rising = [], 0, 0, None
    for k, value in enumerate(y):
        low, high = k if value < y[low] else low, k if value > y[high] else high
        if rising is not True and value > y[low] + SETTLED:
            found, rising, high = [*found, low], True, k
        elif rising is not False and value < y[high] - SETTLED:
            found, rising, low = [*found, high], False, k
    return found


def hunts(y, skipped=0):
    """For each sample of a steady stretch, whether it is among swings that do not shrink.

    skipped: so many of the first of those are left out.
    """
    flags, at = np.zeros(len(y), bool), turns(y.tolist())[1:]  # the first is only the start
    swings = abs(np.diff(y[at]))
    for k in range(len(swings) - SWINGS + 1):
        if swings[k : k + SWINGS].min() >= SHRINKING * swings[k]:
            flags[at[k + skipped] : at[k + SWINGS]] = True
    return flags


def hunting(life, record, skipped=0):
    """Only stretches with a steady set point and load count."""
    case, flags = life.case, np.zeros(len(record.y), bool)
    moves = np.diff(np.hstack([case.ref, case.load, case.measured]), axis=0).any(axis=1)
    events = [k for each in life.events for k in (each.start, each.end)]
    edges = np.unique([*np.flatnonzero(moves) + 1, *events, LEARNING * case.hold, len(flags)])
    for start, end in pairwise(edges[edges >= LEARNING * case.hold]):
        for y in record.y[start:end].T if end - start > SWINGS else ():
            flags[start:end] |= hunts(y, skipped)
    return flags


def controller(case, seed, **more):
    d_range = (-1, 1) if case.measured.shape[1] else None
    ranges = [(-1, 1)] * case.inputs, [(-1, 1)] * case.ref.shape[1]
    return SvmMpc(*ranges, seed=seed, d_range=d_range, **more)


@lru_cache(128)
def with_its_pi(seed, troubles):
    return with_the_gentler_pi(draw_life(seed, troubles))


def with_the_gentler_pi(life):
    """A life, its record under the PI, and the harm that the gentler PI does."""
    under_pi, gentler = (
        live(life, Pi(life.gains * [x, 1], life.case.inputs)) for x in (1, GENTLER)
    )
    return life, under_pi, harm(life, gentler, under_pi)


def score(seed, troubles=1):
    return judged(seed, *with_its_pi(seed, troubles))


def judged(seed, life, under_pi, gentler_harm):
    case, names = life.case, tuple(each.name for each in life.events)
    try:
        record = live(life, controller(case, seed))
    except Exception as error:
        return Score(seed, names, np.inf, gentler_harm, exception=repr(error))
    first, swinging = min(each.start for each in life.events), hunting(life, record)
    ours, theirs = (abs(each.y - case.ref)[first:].mean() for each in (record, under_pi))
    return Score(
        seed,
        names,
        harm(life, record, under_pi),
        gentler_harm,
        ours / theirs,
        swinging.sum(),
        record.trusted[swinging].sum(),
        swinging[: hunting(life, record, SWINGS - 1).argmax()].sum(),
        record.trusted[LEARNING * case.hold : first].mean(),
    )


def picture(seed, troubles=1):
    """Draw a life beside the PI's. Return what it was, and where the picture is."""
    life, under_pi, _ = with_its_pi(seed, troubles)
    record = live(life, controller(life.case, seed))
    figure = Picture((14, 7), layout="constrained")
    outputs, inputs, trust = figure.subplots(3, sharex=True, height_ratios=[6, 4, 1])
    outputs.plot(life.case.ref, "k--", linewidth=0.7)
    for each, name, colour in (under_pi, "PI", "grey"), (record, "svmpc", "C0"):
        outputs.plot(each.y, color=colour, linewidth=0.8)[0].set_label(name)
        inputs.plot(each.u, color=colour, linewidth=0.6)
    trust.fill_between(range(len(record.y)), record.trusted, color="C2", linewidth=0)
    for event in life.events:
        outputs.axvspan(event.start, event.end, color="C3", alpha=0.07)
    outputs.set(title=f"{seed}: {life}", ylabel="true outputs")
    outputs.legend(loc="upper left")
    inputs.set(ylabel="commands")
    trust.set(ylabel="trusted", xlabel="samples", yticks=[])
    PICTURES.mkdir(parents=True, exist_ok=True)
    path = PICTURES / f"{seed}-{troubles}.png"
    figure.savefig(path)
    return f"{life}; {path}"


def harmed(name, scores, at_most):
    counts = Counter(trouble for each in scores if each.harm > 1 for trouble in each.troubles)
    totals = Counter(trouble for each in scores for trouble in each.troubles)
    detail = ", ".join(f"{x} {count} of {totals[x]}" for x, count in counts.most_common())
    share = np.mean([each.harm > 1 for each in scores])
    return Figure(
        f"% harmed, of {len(scores)} lives with {name}", 100 * share, detail, None, at_most
    )


def run(seeds=SEEDS, several=SEVERAL):
    with ProcessPoolExecutor() as pool:
        single = list(pool.map(score, seeds, chunksize=5))
        multiple = list(pool.map(score, several, [2 + seed % 2 for seed in several], chunksize=5))
    raised = [f"{each.seed}: {each.exception}" for each in single + multiple if each.exception]
    ended = [each for each in single if not each.exception]
    swinging = sum(each.hunting for each in ended)
    yield harmed("one trouble", single, 1)
    yield harmed("two or three", multiple, 3)
    share = np.mean([each.gentler_harm > 1 for each in single])
    yield Figure("% harmed by the PI with a quarter less gain", 100 * share, "the measure's floor")
    yield Figure("error / the PI's", gmean([each.error for each in ended]), at_most=0.75)
    share = sum(each.trusted_hunting for each in ended) / max(swinging, 1)
    yield Figure("% of hunting samples that are trusted", 100 * share, f"of {swinging}", at_most=5)
    share = sum(each.unforeseen for each in ended) / max(swinging, 1)
    yield Figure("% of hunting samples in a life's first two swings", 100 * share, "as of a load")
    share = np.mean([each.trusted_before for each in ended])
    yield Figure("% of healthy samples that are trusted", 100 * share)
    yield Figure("exceptions", len(raised), "; ".join(raised[:SHOWN]), at_most=0)
    seeds = [str(each.seed) for each in ended if each.harm > 1]
    yield Figure("harmed lives with one trouble", len(seeds), ", ".join(seeds))
    for each in sorted(ended, key=lambda each: -each.harm)[:SHOWN]:
        yield Figure(f"harm in life {each.seed}", each.harm, picture(each.seed), at_most=1)


if __name__ == "__main__":
    print(picture(*map(int, sys.argv[1:])))
