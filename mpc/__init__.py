"""The controllers: SVM-MPC, PID, and the handover between them."""

from .analysis.model import Model
from .controller import SvmMpc
from .first_start import compile_ahead, needs_compiling
from .handover import Handover, Manual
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
    "needs_compiling",
]
