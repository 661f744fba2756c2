"""Triage GPU crashes from HIP Record & Replay archives and logs.

Only the names in `__all__` are public. See docs/python-api.md.
"""

from typing import TYPE_CHECKING

from triage.errors import ArchiveError, TriageError
from triage.version import __version__

if TYPE_CHECKING:
    from triage.api import Event, Process, ProcessInfo, open_archive

__all__ = [
    "ArchiveError",
    "Event",
    "Process",
    "ProcessInfo",
    "TriageError",
    "__version__",
    "open_archive",
]


def __getattr__(name: str) -> object:
    # Every command imports this package, and most need no archive reader.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from triage import api

    return getattr(api, name)
