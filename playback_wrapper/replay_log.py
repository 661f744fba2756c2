"""The file that a replay's output is streamed to."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

MAX_LOG_SIZE = 2 << 30
_TAIL_SIZE = 4 << 20


class ReplayLog:
    """A replay's output on disk. Its end is never lost, since that holds the verdict.

    Past the size limit, or once the disk refuses more, only the end is kept, in memory.
    """

    def __init__(self, path: Path, max_size: int = MAX_LOG_SIZE) -> None:
        self.path = path
        self.write_error: str | None = None
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._room = max_size
        self._tail = bytearray()
        self._dropped = 0
        self._ends_in_newline = True

    def write(self, data: bytes) -> None:
        if not data:
            return
        self._ends_in_newline = data.endswith(b"\n")
        if self._room > 0 and not self.write_error:
            self._room -= len(data)
            data = self._write_to_disk(data)
        self._tail += data
        if len(self._tail) > 2 * _TAIL_SIZE:
            self._dropped += len(self._tail) - _TAIL_SIZE
            del self._tail[:-_TAIL_SIZE]

    def mark(self, text: str) -> None:
        """Add a line of our own."""
        self.write((b"" if self._ends_in_newline else b"\n") + _as_mark(text))

    def flush(self) -> bytes:
        """Write what was held back. Returns what follows the file and could not be written."""
        if self._dropped:
            self._tail[:0] = f"\n[triage] log cut: {self._dropped} bytes left out\n".encode()
            self._dropped = 0
        if not self.write_error:
            self._tail = bytearray(self._write_to_disk(bytes(self._tail)))
        return bytes(self._tail)

    def reopen(self) -> BinaryIO:
        """Open it for reading from the start, even if someone has removed the file meanwhile."""
        file = os.fdopen(os.dup(self._descriptor), "rb")
        file.seek(0)
        return file

    def close(self) -> None:
        self.flush()
        os.close(self._descriptor)

    def _write_to_disk(self, data: bytes) -> bytes:
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self.write_error = error.strerror
        return data


def add_marks(path: Path, texts: list[str]) -> None:
    """Add lines of our own to a closed log, unless it is gone or its disk is full."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
        file.writelines(map(_as_mark, texts))


def _as_mark(text: str) -> bytes:
    return f"[triage] {text}\n".encode(errors="replace")
