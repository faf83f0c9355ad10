"""Tells beforehand whether a machine, a link or a whole scenario holds a rate.

`trials` measure, `verdict` judges, and `results` prints and draws.
"""
