"""From many findings to a few causes."""

from collections.abc import Iterable, Sequence

from triage.analysis.known_issues import Rule, label
from triage.model.finding import KnownIssue
from triage.model.results import BatchEntry, Group
from triage.model.verdicts import FaultClass


def group(entries: Iterable[BatchEntry], rules: Sequence[Rule]) -> list[Group]:
    """Group by signature, largest first. One known on only some architectures makes two groups."""
    members: dict[tuple[str | None, FaultClass, KnownIssue | None], list[BatchEntry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.input):
        signature, fault_class = entry.signature, entry.fault_class
        known = label(rules, fault_class, signature, entry.kernel_name, entry.architecture)
        members.setdefault((signature, fault_class, known), []).append(entry)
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
