"""The tuned constants of the default controller. `python -m benchmarks.tune` searches them.

Signals are scaled to span [−1, 1], and times are in samples.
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
    outlier: float = 2.3  # deviations, from which a stretch of residuals counts for less
    refit: float = 0.18  # the share by which the data grow between fits
    # The SVM
    curvature: float = 1.1  # the most that a log slope is expected to vary over a whole range
    kernel_width: float = 0.28  # of the span of a signal's data
    tube: float = 0.5  # its ε, in deviations of the noise
    # The estimator
    slowest_load: float = 0.003  # the quietest load's variance, over that of the innovations
    load_ratio: float = 24.0  # of each load's variance to the last
    output_load: float = 0.1  # the share of a load that acts straight on the output
    switching: float = 0.003  # the chance, in each sample, that the load changes its variance
    spike: float = 5.0  # deviations, from which a reading must be confirmed by the next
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
    persistence: float = 45.0  # samples with that error, after which the plant has changed
    forgetting: float = 0.22  # the weight that each fit after that leaves to the data from before


DEFAULT = Settings()
