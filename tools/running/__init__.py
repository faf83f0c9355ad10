"""Runs the loop: `runner` against a device, and `replaying` against a recording.

`wiring` connects the device and the clock, `rehearsal` checks the period with the help of
`spare`, and `summary` sums up.
"""
