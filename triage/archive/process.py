"""One captured process, read natively."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import BinaryIO

from triage.archive import tables
from triage.archive.api_ids import ApiIds, choose_ids
from triage.archive.code_objects import look_up_code
from triage.archive.discovery import EVENTS_FILE, list_denials
from triage.archive.events import decode_event
from triage.archive.files import Store, open_inside
from triage.archive.framing import (
    FILE_HEADER,
    ID_COUNT,
    MAGIC,
    RECORD_HEADER,
    Record,
    WalkCounts,
    walk,
)
from triage.archive.launches import LAUNCH_APIS
from triage.archive.manifest import read_manifest
from triage.archive.operations import OperationDecoder
from triage.archive.regions import read_regions
from triage.errors import ArchiveError, reason_of
from triage.model.archive import CodeLookup, Event, EventCounts, Fidelity, ProcessSummary
from triage.model.operations import Launch, Operation, RegionChange
from triage.model.recording import Unit
from triage.wording.notes import Note
from triage.wording.problems import Denied
from triage.wording.statement import Statement

OLDEST_VERSION = 3
_SAMPLE_BYTES = 1 << 20
_REFUSED = ("unreplayable", "error_stub")
_NOTHING = (False,) * ID_COUNT

OnProgress = Callable[[int, int], object]
"""Told how many bytes have been read, and how many there are."""


class ProcessArchive:
    """The `Recording` in a folder with `events.bin`. Damage gives warnings, and never raises."""

    unit = Unit.EVENT
    shows_all_memory = True

    def __init__(self, folder: Path, on_progress: OnProgress | None = None) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.manifest, self._manifest_warning = read_manifest(folder)
        self.version: int | None = None
        self.flags = 0
        self.unreadable: str | None = None
        self.on_progress = on_progress
        self._counts: EventCounts | None = None
        self._read_file_header()

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def ids(self) -> ApiIds:
        """The id table, chosen from the first records unless it takes all of them."""
        ids = ApiIds((), (), ())
        for most_bytes in (_SAMPLE_BYTES, None):
            walked = WalkCounts()
            list(self._walk(walked, _NOTHING, most_bytes))
            ids = choose_ids(self.version or OLDEST_VERSION, walked.samples)
            if ids.settles_common_ids and ids.names:
                break
        return ids

    def known_apis(self) -> set[str | None]:
        """Those that any of the id tables that fit has an id for."""
        listed = set(tables.table_names(self.version or 0)) & set(self.ids.tables)
        return {api for name in listed for api in tables.id_table(name)} | {*self.ids.names}

    def get_counts(self) -> EventCounts:
        """Count the events. That is free after any full pass, and otherwise makes one."""
        if self._counts is None:
            list(self.iter_records(_NOTHING))
        assert self._counts is not None
        return self._counts

    def warnings_so_far(self) -> Sequence[Statement]:
        """What is known to be wrong, without reading any further."""
        if self._counts:
            return self._counts.warnings
        return (*list_denials(self.store), *self.ids.warnings)

    def get_summary(self) -> ProcessSummary:
        counts = self.get_counts()
        classes = {api: tables.replay_class(api) for api in counts.by_api}
        classes |= dict.fromkeys(self.manifest.unreplayable if self.manifest else (), _REFUSED[0])
        fidelity = Fidelity(
            skipped={api: counts.by_api[api] for api, kind in classes.items() if kind == "noop"},
            refused={api: counts.by_api.get(api) for api, k in classes.items() if k in _REFUSED},
        )
        return ProcessSummary(self.name, str(self.folder), self.manifest, counts, fidelity)

    def get_regions(self) -> tuple[list[RegionChange], list[Statement]]:
        return read_regions(self.folder)

    def get_arguments(self, seq: int) -> Sequence[bytes]:
        decoder = OperationDecoder(self.ids, self.version or 0, True, False, with_bytes=True)
        records = self.iter_records(self.ids.select(LAUNCH_APIS.__contains__))
        own = (each for each in records if RECORD_HEADER.unpack_from(each[1], each[2])[1] == seq)
        launch = next(iter(decoder.list_operations(islice(own, 1))), None)
        return launch.arguments if isinstance(launch, Launch) else ()

    def lacks_blob(self, digest: str) -> bool:
        return self.store.lacks_blob(digest)

    def lacks_code(self, digest: str) -> bool:
        return self.store.lacks_code(digest)

    def get_code(self, names: Sequence[str], own: list[str], loaded: list[str]) -> CodeLookup:
        return look_up_code(self.store, names, own, loaded)

    def iter_records(self, wanted: Sequence[object] = (True,) * ID_COUNT) -> Iterator[Record]:
        return chain.from_iterable(self._iter_batches(wanted))

    def iter_operations(
        self, with_pointers: bool = True, on_one_thread: bool = False, with_bytes: bool = False
    ) -> Iterator[Operation]:
        decoder = OperationDecoder(
            self.ids, self.version or 0, with_pointers, on_one_thread, with_bytes
        )
        return chain.from_iterable(map(decoder.list_operations, self._iter_batches(decoder.by_id)))

    def decode(self, record: Record) -> Event:
        api_id, buffer, start, end = record
        return decode_event(self.ids.name(api_id), self.version or 0, buffer[start:end])

    def _open(self) -> BinaryIO:
        return open_inside(self.folder, self.folder / EVENTS_FILE)

    def _read_file_header(self) -> None:
        try:
            with self._open() as file:
                header = file.read(FILE_HEADER.size)
        except OSError as error:
            if isinstance(error, PermissionError) and not os.path.islink(self.folder / EVENTS_FILE):
                raise self._read_error(error) from error
            self.unreadable = f"{EVENTS_FILE} was not read: {reason_of(error)}"
            return
        if len(header) < FILE_HEADER.size:
            why = "the process ended before the capture wrote anything"
            self.unreadable = f"{EVENTS_FILE} has only {len(header)} bytes: {why}"
            return
        magic, version, self.flags = FILE_HEADER.unpack(header)
        if magic != MAGIC:
            self.unreadable = f"{EVENTS_FILE} is not an HRR event file: it starts with {magic:#x}"
        elif version < OLDEST_VERSION:
            self.unreadable = f"format version {version} belongs to a prototype with another layout"
        else:
            self.version = version

    def _iter_batches(self, wanted: Sequence[object]) -> Iterator[list[Record]]:
        walked = WalkCounts()
        yield from self._walk(walked, wanted)
        self._counts = self._count(walked)

    def _walk(
        self, walked: WalkCounts, wanted: Sequence[object], most_bytes: int | None = None
    ) -> Iterator[list[Record]]:
        if self.unreadable:
            return
        try:
            with self._open() as file:
                size, report = os.fstat(file.fileno()).st_size, self.on_progress
                on_progress = (lambda done: report(done, size)) if report else None
                # Stop at today's end, or a capture that is still running could be chased for ever.
                yield from walk(file, walked, wanted, on_progress, most_bytes or size + 1)
        except OSError as error:
            raise self._read_error(error) from error

    def _read_error(self, error: OSError) -> ArchiveError:
        path = self.folder / EVENTS_FILE
        return ArchiveError(f"Cannot read {path}: {reason_of(error)}. {Denied.ADVICE()}")

    def _count(self, walked: WalkCounts) -> EventCounts:
        ids = choose_ids(self.version or OLDEST_VERSION, walked.samples)
        seen = compress(range(ID_COUNT), walked.by_id)
        by_api = {ids.name(api_id): walked.by_id[api_id] for api_id in seen}
        events = sum(by_api.values())
        closed = walked.trailer_count == events
        return EventCounts(
            format_version=self.version,
            id_tables=ids.tables if self.version else (),
            events=events,
            first_seq=walked.first_seq,
            last_seq=walked.last_seq,
            by_api=by_api,
            threads=len(walked.threads),
            complete=closed and not walked.trailer_is_repair,
            repaired=closed and walked.trailer_is_repair,
            torn=walked.torn_at is not None,
            gap=walked.gap,
            unreadable=self.unreadable,
            warnings=(*list_denials(self.store), *ids.warnings, *self._iter_damage(walked, events)),
        )

    def _iter_damage(self, walked: WalkCounts, events: int) -> Iterator[Statement]:
        closed = walked.trailer_count == events
        if self.unreadable:
            yield Note.ARCHIVE_UNREADABLE(reason=self.unreadable)
        if walked.torn_at is not None:
            yield Note.TORN(byte=walked.torn_at, count=events)
        if walked.trailer_count is not None and not closed:
            yield Note.TRAILER_MISCOUNTS(counted=walked.trailer_count, count=events)
        if closed and walked.trailer_is_repair:
            yield Note.REPAIRED()
        if walked.gap:
            yield Note.SEQUENCE_BREAKS(due=walked.gap[0], came=walked.gap[1])
        if self._manifest_warning:
            yield self._manifest_warning
        if self.manifest and (self.manifest.events or 0) > events and not self.unreadable:
            yield Note.EVENTS_LOST(counted=self.manifest.events, count=events)
        if (walked.trailer_is_repair or not closed) and os.path.lexists(self.folder / "active"):
            yield Note.STILL_ACTIVE()
