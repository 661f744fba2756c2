"""The HIP functions that a library exports."""

import re
from collections.abc import Iterable
from pathlib import Path

from triage.host.elf import read_exports

_MANGLED = re.compile(r"_Z(\d{1,3})")


def hip_exports(path: Path) -> dict[str, set[str | None]]:
    exports = read_exports(path)
    return {n: nodes for n, nodes in exports.items() if api_name(n).startswith(("hip", "__hip"))}


def without_ids(exports: Iterable[str], apis: Iterable[str | None]) -> list[str]:
    known = set(apis)
    # The plain name is the first revision of an API that has had several.
    return sorted(
        name
        for name in {api_name(export) for export in exports}
        if not {name, f"{name}R0000"} & known
    )


def api_name(symbol: str) -> str:
    """Take the API's name from a symbol. A few entry points are exported under C++ names."""
    mangled = _MANGLED.match(symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else symbol
