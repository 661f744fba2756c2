"""Region streams: what a framework's allocator did inside its large allocations."""

from collections.abc import Iterator
from pathlib import Path
from struct import Struct

from triage.archive.files import read_inside
from triage.archive.framing import FILE_HEADER, HEADER_SIZE, RECORD_HEADER
from triage.errors import reason_of
from triage.model.operations import RegionChange
from triage.wording.notes import Note
from triage.wording.statement import Statement

MAX_REGION_BYTES = 32 << 20
"""For all streams of a process together: about a million changes."""

_MAGIC = 0x52525248
_VERSION = 1
_BATCH_ID = 0xFFFD
_BATCH_HEAD = Struct("<I4x")
_ITEM = Struct("<BB6xQQq")


def region_files(process: Path) -> list[Path]:
    return sorted((process / "regions").glob("*.hrrr"))


def read_regions(process: Path) -> tuple[list[RegionChange], list[Statement]]:
    """All changes in time order, and what could not be read."""
    changes: list[RegionChange] = []
    warnings = []
    room = MAX_REGION_BYTES
    for path in region_files(process):
        try:
            data = read_inside(process, path, room)
            room -= len(data)
            changes += iter_changes(data)
        except (OSError, ValueError) as error:
            reason = reason_of(error) if isinstance(error, OSError) else str(error)
            warnings.append(Note.REGIONS_UNREADABLE(name=path.name, reason=reason))
    changes.sort(key=lambda change: change.time)
    return changes, warnings


def iter_changes(data: bytes) -> Iterator[RegionChange]:
    """Decode a stream. A torn tail is normal, since the producer dies with its process."""
    if len(data) < FILE_HEADER.size or FILE_HEADER.unpack_from(data)[:2] != (_MAGIC, _VERSION):
        raise ValueError(f"it is not a region stream of version {_VERSION}")
    start = FILE_HEADER.size
    while start + HEADER_SIZE <= len(data):
        record_id, *_, length = RECORD_HEADER.unpack_from(data, start)
        if length < HEADER_SIZE or start + length > len(data):
            return
        first = start + HEADER_SIZE + _BATCH_HEAD.size
        if record_id == _BATCH_ID and first <= start + length:
            (count,) = _BATCH_HEAD.unpack_from(data, start + HEADER_SIZE)
            last = first + min(count, (start + length - first) // _ITEM.size) * _ITEM.size
            for op, kind, base, size, time in _ITEM.iter_unpack(data[first:last]):
                if op <= 1 and kind <= 1 and (op or size):
                    yield RegionChange(time, op == 0, kind == 1, base, size)
        start += length
