from .classifier import OnlineSVC as OnlineSVC
from .feasibility import UndecidedError as UndecidedError
from .regressor import OnlineSVR as OnlineSVR
from .separation import Separation as Separation
from .separation import separate as separate
from .separation import separate_groups as separate_groups
