"""The controllers: SVM-MPC, PID, and the handover between them."""

from .analysis.model import Model
from .controller import SvmMpc, needs_compiling
from .handover import Handover
from .pid import Manual, Pid
from .tuning import Tuning

__all__ = ["Handover", "Manual", "Model", "Pid", "SvmMpc", "Tuning", "needs_compiling"]
