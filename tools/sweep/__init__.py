"""Many simulated runs, over seeds, plant parameters, faults and controller settings.

`campaign` gives the rows of a `plan` to `workers`, notes them in a `journal`, and writes `results`.
"""

from .campaign import Sweep, sweep

__all__ = ["Sweep", "sweep"]
