"""Remembers what lines said, so that a flood of the same ones is counted and not read again."""

import re
from collections import Counter

from msgspec import Struct

from triage.logs.messages import LinesBelow, Message, read_messages

_MOST_LINES = 8192
_LONGEST_LINE = 1024
_LONGEST_BELOW = 1024
_CLOCK_REACH = 120
# Each starts with a digit, so that `re` skips ahead to one.
_CLOCK = re.compile(rb"\d(?:\d:\d\d:\d\d(?:[.,]\d{1,9})?|\d{0,8}+\.\d{6}(?=\])|\d{5,19}+(?= us: ))")
"""As CI services and loggers, the kernel's log and the runtime put one before a message."""
_LONG_NUMBER = re.compile(rb"\d(?<!\w\d)(?:x[0-9a-f]{9,16}|\d{4,8})\b")
"""No error code or status has that many digits, so it cannot change a message's kind."""
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class Reading(Struct, frozen=True, eq=False):
    messages: list[Message]
    below: bytes
    """It holds only where this text follows."""


class Stretch(Struct, frozen=True):
    """Remembered lines that follow one another."""

    end: int
    """That of the last, before its line break."""
    repeats: list[tuple[Message, int, int]]
    """Each message, how often it came, and how many lines down it last did; in that order."""


class Repeats:
    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._readings: dict[bytes, Reading | None] = {}
        """None for a line that has to be read each time."""
        self._left_out: dict[bytes, Reading] = {}
        """By their form, the lines whose kind of message has reached its limit."""

    def forget(self) -> None:
        self._seen.clear()
        self._readings.clear()
        self._left_out.clear()

    def is_due(self, line: bytes) -> bool:
        """Note a line, and say whether this is its second time. Most never come again."""
        if len(line) > _LONGEST_LINE or (key := _timeless(line)) in self._readings:
            return False
        if len(self._seen) >= _MOST_LINES:
            self.forget()
        if key in self._seen:
            self._readings[key] = None
            return True
        self._seen.add(key)
        return False

    def learn(self, line: bytes, messages: list[Message], below: LinesBelow) -> None:
        key = _timeless(line)
        # A pattern could take the time for a part of its message.
        if key != line:
            others = read_messages(key.decode(errors="replace"), below)
            if [each.identity for each in others] != [each.identity for each in messages]:
                return
        if reading := _as_reading(messages, below):
            self._readings[key] = reading

    def learn_left_out(self, line: bytes, messages: list[Message], below: LinesBelow) -> None:
        if len(self._left_out) < _MOST_LINES and (reading := _as_reading(messages, below)):
            self._left_out[_form_of(_timeless(line))] = reading

    def find_stretch(self, text: bytes, start: int, limit: int) -> Stretch | None:
        """Go on from the start of a line while lines are remembered, and end before `limit`."""
        if not (self._readings or self._left_out):
            return None
        readings: list[Reading] = []
        look_up, find, end = self._readings.get, text.find, start
        while start <= (stop := find(b"\n", start, start + _LONGEST_LINE)) < limit:
            line = text[start:stop].removesuffix(b"\r")
            reading = look_up(line) or self._look_up_its_like(_timeless(line))
            if reading is None or not text.startswith(reading.below, start + len(line)):
                break
            readings.append(reading)
            start, end = stop + 1, start + len(line)
        if not readings:
            return None
        counts, places = Counter(readings), {each: place for place, each in enumerate(readings)}
        in_order = sorted(places, key=places.__getitem__)
        return Stretch(end, [(m, counts[r], places[r]) for r in in_order for m in r.messages])

    def _look_up_its_like(self, key: bytes) -> Reading | None:
        reading = self._readings.get(key)
        return self._left_out.get(_form_of(key)) if self._left_out and not reading else reading


def _as_reading(messages: list[Message], below: LinesBelow) -> Reading | None:
    text = below.text_read
    return None if text is None or len(text) > _LONGEST_BELOW else Reading(messages, text)


def _timeless(line: bytes) -> bytes:
    if clock := _CLOCK.search(line, 0, _CLOCK_REACH):
        return line[: clock.start()] + clock[0].translate(_ZEROS) + line[clock.end() :]
    return line


def _form_of(line: bytes) -> bytes:
    return _LONG_NUMBER.sub(b"#", line)
