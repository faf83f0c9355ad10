"""Every number that shapes what the default controller does. They are the same for every plant.

`Settings` has those that `python -m benchmarks.tune` searches, and that `ablation` switches off.
The constants below it were set by hand. Signals are scaled to span [−1, 1], times are in steps of
the model, and a "deviation" is a standard deviation.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    # The linear model
    spacing: float = 1.3  # the ratio of each lag of an input's regressors to the last
    own_lags: float = 0.26  # of the horizon: how far back an output's own past is used
    correlation: float = 0.74  # of neighbouring coefficients, before any data
    drift_correlation: float = 0.98  # likewise, for what the plant was doing at the start
    proof: float = 4.5  # the log Bayes factor from which a response counts as seen
    least_noise: float = 0.0012  # of the span of its readings: no sensor is taken to be better
    noise_rows: float = 4.0  # rows that the measured noise counts for, in the variance of a fit
    outlier: float = 2.3  # deviations, from which a stretch of residuals counts for less
    refit: float = 0.18  # the share by which the data grow between fits
    slowing: float = 0.2  # by which a limit on an actuator's speed must cut the log of the variance
    explaining: float = 3.0  # times less error than any gain and delay leave: then it has slowed
    # The SVM
    curvature: float = 1.1  # the most that a log slope is expected to vary over a whole range
    kernel_width: float = 0.28  # of the span of a signal's data
    tube: float = 0.5  # its ε, in deviations of the noise
    variation: float = 15.0  # the log Bayes factor from which features count; 0 seeks none
    variation_share: float = 0.02  # by which that grows for each row
    # The estimator
    slowest_load: float = 0.003  # the quietest load's variance, over that of the innovations
    load_ratio: float = 20.0  # of each load's variance to the last
    output_load: float = 0.1  # the share of a load that acts straight on the output
    switching: float = 0.003  # the chance, in each sample, that the load changes its variance
    spike: float = 5.0  # deviations, from which a reading must be confirmed by the next
    noisiness: float = 5.0  # times the variance of a sensor's new noise: errors that are no load
    staleness: float = 2.0  # response times, for which a reading that should have moved is ignored
    # The margin
    peak: float = 2.2  # of the sensitivity, to keep which each surprise is withheld for a while
    mistiming: float = 0.75  # apparent dead times, by which a move may act early or late
    backoff: float = 0.25  # response times, by which the withholding first grows in a hunt
    precaution: float = 0.3  # likewise, after a move whose effect has not come
    wariness: float = 0.4  # likewise, for as long as it has not
    # The cost of a move
    caution: float = 2.0  # times the variance that it adds to the closed loop's error
    hunting_caution: float = 0.5  # likewise, for the error that recent predictions have shown
    gain_error: float = 0.05  # the relative error that even a proved model is taken to have
    quiet: float = 30.0  # in variances of the noise
    gentle: float = 0.008  # of its effect, summed over the response time
    # The plan
    settling: float = 2.1  # the longest horizon, in settling times
    ramping: float = 7.2  # and in response times, for a plant that does not settle
    moving: float = 0.43  # the share of the horizon in which the inputs may move
    large_error: float = 0.2  # of the largest error: beyond it, one counts by its size
    foresight: float = 2.0  # response times, for which a coming or moving set point is heeded
    approach: float = 0.2  # the share of the way to a soft limit that is always kept clear
    detour: float = 0.27  # how far a plan may take an output off the way to its set point
    reach: float = 0.21  # an input may leave its tried span by this over its relative error
    sustain: float = 0.42  # of the horizon: for so long it must have stood, to count as tried
    # The probe
    first_probe: float = 0.01
    probe_time: float = 16.0  # after which a probe with no answer is twice as large
    urgency: float = 80.0  # how much faster that time runs, for each unit of an output's drift
    probe_width: float = 0.24  # of the time gone
    probe_effect: float = 0.055  # the most that a doublet may move an output
    enough: float = 0.23  # the relative error of a model that needs no more probing
    # Trust
    misfit: float = 0.6  # the relative error at which trust is lost
    significance: float = 18.0  # the χ² from which such an error is no chance
    excused: float = 0.25  # of the variance that a mistimed move could cause: it costs no trust
    persistence: float = 45.0  # samples with that error, after which the plant has changed
    # Keeping a good model
    proving: float = 1.0  # times as long as it took to learn: then refits must agree with it
    agreement: float = 0.15  # of a response's peak: by so much they may differ, beyond its band
    mending: float = 2.0  # response times for which failed predictions must hold, to end a fault
    confirming: float = 1.5  # response times of probing, before a new plant's model replaces it
    probation: float = 0.6  # the relative error at which a new model gives way to the last good one


DEFAULT = Settings()

# Sizes
LONGEST = 2048  # lag, and horizon
NODES = 65  # of a curve
DRAWS = 16  # from the posterior, which stand for a model's uncertainty
POINTS, MOVES = 32, 10  # of a plan, for each output and for each input

# Readings
FARTHEST = 100.0  # half-ranges from the centre, to which readings are clipped
WILDEST = 3.0  # a prediction that runs away beyond this is replaced by the last reading
QUIETEST = 1e-5  # no sensor is taken to be better
NOISE_WINDOW = 1024  # readings, from which the noise is measured
QUANTUM_NOISE = 0.3  # the deviation that a sensor's step stands for
QUANTISED = 0.9  # a sensor may have steps if fewer than this share of its readings differ,
COARSEST_STEP = 0.1  # and the least difference is below this
SMALLEST_SPIKE = 0.02
LONGEST_SPIKE = 3  # readings in a row that may be held back
CONFIRMING = 0.5  # of a jump: the next reading confirms it by staying this far off
UNREST = 2.0  # times the latest errors, by which a spike must also stand out
UNREST_KEPT = 0.7  # the share of such an error that is remembered a step later
NOISE_BAND = 3.0  # deviations, within which a movement may be noise
ABSURD = 2.0  # more than the inputs could cause: such a jump beyond `WILDEST` is a failure code
STALE = 0.05  # by which a reading that stands still should have moved, to be taken for an old one
HABIT_MEMORY = 100  # results, over which a sensor's habits are taken
NOISE_MEMORY, NOISIER = 20, 1.5  # results that show its noise; by how much that may vary by chance
NOISY = 0.4  # the share of its moves that reverse, above which it is noisy; white noise has 2/3
FINE_STEPS = 8  # times its finest move, which a noisy sensor's usual move must exceed too
PUNCTUAL = 4  # results in a row that show a sensor to have a cycle,
LEAST_RESULT = 1.5  # each of which moved by more than so many of its finest moves
LATE_RESULT = 2  # times the usual gap between results, after which one is overdue

# The history
PIECE, PIECES = 512, 16  # rows in a piece, and the most pieces that are kept
QUIET_PIECE = 0.2  # of the oldest piece's activity: a piece with less is dropped before it
FAULTS = 32  # the latest, whose rows are given no weight
STILL = 7.0  # deviations, within which an output stands still
STILL_HORIZONS = 4  # after which a still plant has nothing more to teach

# When to fit
FEWEST_ROWS = 8  # new ones, between fits
HURRY = 8  # times as often it fits while it probes, or while an input is held back
SETTLING_FITS = 8  # in a row, for a history that comes with no model
# With a period and no process to learn in, a model comes in once a fit would have had its share:
FIT_SECONDS = 6e-5  # that it takes, times outputs, channels and the root of the rows
FIT_ROWS = 64  # a fit of fewer is no quicker
FIT_PLACES = 0.5  # of that, which each further law of a model adds
LEARNING_SHARE = 0.15  # of each period
IDLE_SHARE = 0.75  # of a period: for so long after a sample, a fit may go on in the background

# The regression
FEWEST_OWN_LAGS, MOST_OWN_LAGS = 12, 300  # of an output's own past
OVERREACH, EXTRA_LAGS = 1.5, 10  # lags go out to so many times the rows, and so many more
GROWTH, GROWTH_LAGS = 2, 32  # likewise, over those that the last fit needed
FIRST_SCALE = 0.1  # over its lag: the size that a coefficient is taken to have at first
PRIOR_SIZES = 1e-4, 100.0, 12  # the least, the most, and how many of a response are weighed
PRIOR_DECAYS = 1.0, 1000.0, 8  # likewise, of the time in which it dies away
USUAL_SIZE, SIZE_SPREAD = 0.3, 2.5  # the median of those sizes, and their logarithm's deviation
SURELY_STARTED = 0.3  # the chance that a response has begun, at what is called its dead time
NEGLIGIBLE = 1e-3  # of a term's largest scale: lags beyond the last that has this are dropped
LATE_ROWS, LATE_PROOF = 60, 4.0  # from which a late response is sought; deviations that show it
OUTLIER_WIDTH = 5  # rows, over which residuals are judged together

# An actuator's speed, and a sensor's
UNEXPLAINED = 1.3  # times the sensor's noise: with smaller residuals, no limit is looked for
OTHER_STROKES = 0.5, 0.75, 0.92, 1.08, 1.4, 2, 3, 4.5, 7, 10, 15, 23, 35  # over the present one
TRIED = 48  # strokes, or time constants, for a part that may have become slow
SLOWER, SLOWEST_STROKE = 1.5, 8.0  # those strokes: over the present one, and in horizons
LEAST_LAG, SLOWEST_LAG = 0.5, 0.25  # steps; and horizons, beyond which a sensor's is not believed
SWITCHED = 32  # an input that has taken no more values than this is not examined
LAG_WATCH = 4  # response times after a move has fallen short, for which that is looked into
DARING = 1.15  # times the speed that was found is asked for, so that a quicker actuator shows

# The SVM
MODES = 7  # of the kernel, which hold nearly all of its variance
CURVE_SIZES = 0.01, 0.03, 0.1, 0.3, 1.0  # of a curve's prior, from which the evidence picks
CURVE_RARITY = 3.0  # −2 log of the chance of each of those, over the one before
LONGEST_STEP, STEEPEST = 0.7, 4.0  # of a log slope: its change in one fit, and its size
PULL = 3.0  # the SVM's C, in deviations of the noise
POOLED_ROWS, EXTRA_SAMPLES = 16, 20  # it has a sample for so many rows, and so many more

# Dynamics that vary
NEW_FEATURES, MOST_FEATURES = 8, 10  # of an output: that are tried in each fit; that are kept
PLACES, PLACE_SPACING = 7, 0.3  # the most operating points with a law; their least distance
KEEPING = 0.5  # of the proof that grows with the rows, which features already in use need
LOYALTY = 0.8  # of the distance to its place, which another law must beat to take over
CHECKS, WEAKEST = 8, 0.3  # of a signal's slopes; the least that each keeps of its value at a place
AWAY = 4  # response times after the plant was off a model's ground, for which that counts
AWAY_REFIT = 2  # response times between fits meanwhile, at least
ALIKE = 0.5  # of the proved model's effect, which a refit must then keep
LEAST_DAMPED = 0.5  # an output's own slopes enlarge a stretch of a plan by 1 over this at most

# Responses
RUNAWAY = 1e4  # an unstable model is followed until a unit innovation has grown to this,
FOLDINGS = 3  # and means something for so many time constants
EXPONENTIAL = 3  # times as long as to its root, within which no low power of the time reaches that
FEWEST_AHEAD = 4  # steps past the dead time, which are always looked at

# The estimator
LOADS = 5  # predictors in the bank; the first expects no load at all
TYPICAL_LOAD = 2  # the one that the plan is designed for
TAILS = 20  # degrees of freedom of the Student's t by which they are judged
LARGE_INNOVATION = 3.0  # deviations, from which one is checked before it is acted on

# The margin
HESITATIONS = 0.5, 4.0  # apparent dead times: the least and the most that a surprise is withheld
RISE_MARKS = 0.15, 0.6  # the shares of a rise, through which its line is drawn
SMOOTHING = 0.1  # of a response time: an output is averaged over that, to count its swings
LEAST_SWING, SWING_BAND = 0.015, 5.0  # of such a swing, beyond so many deviations; a range spans 2
USUAL_MEMORY = 100  # response times, in which that deviation may grow
PROBE_SWING = 0.15  # by which such a swing must be larger, while doublets are moving it
INPUT_SWING = 0.4  # the least that counts
DISTURBED = 0.05  # a measured disturbance that moves by more than this excuses a swing
SWINGS = 3  # in a row make hunting,
SHRINKING, GROWING = 0.6, 4.0  # if each is between these multiples of the last
SLOWEST_SWING = 4  # response times; a swing may also last twice as long as the one before
ALARM = 2  # swings, of two response times or more, for which a loop must be quiet again
CYCLES, REGULAR = 5, 0.84  # swings in a row make a limit cycle, if their sizes are so alike
CYCLE_SLOWING = 2.5  # times as long as the last, that one of those may take
CYCLE_SMOOTHING, LEAST_CYCLE, CYCLE_BAND = 0.5, 0.018, 4.0  # for a cycle, as those above are
DISTRUST = 10  # as `ALARM`, before a loop that has hunted or cycled is trusted again
MOST_BACKOFF, RECOVERY = 0.6, 7  # response times: its limit, and of good moves that wear it off
WILD_SWING = 0.5  # that limit grows by as much again for each such size of the swings
ONSET = 0.5  # response times, in which a precaution builds up; a load looks the same at first
RELENTING = 0.5  # the share of it that outlasts the change to a model of a new plant
BACKOFF_CAUTION = 3.0  # times its square: the relative variance that the model is taken to have

# The design of the plan
CERTAIN = 2.0  # deviations, by which a response must differ from zero
PLAIN = 0.8  # of its steepest mean slope: a response is plain once it has reached this
SETTLED = 0.1  # of a step response's peak
RAMPS = 1.5  # a response that grows by this factor in its second half does not settle
TERMINAL = 0.3  # the weight of the horizon's end, over that of all before it
STIFFNESS = 300.0  # of a soft limit or a rate limit, over the weight of an error
WIDEST_MARGIN = 0.9  # the most of the way to a soft limit that doubt keeps clear
SUREST = 1e-3  # the least relative error, when an input's reach is earned
UNMODELLED = 0.03  # of a step response: an error that no posterior knows of, in a forecast's band
NOVELTY = 1.0  # by which that grows for each unit beyond the data

# The plan
ITERATIONS, GOOD_ENOUGH = 12, 1e-6  # from the last plan; the share of the cost worth a step
PLAN_LIFE = 10  # steps for which an old plan may stand in for a new one
STEADY_MOVES, STEADY_SHARE = 2, 0.5  # a set point ramps after so many moves that are so alike
NEAR = 0.01  # an error beyond this and the noise may be called out of reach,
ARRIVED, STILL_ARRIVED = 0.02, 0.2  # once the plan removes less than this share; and until more
INSIDE = 0.15  # of a zone's width: an output that has left it is brought back in so far
NARROWEST = 0.03  # of a zone: the part that stays open, however large a relay's ripple
EASE = 8  # steps over which the inputs pass from a person or a PID to the plan

# Spare inputs
HELD, TARGETED, PRICED = 1e8, 1e4, 1e2  # weights of an output, a target and a cost, over the rest
PRICE_DISTANCE = 10.0  # a cost is a pull towards a goal that is so far away
PACE = 16.0  # time constants of a spare input's move, within the moves of a plan

# Relays
EARLY = 0.3  # of the triangle's height: so a first pulse is cut short, which centres a lag's ripple
RELAY_MEMORY = 10  # dwells, over which a relay's mean is taken
RIPPLE_MEMORY = 8  # horizons, over which the size of a ripple is forgotten
DUTY = 0.3  # the first probe of an input with two levels, whose span is 2

# The probe
LISTEN = 8  # steps before the first doublet
HOPELESS = 4.0  # the size at which a probe with no answer is given up; its input spans 2
RESTLESS = 4  # times more slowly it grows while the outputs swing, which a load may cause too
LEAP = 5  # the most by which an unanswered doublet may exceed those that have been examined
ANSWERED_LEAP = 2  # likewise, for an answered one
UNSEEN_EFFECT = 3  # times the swing so far, by which an unanswered doublet may yet move an output
PATIENCE = 10  # answered doublets, after which twice the variance is enough
KNOWN_TIMES = 3  # response times, for which a response must be known
WIDEST_DOUBLET = 0.25  # of the horizon
JITTER = 0.4  # the share by which a doublet's width varies at random
SOFT_ROOM = 0.5  # of the way to a soft limit, which a doublet may take

# The test signal of shadow mode
LONGEST_HOLD, FIRST_HOLD = 0.3, 3.0  # over its age, and in samples at the start
HOLD_SPREAD = 5.0  # its longest hold over its shortest

# Trust
TRUSTED, DISTRUSTED = 0.8, 0.5  # confidences, above which trust is won and below which it is lost
WINDOW, WINDOW_TIMES = 64, 6  # entries that the gain is judged by, and response times in them
EARLIER = 20  # onsets before that window, ever farther apart
SOONEST = 2  # entries after an onset, before it is judged
SHORTEST_MEMORY = 20  # steps that the whiteness is judged by
LOUDEST = 5.0  # deviations; no one error counts for more there
HARMLESS = 1.7  # deviations; errors below this count for less, however alike they are
MOST_ALIKE = 0.97  # the largest correlation of successive errors that is believed
CHANCE = 5.0  # squared correlations of white noise stay below this, over the steps in them
CANCELLING = -1.3  # from here to 0, a gain is what cancelling a load would look like
SLACK = 1.5  # times what neither explains, by which a gain must explain more than a load
UNCONFIRMED = 32  # entries with no move, after which a stronger gain is no longer believed
BEGUN = 0.01  # of a move's effect must have come: its first trace says nothing of the rest
STUCK = 0.15  # of the model's gain: with less, of either sign, the actuator has failed
REVERSED = 0.7  # likewise: with so much of the opposite sign, the plan turns round
TESTED = 4  # times `significance`: the squares of the inputs' effect that test a model fully
STRONGER = 3.0  # times the proved model's response, up to which a refit may be
