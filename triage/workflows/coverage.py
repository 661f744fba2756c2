"""Which of a HIP runtime's exports a tracing proxy never sees."""

import re
from pathlib import Path

from triage.errors import TriageError
from triage.host.elf import hip_exports
from triage.model.host import CoverageReport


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


def _version_order(node: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d{1,9}", node)], node
