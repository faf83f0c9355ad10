"""Optimisers within bounds. One source serves compiled objectives and plain Python ones."""

import lazy_loader

# The names in __init__.pyi load on first use: the controller does not need SciPy's optimisers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
