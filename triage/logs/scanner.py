"""Finds the few lines of a log that mean something, in one pass and in bounded memory."""

import re
import sys

from triage.errors import TriageError, reason_of
from triage.logs.alarms import read_alarms
from triage.logs.blocks import Block, Blocks
from triage.logs.environment import read_environment
from triage.logs.excerpt import ExcerptKeeper
from triage.logs.messages import LOOKAHEAD, LinesBelow, keyword_finder, read_messages
from triage.logs.patterns import NEVER_AFTER
from triage.logs.patterns.pattern import Pattern
from triage.logs.runs import MAX_OF_A_KIND, RunCollector, is_only_counted
from triage.logs.runtime_trace.reader import means_nothing
from triage.logs.runtime_trace.syntax import MARK, whole_calls
from triage.logs.settings import list_prompts
from triage.logs.traces.syntax import holds_tracing, is_only_tracing
from triage.logs.unpacking import Readable
from triage.logs.wrappers import unwrap_block
from triage.model.excerpt import line_around, part_around
from triage.model.observations import Evidence, Symptom
from triage.model.run import Log
from triage.wording.notes import Note

MAX_MESSAGE_SIZE = 16 << 10
"""How much of a longer line is read on each side of a keyword."""
_LONGEST_KEYWORD = 100
_SHORTEST_STRETCH = 2 << 10
# From level 4 the runtime's trace has one for each launch, which is no dump of a failed queue.
_TRACED_PACKET = re.compile(
    rb":[4-6]:[\w. ]{0,60}:[ \d]{1,8}: ?\d{1,20}d? us: .{0,200}?Header =.*\d$"
)


def read_log(path: str, is_original: bool = False) -> Log:
    """Read a saved log into its runs. `-` is standard input."""
    try:
        if path == "-":
            return scan(sys.stdin.buffer, "<stdin>", is_original=is_original)
        with open(path, "rb") as stream:
            return scan(stream, path, is_original=is_original)
    except IsADirectoryError as error:
        raise TriageError(
            f"{path} is a folder, not a log. Pass an archive with --archive, or use "
            "`hrr-triage batch` for a folder of logs."
        ) from error
    except OSError as error:
        raise TriageError(
            f"Cannot read the log {path}: {reason_of(error)}. Check the path and its permissions."
        ) from error


def scan(stream: Readable, source: str, unwritten: bytes = b"", is_original: bool = False) -> Log:
    """Read a stream, and the plain text `unwritten` after it, into its runs."""
    scanner, blocks, notes = _Scanner(source), Blocks(stream), []
    for block in blocks:
        scanner.feed_block(block)
    if blocks.why_cut:
        notes.append(Note.LOG_READ_IN_PART(source=source, reason=blocks.why_cut))
    scanner.feed(unwrap_block(blocks.rest + unwritten), is_last=True)
    runs = scanner.collector.finish(is_original)
    if scanner.is_empty:
        notes.append(Note.LOG_EMPTY(source=source))
    if scanner.collector.has_left_out:
        notes.append(Note.MESSAGES_LEFT_OUT(source=source, most=MAX_OF_A_KIND))
    excerpt = scanner.excerpt.finish()
    failed_at = min((each.line for run in runs for each in run.having(Symptom)), default=None)
    environment = read_environment(excerpt, failed_at)
    alarms, prompts = read_alarms(excerpt), list_prompts(excerpt)
    return Log(source, runs, tuple(notes), excerpt, environment, alarms, prompts)


