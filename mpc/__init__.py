"""The controllers: SVM-MPC, PID, and the handover between them."""

from .controller import SvmMpc
from .first_start import compile_ahead
from .handover import Handover, Manual
from .learned import Model
from .margins import LoopMargins
from .model.fitted import Term
from .pid import Pid
from .tuning import Tuning

__all__ = [
    "Handover",
    "LoopMargins",
    "Manual",
    "Model",
    "Pid",
    "SvmMpc",
    "Term",
    "Tuning",
    "compile_ahead",
]
