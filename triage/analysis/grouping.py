"""From many findings to a few causes."""

import re
from collections.abc import Iterable, Sequence

from triage.analysis.known_issues import Rule, label
from triage.model.finding import Finding, KnownIssue
from triage.model.results import BatchEntry, Group
from triage.model.verdicts import FaultClass


def entry_of(finding: Finding, source: str = "", stored_as: str = "") -> BatchEntry:
    device = re.search(r"\((gfx[^)]*)\)", finding.replay_device or "")
    return BatchEntry(
        input=source,
        finding=stored_as,
        summary=finding.summary,
        fault_class=finding.fault_class,
        signature=finding.signature,
        signature_is_weak=finding.signature_is_weak,
        kernel_name=finding.kernel_name,
        kernel_short=finding.kernel_short,
        architecture=finding.capture_gcn_arch or (device[1] if device else None),
    )


def group(entries: Iterable[BatchEntry], rules: Sequence[Rule]) -> list[Group]:
    """Largest first. A signature that is known on one architecture only makes two groups."""
    members: dict[tuple[str | None, FaultClass, KnownIssue | None], list[BatchEntry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.input):
        members.setdefault((entry.signature, entry.fault_class, label(entry, rules)), []).append(
            entry
        )
    groups = [
        Group(
            signature=signature,
            fault_class=fault_class,
            kernel_name=alike[0].kernel_name,
            kernel_short=alike[0].kernel_short,
            count=len(alike),
            weak=alike[0].signature_is_weak,
            known_issue=known,
            inputs=[entry.input for entry in alike],
            findings=[entry.finding for entry in alike],
            summaries=[entry.summary for entry in alike],
        )
        for (signature, fault_class, known), alike in members.items()
    ]
    return sorted(groups, key=lambda g: (-g.count, g.signature is None, g.weak, g.signature or ""))