class _Scanner:
    def __init__(self, source: str) -> None:
        self.collector = RunCollector(source)
        self.excerpt = ExcerptKeeper(source)
        self.is_empty = True
        self._line = 1
        self._source = source
        self._held = b""

    def feed_block(self, block: Block) -> None:
        text, held = block.text, self._held
        if block.is_wrapped:
            self._feed_wrapped(text)
        elif block.is_quiet and (not held or held.endswith(b"\n")):
            self._scan(held + text[:LOOKAHEAD], len(held))
            self._pass_over(text)
            self._held, self.is_empty = b"", False
        else:
            self.feed(text)

    def _feed_wrapped(self, text: bytes) -> None:
        """Hand a runtime trace's routine stretches straight to its reader, and scan the rest."""
        position, stretch, has_returns = 0, _SHORTEST_STRETCH, b"\r" in text
        limit = len(text) - LOOKAHEAD
        while 0 <= (mark := text.find(MARK, position + stretch)) < limit:
            start = text.find(b"\n", mark) + 1
            if not start:
                break
            held = self._held + unwrap_block(text[position:start])
            if keyword_finder().search(held):
                self._scan(held + unwrap_block(text[start : start + LOOKAHEAD]), len(held))
            else:
                self._pass_over(held)
            self._held, self.is_empty = b"", False
            take, forms = self.collector.runtime_trace.take, whole_calls(has_returns)
            position, self._line, end = take(forms, self._line, text, start)
            # Where threads interleave this gains nothing, so it is tried ever more seldom.
            is_worth_it = position - start > _SHORTEST_STRETCH
            stretch = max(end - position, 0) if is_worth_it else 2 * stretch + _SHORTEST_STRETCH
        self.feed(unwrap_block(text[position:]))

    def feed(self, text: bytes, is_last: bool = False) -> None:
        """Scan all but the end, which a message before it may need to look into."""
        text = self._held + text
        self.is_empty &= not text or (text.isspace() and b"\n" not in text)
        limit = max(len(text) - LOOKAHEAD, 0)
        limit = text.rfind(b"\n", max(limit - MAX_MESSAGE_SIZE, 0), limit) + 1 or limit
        self._held = text[self._scan(text, len(text) if is_last else limit) :]

    def _scan(self, text: bytes, limit: int) -> int:
        done = position = 0
        while hit := keyword_finder().search(text, position, limit + _LONGEST_KEYWORD):
            if hit.start() >= limit:
                break
            if text.endswith(NEVER_AFTER, 0, hit.start()):
                position = hit.end()
                continue
            start, end = line_around(text, hit.start(), done, MAX_MESSAGE_SIZE)
            if _TRACED_PACKET.search(text, start, end):
                position = end
                continue
            self._pass_over(text[done:start])
            done = position = self._count_repeats(text, start, limit) or self._read_line(
                text, start, end
            )
        self._pass_over(text[done:limit])
        return max(done, limit)

    def _pass_over(self, text: bytes) -> None:
        if len(text) > 1:
            self.collector.window.add(self._line, text)
            self.collector.runtime_trace.add(self._line, text)
        first, self._line = self._line, self._line + text.count(b"\n")
        self.excerpt.add(first, text, self._line)

    def _count_repeats(self, text: bytes, start: int, limit: int) -> int | None:
        """Take all the remembered lines from here on, if there are any, and give their end."""
        # Tracing that waits to be read may show that a new run has begun.
        if not self.collector.window.is_empty:
            return None
        stretch = self.collector.repeats.find_stretch(text, start, limit)
        if stretch is None:
            return None
        for message, count, lines_down in stretch.repeats:
            self.collector.add_repeats(message, count, self._line + lines_down)
        first, self._line = self._line, self._line + text.count(b"\n", start, stretch.end)
        self.excerpt.add(first, text[start : stretch.end], self._line)
        return stretch.end

    def _read_line(self, text: bytes, start: int, end: int) -> int:
        raw = text[start:end]
        line = raw.decode(errors="replace").lstrip("\ufffd")
        self.excerpt.add(self._line, raw, self._line)
        is_traced = (is_tracing := is_only_tracing(line)) or holds_tracing(line)
        if is_traced:
            self.collector.window.add(self._line, raw)
        if is_tracing:
            return end
        self.collector.runtime_trace.add_message(self._line, raw)
        below, needs_reading = LinesBelow(text, end), is_traced
        messages, kept = read_messages(line, below), 0
        for message in messages:
            evidence = Evidence(self._source, self._line, _as_evidence(line, message.pattern))
            kept += self.collector.add(message, evidence)
            needs_reading |= not is_only_counted(message)
            if isinstance(message.said, Symptom):
                self.excerpt.mark()
                needs_reading |= self.excerpt.has_marks_left
        repeats, is_left_out = self.collector.repeats, bool(messages) and not kept
        if not needs_reading and (is_left_out or repeats.is_due(raw)) and means_nothing(raw):
            (repeats.learn_left_out if is_left_out else repeats.learn)(raw, messages, below)
        return end


def _as_evidence(line: str, pattern: Pattern) -> str:
    """The line, or the part of a long one that holds the message."""
    position = min((line.find(word) for word in pattern.all_keywords if word in line), default=0)
    return part_around(line, position)
