"""Finds the few lines of a log that mean something, in one pass and in bounded memory."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache

from triage.errors import TriageError, reason_of
from triage.logs.decoding import BLOCK_SIZE, Readable, UnreadableRest, iter_blocks
from triage.logs.patterns import PATTERNS
from triage.logs.patterns.pattern import Pattern, Printer, Values
from triage.logs.regex import linear
from triage.logs.trace import is_only_tracing
from triage.logs.trace_window import TraceWindow
from triage.logs.wrappers import origin_of, unwrap_block, without_prefix
from triage.model.observations import Evidence, Log, Observation, Sign
from triage.model.verdicts import FaultClass
from triage.model.wording import clipped

MAX_MESSAGE_SIZE = 16 << 10
"""How much of a longer line is read on each side of a keyword."""
MAX_OBSERVATIONS_OF_A_KIND = 1000
_LOOKAHEAD = 64 << 10
_LONGEST_KEYWORD = 100
_MAX_EVIDENCE = 400
_BYSTANDERS = (Sign.FACT, Sign.CAVEAT, Sign.MISMATCH, Sign.SANITIZER_SITE, Sign.NULLED_POINTER)
# The runtime writes from its own thread, so two reports can share a line.
_GLUED_REPORT = re.compile(r"(?<=.)(?=Memory access fault by GPU|Memory Fault Error \[)")
_MAX_GLUED_REPORTS = 16
_API_TRACE = b": Returned "
"""Before an error's name on millions of lines of a runtime trace, none of them a verdict."""
_LINE_END = re.compile(rb"[\r\n]")


def read_log(path: str) -> Log:
    """The observations in a saved log. `-` is standard input."""
    try:
        if path == "-":
            return scan(sys.stdin.buffer, "<stdin>")
        with open(path, "rb") as stream:
            return scan(stream, path)
    except IsADirectoryError as error:
        raise TriageError(
            f"{path} is a folder, not a log. Pass an archive with --archive, or use "
            "`hrr-triage batch` for a folder of logs."
        ) from error
    except OSError as error:
        raise TriageError(
            f"Cannot read the log {path}: {reason_of(error)}. Check the path and its permissions."
        ) from error


def scan(stream: Readable, source: str, unwritten: bytes = b"") -> Log:
    """`unwritten` is plain text that follows the stream."""
    scanner = _Scanner(source)
    pieces: list[bytes | memoryview] = []
    size = 0
    try:
        for block in iter_blocks(stream):
            size += len(block)
            if size < BLOCK_SIZE:
                pieces.append(block)
                continue
            # A line without end is passed on in parts rather than held whole.
            end = block.rfind(b"\n") + 1 or len(block)
            scanner.feed(unwrap_block(b"".join((*pieces, memoryview(block)[:end]))))
            pieces, size = [block[end:]], 0
    except UnreadableRest as error:
        scanner.log.notes.append(f"{source} was read only in part: {error}.")
    return scanner.finish(unwrap_block(b"".join((*pieces, unwritten))))


