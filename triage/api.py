"""The Python interface to archives. `triage.__all__` lists what is public."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from triage.archive.discovery import find_processes
from triage.archive.process import ProcessArchive
from triage.model.archive import Event as Event
from triage.model.results import ProcessInfo as ProcessInfo
from triage.workflows.events import ALL_SEQS, EventFilter, iter_events
from triage.workflows.info import summarize


def open_archive(path: str | os.PathLike[str]) -> list["Process"]:
    """The processes of a capture root in pid order, or the one process that `path` names.

    Raises `ArchiveError` if `path` is no archive. Damage inside one raises nothing: what can be
    read is returned, and `ProcessInfo.warnings` says what could not.
    """
    return [Process(folder) for folder in find_processes(path)]


class Process:
    """One captured process. Get it from `open_archive`."""

    def __init__(self, folder: Path) -> None:
        self._archive = ProcessArchive(folder)

    @property
    def path(self) -> Path:
        return self._archive.folder

    @property
    def format_version(self) -> int | None:
        """The archive's format version; None if the event file has no readable header."""
        return self._archive.version

    def get_info(self) -> ProcessInfo:
        """What `hrr-triage info` reports. It reads the whole event file, and no blob."""
        return summarize(self._archive)

    def iter_events(
        self,
        *,
        apis: Sequence[str] = (),
        kernel: str | None = None,
        stream: int | None = None,
        thread: int | None = None,
        seqs: range = ALL_SEQS,
    ) -> Iterator[Event]:
        """Stream the calls in recorded order. The filters are those of `hrr-triage events`.

        Raises `TriageError` for a name in `apis` that no format version has.
        """
        names = [apis] if isinstance(apis, str) else apis
        return iter_events(self._archive, EventFilter(names, kernel, stream, thread, seqs))
