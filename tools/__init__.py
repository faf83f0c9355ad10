"""Scenarios, runs, latency checks, reports and the command line.

`run` runs a scenario and returns its summary and arrays. `check_latency`, `replay` and
`draw_report` are `svmpc latency`, `replay` and `report`. `live.Client` steers a live run.
"""

import lazy_loader

# The names in __init__.pyi load on first use: help and the recorder start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
