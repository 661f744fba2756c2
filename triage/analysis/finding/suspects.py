"""Candidates for a failure that no kernel can be named for, likeliest first."""

from collections.abc import Sequence

from triage.analysis.finding.scene import Blame
from triage.analysis.kernel_names import short_name
from triage.analysis.record.flight import GraphLaunch, launches_of
from triage.model.finding import Suspect
from triage.model.memory import FaultLocation, Mismatch, Relation
from triage.model.operations import Operation

_FOLD_ABOVE = 20
_MAX_CONSIDERED = 50_000


def rank_suspects(
    blame: Blame, work: Sequence[Operation], when: str, location: FaultLocation | None
) -> list[Suspect]:
    """Those that point at the fault, those that the log mentions, then the rest, latest first."""
    found: dict[tuple[str | None, int | None], str] = {}
    if location:
        what = (
            "is null"
            if location.relation is Relation.NULL_PAGE
            else "points into the faulting memory"
        )
        for argument in location.arguments:
            reason = f"in flight {when}, and argument {argument.index} {what}"
            found.setdefault((argument.kernel_name, argument.seq), reason)
    for name, seq, reason in blame.candidates:
        found.setdefault((name, seq), reason)
    for item in reversed(work):
        how = "run by a graph launch that was" if isinstance(item, GraphLaunch) else "a launch"
        reason = f"{how} in flight {when}"
        for launch in launches_of(item) if len(found) < _MAX_CONSIDERED else ():
            found.setdefault((launch.name, item.seq), reason)
        if isinstance(item, GraphLaunch) and not (item.graph.is_known or item.graph.launches):
            found[None, item.seq] = f"a graph of unknown kernels in flight {when}"
    suspects = [Suspect(name, short_name(name), seq, why) for (name, seq), why in found.items()]
    return suspects if len(suspects) <= _FOLD_ABOVE else _each_kernel_first(suspects)


def rank_takers(mismatch: Mismatch) -> list[Suspect]:
    reason = f"took the buffer that differed at event {mismatch.seq}"
    takers = {(row.kernel_name, row.seq): row for row in mismatch.launches}.values()
    return [Suspect(row.kernel_name, row.kernel_short, row.seq, reason) for row in takers]


def _each_kernel_first(suspects: list[Suspect]) -> list[Suspect]:
    """A long list gets cut, and one kernel's repeats must not push out the others."""
    first: dict[str | None, Suspect] = {}
    for suspect in suspects:
        first.setdefault(suspect.kernel_name, suspect)
    return [*first.values(), *(s for s in suspects if first[s.kernel_name] is not s)]
