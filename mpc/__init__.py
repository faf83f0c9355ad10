"""The controllers: SVM-MPC, PID, and the handover between them."""

from .controller import SvmMpc
from .first_start import compile_ahead
from .handover import Handover, Manual
from .learned import Model
from .pid import Pid
from .tuning import Tuning

__all__ = [
    "Handover",
    "Manual",
    "Model",
    "Pid",
    "SvmMpc",
    "Tuning",
    "compile_ahead",
]
