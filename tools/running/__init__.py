"""Runs the loop: `runner` against a device, and `replaying` against a recording.

`wiring` connects the device and the clock, `rehearsal` checks the period, and `summary` sums up.
"""
