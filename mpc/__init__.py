"""The controllers: SVM-MPC, PID, and the handover between them."""

from .controller import SvmMpc, needs_compiling
from .handover import Handover
from .pid import Manual, Pid
from .tuning import Tuning

__all__ = ["Handover", "Manual", "Pid", "SvmMpc", "Tuning", "needs_compiling"]
