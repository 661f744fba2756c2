"""API ids, payload layouts and replay classes, from the generated `tables.json`."""

import json
from functools import cache
from pathlib import Path
from struct import Struct
from typing import Any, NamedTuple

from triage.archive.framing import HEADER_SIZE


class Layout(NamedTuple):
    """The fixed fields that follow a record's header."""

    names: tuple[str, ...]
    addresses: frozenset[str]
    struct: Struct

    @property
    def record_size(self) -> int:
        return HEADER_SIZE + self.struct.size

    def read(self, buffer: bytes, start: int) -> dict[str, Any]:
        values = self.struct.unpack_from(buffer, start + HEADER_SIZE)
        return dict(zip(self.names, values, strict=True))


def newest_version() -> int:
    return max(map(int, _tables()["versions"]))


def table_names(version: int) -> list[str]:
    """The id tables that writers of a format version are known to use."""
    return list(_tables()["versions"].get(str(version), ()))


@cache
def id_table(name: str) -> tuple[str, ...]:
    """API names by id."""
    apis = list(_tables()["apis"])
    runs = _tables()["id_tables"][name]
    return tuple(api for first, length in runs for api in apis[first : first + length])


def known_apis() -> list[str]:
    return list(_tables()["apis"])


def replay_class(api: str) -> str:
    """Look up an API's class: `real`, `noop`, `unreplayable`, `error_stub` or `unknown`."""
    return str(_tables()["apis"].get(api, ["unknown"])[0])


@cache
def layouts(api: str) -> tuple[Layout, ...]:
    """List the layouts that an API's records have had, largest first."""
    found = (_parse_layout(text) for text in _tables()["apis"].get(api, [None])[1:])
    return tuple(sorted(found, key=lambda layout: -layout.record_size))


def layout_for(api: str, record_size: int) -> Layout | None:
    """The layout of that size, or else the longest that the record can hold."""
    return next((layout for layout in layouts(api) if layout.record_size <= record_size), None)


def _parse_layout(text: str) -> Layout:
    fields = [field.split(":") for field in text.split()]
    return Layout(
        names=tuple(name for name, _ in fields),
        addresses=frozenset(name for name, code in fields if code == "@"),
        struct=Struct("<" + "".join(code for _, code in fields).replace("@", "Q")),
    )


@cache
def _tables() -> Any:
    return json.loads(Path(__file__).with_name("tables.json").read_bytes())