class _Scanner:
    def __init__(self, source: str) -> None:
        self.log = Log(source)
        self._held = b""
        self._line = 1
        self._window = TraceWindow(source)
        self._run_trace: Observation | None = None
        self._seen_in_run: dict[object, Observation] = {}
        self._kept: Counter[object] = Counter()

    def feed(self, text: bytes) -> None:
        """Scan all but the end, which a message before it may need to look into."""
        text = self._held + text
        limit = max(len(text) - _LOOKAHEAD, 0)
        limit = text.rfind(b"\n", max(limit - MAX_MESSAGE_SIZE, 0), limit) + 1 or limit
        self._held = text[self._scan(text, limit) :]

    def finish(self, text: bytes) -> Log:
        text = self._held + text
        self._scan(text, len(text))
        self._read_trace()
        if self._line == 1 and not text.strip():
            self.log.notes.append(f"{self.log.source} is empty.")
        if any(count > MAX_OBSERVATIONS_OF_A_KIND for count in self._kept.values()):
            self.log.notes.append(
                f"{self.log.source} holds over {MAX_OBSERVATIONS_OF_A_KIND:,} different messages "
                "of one kind, and the later ones were left out. Split the log to see them."
            )
        self.log.observations.sort(key=lambda observation: observation.line)
        return self.log

    def _scan(self, text: bytes, limit: int) -> int:
        done = position = 0
        while hit := _keyword_finder().search(text, position, limit + _LONGEST_KEYWORD):
            if hit.start() >= limit:
                break
            if text.endswith(_API_TRACE, 0, hit.start()):
                position = hit.end()
                continue
            start, end = _line_around(text, hit.start(), done)
            self._pass_over(text[done:start])
            self._read_line(text, start, end)
            done = position = end
        self._pass_over(text[done:limit])
        return max(done, limit)

    def _pass_over(self, text: bytes) -> None:
        self._window.add(self._line, text)
        self._line += text.count(b"\n")

    def _read_line(self, text: bytes, start: int, end: int) -> None:
        line = text[start:end].decode(errors="replace")
        if is_only_tracing(line):
            self._window.add(self._line, text[start:end])
            return
        if "[HRR " in line:
            self._window.add(self._line, text[start:end])
        for piece in _GLUED_REPORT.split(line, maxsplit=_MAX_GLUED_REPORTS):
            for pattern in _patterns_for(piece):
                values = pattern.match(piece, lambda: _iter_lines_below(text, end))
                if values is not None:
                    self._observe(pattern, values, line)
                    break

    def _observe(self, pattern: Pattern, values: Values, line: str) -> None:
        if pattern.proves not in _BYSTANDERS:
            self._read_trace()
        if pattern.proves in (Sign.RUN_START, Sign.LOADED) or pattern.ends_run:
            self._window.forget()
            self._run_trace = None
        if pattern.proves is Sign.MISMATCH and "seq" not in values:
            values = values | self._where_the_first_mismatch_is()
        origin = origin_of(line)
        identity = (pattern, origin, *values.items())
        if repeated := self._seen_in_run.get(identity):
            repeated.count += 1
            return
        fault_class = FaultClass(values.pop("class")) if "class" in values else pattern.fault_class
        observation = Observation(
            sign=pattern.proves,
            evidence=Evidence(self.log.source, self._line, _as_evidence(line, pattern)),
            values=values,
            fault_class=fault_class,
            origin=origin,
            ends_run=pattern.ends_run,
            from_playback=pattern.printer in (Printer.PLAYBACK, Printer.TRIAGE),
            note=pattern.note.format_map(values) if pattern.note else None,
        )
        if pattern.ends_run or pattern.proves in (Sign.RUN_START, Sign.BANNER, Sign.LOADED):
            self._seen_in_run.clear()
            self._keep(observation, pattern)
        elif self._keep(observation, pattern):
            self._seen_in_run[identity] = observation

    def _where_the_first_mismatch_is(self) -> Values:
        """The oldest playback does not say, so it has to be taken from the trace while it can."""
        if any(seen.sign is Sign.MISMATCH for seen in self._seen_in_run.values()):
            return {}
        self._read_trace()
        event = self._run_trace and self._run_trace.trace and self._run_trace.trace.event
        return {"index": str(event.index)} if event else {}

    def _read_trace(self) -> None:
        """Keep one trace for each run: the latest."""
        found = self._window.read()
        if found is None:
            return
        line, trace = found
        if trace.restarted:
            self._seen_in_run.clear()
        elif self._run_trace and self._run_trace.trace:
            trace.restarted = self._run_trace.trace.restarted
            self._run_trace.trace = trace
            return
        replayed = bool(trace.launch or trace.event or trace.heartbeats or trace.pairs)
        evidence = Evidence(self.log.source, line, "")
        self._run_trace = Observation(Sign.TRACE, evidence, from_playback=replayed, trace=trace)
        self._keep(self._run_trace, None)

    def _keep(self, observation: Observation, pattern: Pattern | None) -> bool:
        kind = (pattern, observation.fault_class)
        self._kept[kind] += 1
        if self._kept[kind] > MAX_OBSERVATIONS_OF_A_KIND:
            return False
        self.log.observations.append(observation)
        return True


@cache
def _patterns_by_keyword() -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, pattern in enumerate(PATTERNS):
        for keyword in pattern.all_keywords:
            positions.setdefault(keyword, []).append(position)
    return positions


@cache
def _keyword_finder() -> re.Pattern[bytes]:
    return linear(b"|".join(rb"\Q%s\E" % keyword.encode() for keyword in _patterns_by_keyword()))


def _patterns_for(line: str) -> list[Pattern]:
    table = _patterns_by_keyword()
    positions = {position for keyword in table if keyword in line for position in table[keyword]}
    return [PATTERNS[position] for position in sorted(positions)]


def _line_around(text: bytes, position: int, floor: int) -> tuple[int, int]:
    floor = max(floor, position - MAX_MESSAGE_SIZE)
    start = max(text.rfind(b"\n", floor, position), text.rfind(b"\r", floor, position)) + 1
    ceiling = min(position + MAX_MESSAGE_SIZE, len(text))
    end = _LINE_END.search(text, position, ceiling)
    return start or floor, end.start() if end else ceiling


def _iter_lines_below(text: bytes, position: int) -> Iterator[str]:
    """The next lines that hold anything, without their prefixes."""
    ceiling = min(position + _LOOKAHEAD, len(text))
    while position < ceiling:
        end = _LINE_END.search(text, position, ceiling)
        stop = end.start() if end else ceiling
        if stop > position and (
            line := without_prefix(text[position:stop].decode(errors="replace"))
        ):
            yield line
        position = stop + 1


def _as_evidence(line: str, pattern: Pattern) -> str:
    """The line, or the part of a long one that holds the message."""
    position = min((line.find(word) for word in pattern.all_keywords if word in line), default=0)
    start = position - 100 if position > 200 else 0
    return ("..." if start else "") + clipped(line[start:].strip(), _MAX_EVIDENCE)
