"""A scenario: the device, its channels, the set points and the controller.

`tables` says what it holds, `checks` what it must satisfy, and `file` reads and writes it.
"""

from .file import Source, dump, from_tables, label, load
from .tables import Scenario

__all__ = ["Scenario", "Source", "dump", "from_tables", "label", "load"]
