"""The framing of `events.bin`: file header, records and trailer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from struct import Struct
from typing import BinaryIO

MAGIC = 0x52524845
FILE_HEADER = Struct("<IHH")
RECORD_HEADER = Struct("<HQQQI2x")
"""API id, sequence id, time, thread and length. Version 3's 16-bit length has zeros after it."""
HEADER_SIZE = RECORD_HEADER.size
TRAILER_ID = 0xFFFF
TRAILER_MAGIC = 0x464F4548
TRAILER_BODY = Struct("<QI")
TRAILER_SIZE = HEADER_SIZE + TRAILER_BODY.size
MAX_RECORD_SIZE = 64 << 20
ID_COUNT = 1 << 16

_READ_SIZE = 1 << 20
_MAX_THREADS = 1 << 16
_MAX_SAMPLES = 20_000
_MAX_SAMPLE_SIZE = 4096
_FAST_HEADER = Struct("<HQ8xQI")

Record = tuple[int, bytes, int, int]
"""The API id, and a buffer with the record's start and end in it."""


@dataclass(slots=True)
class WalkCounts:
    """What a walk has seen so far."""

    by_id: list[int] = field(default_factory=lambda: [0] * ID_COUNT)
    threads: set[int] = field(default_factory=set)
    samples: dict[tuple[int, int], bytes | None] = field(default_factory=dict)
    """One record for each id and length; None for a big one."""
    first_seq: int | None = None
    last_seq: int | None = None
    gap: tuple[int, int] | None = None
    trailer_count: int | None = None
    trailer_is_repair: bool = False
    torn_at: int | None = None


def walk(
    file: BinaryIO,
    walked: WalkCounts,
    wanted: Sequence[object],
    on_progress: Callable[[int], object] | None = None,
    most_bytes: int | None = None,
) -> Iterator[list[Record]]:
    """Count every whole record, and yield each read's whose id is true in `wanted`.

    This loop runs once for each of tens of millions of records, so all that is rare hides
    behind a comparison with the record before. Stages that take turns by the batch, and not by the
    record, stay in the processor's caches.
    """
    unpack, counts = _FAST_HEADER.unpack_from, walked.by_id
    last_lengths = [-1] * ID_COUNT
    due_seq = last_thread = -1
    position = file.seek(FILE_HEADER.size)
    buffer, start, lacking = b"", 0, 0
    while more := file.read(max(_READ_SIZE, lacking)):
        position += start
        buffer, start, lacking = buffer[start:] + more, 0, 0
        size, records = len(buffer), []
        last_header = size - HEADER_SIZE
        while start <= last_header:
            api_id, seq, thread, length = unpack(buffer, start)
            end = start + length
            if length != last_lengths[api_id] or end > size:
                if not HEADER_SIZE <= length <= MAX_RECORD_SIZE:
                    walked.torn_at = position + start
                    break
                if end > size:
                    lacking = end - size
                    break
                if api_id != TRAILER_ID:
                    last_lengths[api_id] = length
                elif _read_trailer(buffer, start, walked):
                    break
                if (api_id, length) not in walked.samples and len(walked.samples) < _MAX_SAMPLES:
                    sample = buffer[start:end] if length <= _MAX_SAMPLE_SIZE else None
                    walked.samples[api_id, length] = sample
            if seq != due_seq:
                if due_seq < 0:
                    walked.first_seq = seq
                elif walked.gap is None:
                    walked.gap = (due_seq, seq)
            due_seq = seq + 1
            if thread != last_thread:
                last_thread = thread
                if len(walked.threads) < _MAX_THREADS:
                    walked.threads.add(thread)
            counts[api_id] += 1
            if wanted[api_id]:
                records.append((api_id, buffer, start, end))
            start = end
        yield records
        walked.last_seq = due_seq - 1 if due_seq >= 0 else None
        if on_progress:
            on_progress(position + start)
        stopped_early = most_bytes is not None and position + start >= most_bytes
        if walked.torn_at is not None or walked.trailer_count is not None or stopped_early:
            return
    if start < len(buffer):
        walked.torn_at = position + start


def _read_trailer(buffer: bytes, start: int, walked: WalkCounts) -> bool:
    _, _, time, thread, length = RECORD_HEADER.unpack_from(buffer, start)
    if length != TRAILER_SIZE:
        return False
    count, magic = TRAILER_BODY.unpack_from(buffer, start + HEADER_SIZE)
    if magic != TRAILER_MAGIC:
        return False
    walked.trailer_count = count
    walked.trailer_is_repair = time == 0 and thread == 0
    return True
