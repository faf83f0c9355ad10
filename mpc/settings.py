"""Every tuned constant of the default controller. `python -m benchmarks.tune` searches them.

Signals are scaled to span [−1, 1], and times are in samples.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    # The linear model
    input_spacing: float = 1.3  # the ratio of each lag of an input's regressors to the last
    output_spacing: float = 1.6  # likewise, for the output's own past
    own_lags: float = 0.3  # of the horizon: how far back the output's own past is used
    correlation: float = 0.7  # of neighbouring coefficients, before any data
    own_correlation: float = 0.7  # likewise, for the output's own past
    drift_correlation: float = 0.98  # likewise, for what the plant was doing at the start
    usual_gain: float = 0.3  # the median sum of a term's coefficients, before any data
    gain_spread: float = 2.5  # and the deviation of its logarithm
    proof: float = 4.7  # the log Bayes factor from which a response counts as seen
    least_noise: float = 0.0012  # of the span of its readings: no sensor is taken to be better
    outlier: float = 2.3  # deviations, from which a stretch of residuals counts for less
    refit: float = 0.18  # the share by which the data grow between fits
    # The nonlinear model
    curvature: float = 1.0  # the most that a log slope is expected to vary over a whole range
    kernel_width: float = 0.28  # of the span of a signal's data
    tube: float = 0.5  # the SVM's ε, in deviations of the noise
    # The estimator
    slowest_load: float = (
        0.0025  # the quietest load's variance in the innovations, over the noise's
    )
    load_ratio: float = 30.0  # of each load's variance to the last
    output_load: float = 0.1  # the share of a load that acts straight on the output
    switching: float = 0.003  # the chance, in each sample, that the load changes its variance
    spike: float = 5.0  # deviations, from which a reading must be confirmed by the next
    # The plan
    caution: float = 2.0  # times the variance that a move adds to the closed loop's error
    wariness: float = 0.5  # likewise, for the error that recent predictions have shown
    gain_error: float = 0.06  # the relative error that even a proved model is taken to have
    quiet: float = 30.0  # the cost of a move, in variances of the noise
    gentle: float = 0.005  # and in squares of its largest effect
    knowable: float = 2.0  # of a response's sure peak: the band at which its horizon ends
    settling: float = 2.5  # the longest horizon, in settling times
    ramping: float = 8.0  # and in response times, for a plant that does not settle
    moving: float = 0.45  # the share of the horizon in which the inputs may move
    large_error: float = (
        0.2  # of the largest: beyond it, an error counts by its size and not its square
    )
    terminal: float = 0.3  # the weight of the horizon's end, over that of all before it
    trend: float = 1.5  # response times, for which a moving set point is taken to go on
    foresight: float = 2.5  # and for which coming set points are heeded
    approach: float = (
        0.2  # the share of the way to a soft limit that even a proved model keeps clear
    )
    detour: float = 0.26  # how far a plan may take an output off the way to its set point
    reach: float = 0.15  # how far an input may go beyond the span that it has tried, in such spans
    sustain: float = 0.3  # of the horizon: for so long an input must have stood to count as tried
    # The probe
    first_probe: float = 0.011
    probe_time: float = 16.0  # after which a probe with no answer is twice as large
    urgency: float = (
        20.0  # how much faster that time runs, for each unit that an output has drifted
    )
    probe_width: float = 0.25  # of the time gone
    probe_growth: float = 2.0  # from one answered doublet to the next
    probe_effect: float = 0.08  # the most that a doublet may move an output
    swing: float = 0.03  # and how far the outputs may swing before an unanswered probe shrinks
    enough: float = 0.25  # the relative error of a model that needs no more probing
    patience: float = 10.0  # doublets, after which twice that variance is enough
    # Trust
    misfit: float = 0.6  # the relative error of recent predictions, at which trust is lost
    persistence: float = 45.0  # samples with that error, after which the plant has changed
    heritage: float = 0.25  # the weight that each fit after that leaves to the data from before
    slack: float = 1.5  # times what neither explains, by which a gain must explain more than a load
    significance: float = 16.0  # the χ² from which such an error is no chance


DEFAULT = Settings()
