"""One sample: the estimator, the plan, the probe, relays and trust. It never fits a model."""
