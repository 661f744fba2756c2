"""Takes host names, user names and home paths out of a report, before it has a format."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from triage.reports.private_names import BEFORE_THE_MESSAGE, HOME, HOST, LOGIN, MAYBE_HOST, USER

# As bare words, these would take ordinary English out of the report.
_COMMON_WORDS = {"root", "user", "host", "localhost", "node", "gpu", "test", "ci", "runner"}
_IDENTIFYING_FIELDS = ("kernel", "signature", "nameless_signature", "api", "id")
_HOST, _USER = "<host>", "<user>"
_WORD = re.compile(r"[A-Za-z0-9]++|[^A-Za-z0-9]")

_T = TypeVar("_T")


class Redactor:
    """Keeps the names that it has come across, and takes them out of all that follows too."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}
        """Of the names that start with each word. A job can have thousands of hosts."""
        home = os.path.expanduser("~").rstrip("/")
        self._own_home = re.compile(rf"{re.escape(home)}(?![\w.-])") if home else None
        with contextlib.suppress(OSError, KeyError):
            self._add(getpass.getuser(), _USER)
        self._add_host(socket.gethostname())

    def redact(self, report: _T) -> _T:
        """Takes text, or any model object."""
        map_text(report, self._learn)
        result: _T = map_text(report, self._hide)
        return result

    def _learn(self, text: str, field: str) -> str:
        # The line that gave it need not be among the evidence.
        if field.endswith(".host"):
            self._add_host(text)
        for found in (*HOME.finditer(text), *USER.finditer(text)):
            self._add(found[found.lastindex] if found.lastindex else "", _USER)
        for found in HOST.finditer(text):
            self._add_host(found[found.lastindex or 0])
        for name in MAYBE_HOST.findall(text):
            if not name.replace("_", "").isalpha():
                self._add_host(name)
        for user, host in LOGIN.findall(text):
            self._add(user, _USER)
            self._add_host(host)
        return text

    def _add_host(self, name: str) -> None:
        self._add(name, _HOST)
        self._add(name.partition(".")[0], _HOST)

    def _add(self, name: str, stand_in: str) -> None:
        name = name.rstrip(".")
        if len(name) > 1 and not name.isdecimal() and name.lower() not in _COMMON_WORDS:
            self._names[name] = stand_in
            self._lengths.setdefault(_WORD.findall(name)[0], set()).add(len(name))

    def _hide(self, text: str, field: str) -> str:
        name = field.rpartition(".")[2]
        if name == "host":
            return _HOST
        if field == "Evidence.text":
            text = _cut_to_message(text)
        if self._own_home:
            text = self._own_home.sub("<home>", text)
        text = MAYBE_HOST.sub(_without_host, HOST.sub(_without_host, HOME.sub("<home>", text)))
        return text if name.startswith(_IDENTIFYING_FIELDS) else self._without_names(text)

    def _without_names(self, text: str) -> str:
        """Replace the longest name at each place, unless it is part of a longer word."""
        parts, done = [], 0
        for word in _WORD.finditer(text):
            if word[0] not in self._lengths or (start := word.start()) < done:
                continue
            for end in (start + size for size in sorted(self._lengths[word[0]], reverse=True)):
                after = text[end : end + 1]
                if text[start:end] in self._names and not (after.isascii() and after.isalnum()):
                    parts += [text[done:start], self._names[text[start:end]]]
                    done = end
                    break
        return "".join((*parts, text[done:]))


def _without_host(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return f"{found.string[found.start() : start]}{_HOST}{found.string[end : found.end()]}"


def _cut_to_message(line: str) -> str:
    """What the program had printed on the line can hold anything, such as the path of its data."""
    found = BEFORE_THE_MESSAGE.match(line)
    if found is None or found.end() == found.end("rank"):
        return line
    return f"{found['rank']}...{line[found.end() :]}"


def map_text(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """Copy a model object. `change` gets each text, and its field as `Class.name`."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return change(value, field)
    if type(value) in (list, tuple):
        return type(value)(map_text(item, change, field) for item in value)
    if isinstance(value, dict):
        return {key: map_text(item, change, field) for key, item in value.items()}
    kind = type(value)
    names = getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", ())
    changed = {n: map_text(getattr(value, n), change, f"{kind.__name__}.{n}") for n in names}
    return kind(**changed) if changed else value
