"""A learned model as something to look at, to simulate and to tune a PID on."""
