"""The kernels that may be behind a failure that none can be named for, likeliest first."""

from collections.abc import Sequence

from triage.analysis.attribution.claims import Doubt, Suspicion
from triage.analysis.state.flight import GraphLaunch, launches_of
from triage.analysis.state.location import Location
from triage.model.memory import DifferingReadBack, Relation
from triage.model.operations import Operation
from triage.wording.reasons import When, WhySuspected
from triage.wording.statement import Statement

_FOLD_ABOVE = 20
_MAX_CONSIDERED = 50_000


def rank_suspects(
    work: list[Operation], when: When, doubts: Sequence[Doubt] = (), fault: Location | None = None
) -> list[Suspicion]:
    """Rank those that point at the fault, those that the log mentions, then the latest work."""
    found: dict[tuple[str | None, int | None], Statement] = {}
    if fault:
        is_null = fault.relation is Relation.NULL_PAGE
        why = WhySuspected.PASSES_NULL if is_null else WhySuspected.POINTS_AT_FAULT
        for use in fault.uses:
            found.setdefault((use.launch.name, use.seq), why(when=when(), index=use.pointer.index))
    for suspicion in (suspicion for doubt in doubts for suspicion in doubt.suspicions):
        found.setdefault((suspicion.kernel, suspicion.seq), suspicion.reason)
    for item in reversed(work):
        why = WhySuspected.IN_GRAPH if isinstance(item, GraphLaunch) else WhySuspected.IN_FLIGHT
        reason = why(when=when())
        for launch in launches_of(item) if len(found) < _MAX_CONSIDERED else ():
            found.setdefault((launch.name, item.seq), reason)
        if isinstance(item, GraphLaunch) and not (item.graph.is_known or item.graph.launches):
            found[None, item.seq] = WhySuspected.UNKNOWN_GRAPH(when=when())
    suspects = [Suspicion(name, seq, reason) for (name, seq), reason in found.items()]
    return suspects if len(suspects) <= _FOLD_ABOVE else _each_kernel_first(suspects)


def rank_takers(mismatch: DifferingReadBack) -> list[Suspicion]:
    takers = dict.fromkeys((row.kernel_name, row.seq) for row in mismatch.launches)
    return [Suspicion(*taker, WhySuspected.TOOK_BUFFER(seq=mismatch.seq)) for taker in takers]


def _each_kernel_first(suspects: list[Suspicion]) -> list[Suspicion]:
    """Move each kernel's repeats to the end, so that they are what a cut list loses."""
    first: dict[str | None, Suspicion] = {}
    for suspect in suspects:
        first.setdefault(suspect.kernel, suspect)
    return [*first.values(), *(s for s in suspects if first[s.kernel] is not s)]
