"""One row of the message table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum

from triage.logs.regex import linear
from triage.logs.wrappers import own_words
from triage.model.observations import Sign
from triage.model.verdicts import FaultClass

Values = dict[str, str]
Reader = Callable[[Values, Iterator[str]], Values | None]
"""Completes a match from its groups and the lines below it, or rejects it with None.

It may set `class` to a fault class, which then replaces the pattern's own.
"""


class Printer(Enum):
    ROCR = "ROCr runtime"
    HIP = "HIP runtime"
    DEBUG_AGENT = "ROCm debug agent"
    DRIVER = "Linux kernel"
    LOADER = "dynamic loader"
    SANITIZER = "sanitizer"
    APPLICATION = "application or library"
    SUPERVISOR = "shell, launcher or scheduler"
    CAPTURE = "HRR capture"
    PLAYBACK = "hrr-playback"
    INFO = "hrr-playback --info"
    TRIAGE = "hrr-triage, or the scripts that it replaces"


@dataclass(frozen=True, eq=False)
class Pattern:
    printer: Printer
    keywords: str | tuple[str, ...]
    """Literal text, one of which every matching line holds. Only such lines are looked at."""
    expression: str
    proves: Sign
    fault_class: FaultClass | None = None
    read: Reader | None = None
    unless: str | None = None
    """Rejects a match. It sees no prefix, where a host's or a service's name could trip it."""
    note: str | None = None
    """A sentence for the finding, formatted with the values."""
    ends_run: bool = False
    may_start_line: bool = False
    """The expression uses `^`, which then also stands for the end of a prefix."""

    @property
    def all_keywords(self) -> tuple[str, ...]:
        return (self.keywords,) if isinstance(self.keywords, str) else self.keywords

    def match(self, line: str, below: Callable[[], Iterator[str]]) -> Values | None:
        expression = linear(self.expression)
        found = expression.search(line)
        if found is None and self.may_start_line:
            found = expression.search(own_words(line))
        if found is None or (self.unless and linear(self.unless).search(own_words(line))):
            return None
        values = groups_of(found.groupdict())
        return self.read(values, below()) if self.read else values


def groups_of(groups: dict[str, str | None]) -> Values:
    return {name: value for name, value in groups.items() if value is not None}


def constant(**fixed: str) -> Reader:
    """A reader for a message whose meaning is in its wording."""
    return lambda values, _below: values | fixed
