"""One captured process, read natively."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from triage.archive import tables
from triage.archive.api_ids import ApiIds, choose_ids
from triage.archive.discovery import EVENTS_FILE
from triage.archive.events import decode_event
from triage.archive.files import Store, open_inside
from triage.archive.framing import FILE_HEADER, ID_COUNT, MAGIC, Record, Tally, walk
from triage.archive.manifest import read_manifest
from triage.archive.operations import OperationDecoder
from triage.errors import ArchiveError, reason_of
from triage.model.capture import Census, Event
from triage.model.operations import Operation

OLDEST_VERSION = 3
_SAMPLE_BYTES = 1 << 20
_NOTHING = (False,) * ID_COUNT

Progress = Callable[[int, int], object]
"""Told how many bytes have been read, and how many there are."""


class ProcessArchive:
    """A folder that holds `events.bin`. Damage is reported in the census, never raised."""

    def __init__(self, folder: Path, on_progress: Progress | None = None) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.manifest, self._manifest_warning = read_manifest(folder)
        self.version: int | None = None
        self.flags = 0
        self.unreadable: str | None = None
        self.on_progress = on_progress
        self._census: Census | None = None
        self._read_file_header()

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def ids(self) -> ApiIds:
        """The id table, chosen from the first records unless it takes all of them."""
        ids = ApiIds((), (), ())
        for most_bytes in (_SAMPLE_BYTES, None):
            tally = Tally()
            _exhaust(self._walk(tally, _NOTHING, most_bytes))
            ids = choose_ids(self.version or OLDEST_VERSION, tally.samples)
            if ids.settles_common_ids and ids.names:
                break
        return ids

    def known_apis(self) -> set[str]:
        """Those that any of the id tables that fit has an id for."""
        listed = set(tables.table_names(self.version or 0)) & set(self.ids.tables)
        return {api for name in listed for api in tables.id_table(name)} | set(
            filter(None, self.ids.names)
        )

    def get_census(self) -> Census:
        """Free after any full pass; otherwise it makes one."""
        if self._census is None:
            _exhaust(self.iter_records(_NOTHING))
        assert self._census is not None
        return self._census

    def warnings_so_far(self) -> list[str]:
        """Without reading any further."""
        return self._census.warnings if self._census else list(self.ids.warnings)

    def iter_records(self, wanted: Sequence[object] = (True,) * ID_COUNT) -> Iterator[Record]:
        tally = Tally()
        yield from self._walk(tally, wanted)
        self._census = self._count(tally)

    def iter_operations(self, with_pointers: bool = True) -> Iterator[Operation]:
        decoder = OperationDecoder(self.ids, self.version or 0, with_pointers)
        tally = Tally()
        yield from decoder.iter_operations(self._walk(tally, decoder.by_id))
        self._census = self._count(tally)

    def decode(self, record: Record) -> Event:
        api_id, buffer, start, end = record
        return decode_event(self.ids.name(api_id), self.version or 0, buffer[start:end])

    def _open(self) -> BinaryIO:
        return open_inside(self.folder, self.folder / EVENTS_FILE)

    def _read_file_header(self) -> None:
        try:
            with self._open() as file:
                header = file.read(FILE_HEADER.size)
        except PermissionError as error:
            if os.path.islink(self.folder / EVENTS_FILE):
                self.unreadable = f"{EVENTS_FILE} was not read: {reason_of(error)}"
                return
            raise self._read_error(error) from error
        except OSError as error:
            self.unreadable = f"{EVENTS_FILE} was not read: {reason_of(error)}"
            return
        if len(header) < FILE_HEADER.size:
            self.unreadable = (
                f"{EVENTS_FILE} has only {len(header)} bytes: the process ended before the "
                "capture wrote anything"
            )
            return
        magic, version, self.flags = FILE_HEADER.unpack(header)
        if magic != MAGIC:
            self.unreadable = f"{EVENTS_FILE} is not an HRR event file: it starts with {magic:#x}"
        elif version < OLDEST_VERSION:
            self.unreadable = f"format version {version} belongs to a prototype with another layout"
        else:
            self.version = version

    def _walk(
        self, tally: Tally, wanted: Sequence[object], most_bytes: int | None = None
    ) -> Iterator[Record]:
        if self.unreadable:
            return
        try:
            with self._open() as file:
                size, report = os.fstat(file.fileno()).st_size, self.on_progress
                on_progress = (lambda done: report(done, size)) if report else None
                # Stop at today's end, or a capture that is still running could be chased for ever.
                yield from walk(file, tally, wanted, on_progress, most_bytes or size + 1)
        except OSError as error:
            raise self._read_error(error) from error

    def _read_error(self, error: OSError) -> ArchiveError:
        return ArchiveError(
            f"Cannot read {self.folder / EVENTS_FILE}: {reason_of(error)}. A capture is private "
            "to the user who made it; run as that user, or ask for a copy."
        )

    def _count(self, tally: Tally) -> Census:
        ids = choose_ids(self.version or OLDEST_VERSION, tally.samples)
        counts = {ids.name(api_id): count for api_id, count in enumerate(tally.counts) if count}
        events = sum(counts.values())
        closed = tally.trailer_count == events
        census = Census(
            format_version=self.version,
            id_tables=ids.tables if self.version else (),
            events=events,
            first_seq=tally.first_seq,
            last_seq=tally.last_seq,
            api_counts=counts,
            threads=tally.threads,
            complete=closed and not tally.trailer_is_repair,
            repaired=closed and tally.trailer_is_repair,
            torn=tally.torn_at is not None,
            gap=tally.gap,
            unreadable=self.unreadable,
        )
        census.warnings = [*ids.warnings, *self._iter_damage(census, tally)]
        return census

    def _iter_damage(self, census: Census, tally: Tally) -> Iterator[str]:
        if self.unreadable:
            yield f"Nothing could be read: {self.unreadable}."
        if tally.torn_at is not None:
            yield (
                f"{EVENTS_FILE} is torn at byte {tally.torn_at:,}. The {census.events:,} whole "
                "records before that were read."
            )
        if tally.trailer_count not in (None, census.events):
            yield f"The trailer counts {tally.trailer_count:,} events, but {census.events:,} exist."
        if census.repaired:
            yield "The archive was repaired with --repair, which hides how the process ended."
        if census.gap:
            yield f"The sequence ids break: {census.gap[0]} was due and {census.gap[1]} came."
        if self._manifest_warning:
            yield self._manifest_warning
        if self.manifest and (self.manifest.events or 0) > census.events and not self.unreadable:
            yield (
                f"The manifest counts {self.manifest.events:,} events, but only "
                f"{census.events:,} reached the disk."
            )
        if not census.complete and os.path.lexists(self.folder / "active"):
            yield (
                "The archive is marked active: the process is still writing it, or did not exit "
                "normally."
            )


def _exhaust(items: Iterable[object]) -> None:
    for _ in items:
        pass
