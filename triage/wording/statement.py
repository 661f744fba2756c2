"""A fact as data: which sentence says it, and the values that go into that sentence."""

from enum import Enum
from string import Formatter
from typing import Any

from msgspec import Struct

from triage.wording import counted, listed, size_in_words


class Template(Enum):
    """A catalogue of sentences. A member's name is its id, and calling it makes a statement.

    Besides Python's own, a field may have the format `size`, `count NOUN`, `list [MOST]` or `all`.
    """

    @property
    def text(self) -> str:
        return " ".join(self.value.split())

    def __call__(self, **values: object) -> "Statement":
        return Statement(self, tuple(values.items()))


class Statement(Struct, frozen=True):
    template: Template
    values: tuple[tuple[str, object], ...]

    def __str__(self) -> str:
        return _English().vformat(self.template.text, (), dict(self.values))


class _English(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec.split(maxsplit=1):
            case ["size"]:
                return size_in_words(value)
            case ["count", noun]:
                return counted(value, noun)
            case ["list", *most]:
                return listed([str(item) for item in value], *map(int, most))
            case ["all"]:
                return ", and ".join(map(str, value))
        return format(value, format_spec)
