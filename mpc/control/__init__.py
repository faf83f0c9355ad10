"""One sample: the estimator, trust, the plan, the probe and relays. It never fits a model.

Read `sample.py` first. `law.py`, with `predictor.py` and `design.py`, works out beforehand all that
a sample needs of a model.
"""
