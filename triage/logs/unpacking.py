"""A saved log, however it was compressed, as a stream of blocks."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import IO, Any

import zstandard

BLOCK_SIZE = 1 << 20
MAX_INFLATED_SIZE = 16 << 30
BAD_COMPRESSION = (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError)
"""What reading a damaged compressed stream can raise."""
_MAX_PACKING_DEPTH = 2
_HEAD_SIZE = 4096

Readable = IO[bytes] | BufferedIOBase


class UnreadableRest(Exception):
    """The blocks given so far are good, and the rest of the log is lost."""


def iter_blocks(stream: Readable) -> Iterator[bytes]:
    head = stream.read(_HEAD_SIZE)
    packed = False
    try:
        for _ in range(_MAX_PACKING_DEPTH):
            unpacked = decompressed(head, BufferedReader(_Rejoined(head, stream)))
            if unpacked is None:
                break
            stream, packed = unpacked, True
            head = _read_some(stream)
        size = 0
        while head:
            size += len(head)
            if packed and size > MAX_INFLATED_SIZE:
                raise UnreadableRest(f"it inflates to over {MAX_INFLATED_SIZE >> 30} GiB")
            yield head
            head = _read_some(stream)
    except BAD_COMPRESSION as error:
        if not packed:
            raise
        raise UnreadableRest(f"its compressed data is damaged ({error})") from error


def _read_some(stream: Readable) -> bytes:
    # read() on a cut-off compressed file would drop what it had inflated before the cut.
    read: Callable[[int], bytes] = getattr(stream, "read1", stream.read)
    return read(BLOCK_SIZE)


def decompressed(head: bytes, whole: IO[bytes]) -> Readable | None:
    """Undo one layer of compression. None if `head`, the stream's first bytes, shows none."""
    if head.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=whole)
    if head.startswith(b"\xfd7zXZ\x00"):
        return lzma.LZMAFile(whole)
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return bz2.BZ2File(whole)
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return zstandard.ZstdDecompressor().stream_reader(whole, read_across_frames=True)
    return None


class _Rejoined(RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: Readable) -> None:
        self._head = head
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head[: len(buffer)] or self._rest.read(len(buffer))
        self._head = self._head[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
