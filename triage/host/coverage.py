"""Which of a HIP runtime's exports a tracing proxy, or an archive format, never sees."""

import re
from collections.abc import Iterable
from pathlib import Path

from triage.errors import TriageError
from triage.host.elf import read_exports
from triage.model.host import CoverageReport

_MANGLED = re.compile(r"_Z(\d{1,3})")


def measure_coverage(runtime: Path, interposer: Path) -> CoverageReport:
    offered, wrappers = hip_exports(runtime), hip_exports(interposer)
    if not offered:
        raise TriageError(f"{runtime} exports no HIP function. Pass libamdhip64 first.")
    # A wrapper with no version intercepts any. One in another node is silently bypassed.
    wrapped = {
        name
        for name, nodes in offered.items()
        if name in wrappers and (None in wrappers[name] | nodes or nodes <= wrappers[name])
    }
    all_nodes = {node for nodes in offered.values() for node in nodes if node}
    covered = {node for name in wrapped for node in offered[name]}
    covered |= {node for name in offered for node in offered[name] & wrappers.get(name, set())}
    return CoverageReport(
        runtime=str(runtime),
        interposer=str(interposer),
        exports=len(offered),
        wrapped=len(wrapped),
        missing=sorted(offered.keys() - wrappers.keys()),
        wrong_version=sorted(offered.keys() & wrappers.keys() - wrapped),
        extra=sorted(wrappers.keys() - offered.keys()),
        missing_version_nodes=sorted(all_nodes - covered, key=_version_order),
    )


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
    """A few entry points are exported under C++ names."""
    mangled = _MANGLED.match(symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else symbol


def _version_order(node: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d{1,9}", node)], node
