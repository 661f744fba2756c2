"""Holds the end of a trace unparsed, and reads it when something happens.

Tracing is nearly all of a big log, and only its end matters.
"""

from collections import deque

from triage.logs.graph_pairs import GraphPairs
from triage.logs.regex import linear
from triage.logs.trace import UNWAITED_API, TraceFolder
from triage.model.observations import (
    Evidence,
    Trace,
)

WINDOW_SIZE = 256 << 10
_MAX_LINE = 16 << 10
_MARKERS = (b"[HRR ", b"] Event ", b"[HRR] T", b"' OK", b" arg[", b"ShaderName", b": Returned hip")
_HEARTBEAT = b"[HRR progress]"


class TraceWindow:
    def __init__(self, source: str) -> None:
        self._source = source
        self._stretches: deque[tuple[int, bytes]] = deque()
        self._size = 0
        self._earlier_heartbeat: tuple[int, bytes] | None = None
        """The last stretch to leave the window with a heartbeat in it."""
        self._earlier_unwaited: str | None = None
        self._graph_pairs = GraphPairs()
        self._folder = TraceFolder()

    def add(self, first_line: int, text: bytes) -> None:
        """Keep whole lines that hold no other message."""
        if b"[HRR" not in text and b"ShaderName" not in text and b": Returned hip" not in text:
            return
        # Other output after the last tracing line must not push that line out of the window.
        last = -1
        for marker in _MARKERS:
            last = max(last, text.rfind(marker, last + 1))
        if last < 0:
            return
        text = text[: text.find(b"\n", last) + 1 or len(text)]
        self._stretches.append((first_line, text))
        self._size += len(text)
        while self._size - len(self._stretches[0][1]) >= WINDOW_SIZE:
            self._drop(*self._stretches.popleft())

    def read(self) -> tuple[int, Trace] | None:
        """The state after the lines added since the last call, and the last line that counted."""
        if self._size > WINDOW_SIZE:
            first_line, text = self._stretches.popleft()
            cut = text.rfind(b"\n", 0, self._size - WINDOW_SIZE) + 1
            self._drop(first_line, text[:cut])
            self._stretches.appendleft((first_line + text.count(b"\n", 0, cut), text[cut:]))
        if self._earlier_heartbeat:
            first_line, text = self._earlier_heartbeat
            start = text.rfind(_HEARTBEAT)
            line = text[start : start + _MAX_LINE].partition(b"\n")[0]
            self._stretches.appendleft((first_line + text.count(b"\n", 0, start), line))
        if self._earlier_unwaited:
            self._folder.note_unwaited(self._earlier_unwaited)
        last_line = None
        for first_line, text in self._stretches:
            for number, line in enumerate(text.split(b"\n"), first_line):
                for piece in line[-WINDOW_SIZE:].decode(errors="replace").split("\r"):
                    if self._folder.fold(Evidence(self._source, number, piece[-_MAX_LINE:])):
                        last_line = number
        self._stretches.clear()
        self._size, self._earlier_heartbeat, self._earlier_unwaited = 0, None, None
        if last_line is None:
            return None
        trace = self._folder.snapshot()
        if trace.restarted:
            self._graph_pairs = GraphPairs()
        trace.pairs[:0] = self._graph_pairs.pairs
        return last_line, trace

    def forget(self) -> None:
        self._graph_pairs = GraphPairs()
        self._folder = TraceFolder()

    def _drop(self, first_line: int, text: bytes) -> None:
        self._size -= len(text)
        self._graph_pairs.skim(text)
        # Work that no wait has covered matters however long ago it was queued.
        last_wait = text.rfind(b"[HRR sync done]")
        last_wait = max(last_wait, text.rfind(b"' OK", last_wait + 1))
        if last_wait >= 0:
            self._earlier_unwaited = None
        if found := linear(UNWAITED_API.encode()).search(text, last_wait + 1):
            self._earlier_unwaited = found[0][:80].decode()
        # Heartbeats are sparse, so the last one may be older than the window.
        if text.rfind(_HEARTBEAT) >= 0:
            self._earlier_heartbeat = (first_line, text)
