"""Support vector machines that learn and forget exactly, one sample at a time, and separation."""

import lazy_loader

# The names in __init__.pyi load on first use: the controller does not need scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
