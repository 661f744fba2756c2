"""Lists every failure, and compares a replay's with the captured run's own."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec import Struct

from triage.analysis.attribution.runtime import reported_kernel
from triage.analysis.state.location import NEAR, Location
from triage.analysis.verdict.incidents import TRAP_STATUSES, Incident
from triage.analysis.verdict.precedence import Inputs
from triage.hip.kernel_names import could_be, find_spelling, is_cut, same_kernel, short_name
from triage.model import observations as seen
from triage.model.addresses import PAGE_SIZE
from triage.model.finding import Failure
from triage.model.memory import Relation
from triage.model.modes import Mode
from triage.model.verdicts import Cause, FaultClass, Outcome
from triage.wording import clipped
from triage.wording.notes import Note
from triage.wording.reasons import Where
from triage.wording.statement import Statement

_BY_RELATION = {
    Relation.INSIDE: Where.INSIDE,
    Relation.FREED: Where.FREED,
    Relation.PAST_END: Where.PAST_END,
    Relation.BEFORE_START: Where.BEFORE_START,
}
_TRAP = "trap"
_STOP_A_REPLAY_FROM_STARTING = (FaultClass.LIBRARY_MISMATCH, FaultClass.ARCH_MISMATCH)


class Reproduction(Struct, frozen=True):
    original: Failure | None = None
    reproduced: bool | None = None
    """None if there is nothing to compare, or the replay never came far enough to tell."""
    kernels_agree: bool = False
    difference: Statement | None = None
    """How two failures of one class differ."""
    original_kernels: frozenset[str] = frozenset()
    """A failure that was reproduced is in one of these. Empty if it could be any."""

    def allows(self, kernel: str) -> bool:
        return _may_share_one(frozenset([kernel]), self.original_kernels)


class Account(Struct, frozen=True):
    """What is known of where one run failed."""

    kernel: str | None = None
    candidates: frozenset[str] = frozenset()
    """The kernel is one of these. Empty if it could be any."""
    location: Location | None = None

    @property
    def kernels(self) -> frozenset[str]:
        return frozenset([self.kernel]) if self.kernel else self.candidates


def list_failures(inputs: Inputs, kernel: str | None) -> list[Failure]:
    """List the inputs' failures, the described input's first. `kernel` is the leading one's."""
    verdict = inputs.verdict
    incidents = (*verdict.incidents, *inputs.log.incidents, *inputs.preflight.incidents)
    return [
        _as_failure(incident, kernel if incident is verdict.incident else None)
        for incident in dict.fromkeys(incidents)
        if incident.fault_class.is_failure
    ]


def compare_with_original(inputs: Inputs, ours: Account, theirs: Account) -> Reproduction:
    """Find the original failure, and say whether the described run failed the same way."""
    verdict, incident = inputs.verdict, inputs.original.incident
    if incident is None:
        a_replay_passed = any(run.has_passed for run in inputs.log.runs)
        is_programs = verdict.fault_class.is_workload_failure and not verdict.run.is_replay
        if verdict.incident and is_programs and a_replay_passed:
            return Reproduction(_as_failure(verdict.incident, ours.kernel), reproduced=False)
        return Reproduction()
    if verdict is inputs.original:
        return Reproduction(_as_failure(incident, ours.kernel))
    original, own_class = _as_failure(incident, theirs.kernel), verdict.fault_class
    if not (verdict.incident and own_class.is_like(original.fault_class)):
        ran = own_class.outcome is Outcome.PASS or own_class.is_workload_failure
        return Reproduction(original, False if ran else None)
    difference = next(_iter_differences(verdict.incident, ours, incident, theirs), None)
    agree = bool(ours.kernel and theirs.kernel and same_kernel(ours.kernel, theirs.kernel))
    met_a_limit = verdict.incident.cause.cause is Cause.PLAYBACK_LIMIT
    is_moved = any(line.mode is Mode.FILL for line in verdict.run.having(seen.ModeOn))
    is_moved |= ours.location is not None and ours.location.guard is not None
    if difference and difference.template is Note.PLACES_DIFFER and is_moved:
        return Reproduction(original, None, agree, Note.PLACES_NOT_COMPARABLE())
    if difference and (met_a_limit or own_class in _STOP_A_REPLAY_FROM_STARTING):
        return Reproduction(original, None, agree, difference)
    reproduced = not difference and (own_class.is_failure or None)
    return Reproduction(original, reproduced, agree, difference, theirs.kernels)


def _iter_differences(
    replayed: Incident, ours: Account, original: Incident, theirs: Account
) -> Iterator[Statement]:
    own, other = ours.kernels, theirs.kernels
    if not _may_share_one(own, other):
        replay, capture = (sorted(map(short_name, names)) for names in (own, other))
        yield Note.KERNELS_DIFFER(replay=replay, original=capture)
    if not _is_same_place(replayed, ours.location, original, theirs.location):
        replay_place, place = _place(replayed, ours.location), _place(original, theirs.location)
        yield Note.PLACES_DIFFER(replay=replay_place, original=place)
    details = _details(original)
    for kind, values in _details(replayed).items():
        if values and (others := details.get(kind)) and values.keys().isdisjoint(others):
            words, other_words = (next(iter(each.values())) for each in (values, others))
            yield Note.ERRORS_DIFFER(replay=clipped(words, 200), original=clipped(other_words, 200))


def _may_share_one(own: frozenset[str], other: frozenset[str]) -> bool:
    fits_a_cut = any(could_be(cut, name) for cut in filter(is_cut, other) for name in own)
    return not (own and other) or fits_a_cut or any(find_spelling(n, list(other)) for n in own)


def _details(incident: Incident) -> dict[str, dict[object, str]]:
    """Map each detail that tells causes of one class apart to its known values and their words.

    Threads and ranks may each give their own value, and any of them can be the one replayed.
    """
    cause, reason = incident.cause, incident.reason or ""
    symptoms = [*incident.reports(seen.Symptom), *incident.consequences]
    match incident.fault_class:
        case FaultClass.REPLAY_FATAL_API if cause.code is not None:
            return {"code": {cause.code: reason}}
        case FaultClass.DEVICE_ASSERT:
            traps = [trap for trap in incident.reports(seen.Trap) if trap.site]
            sites = [(PurePosixPath(trap.site or "").name, trap.reason) for trap in traps]
            return {
                "site": {site: f"{condition} at {site}" for site, condition in sites},
                "status": {_TRAP: reason},
            }
        case FaultClass.REPLAY_ABORTED:
            return {"status": _statuses(incident)}
        case FaultClass.REPLAY_OOM:
            lack = Cause.GPU_OUT_OF_MEMORY if incident.is_reported_by_gpu else cause.cause
            return {"lack": {lack: reason} if lack else {}}
        case FaultClass.REPLAY_CRASHED:
            numbers = [each.number for each in symptoms if isinstance(each, seen.Signal)]
            return {"signal": {number: f"signal {number}" for number in numbers if number}}
        case FaultClass.HOST_SANITIZER:
            errors = (each for each in symptoms if isinstance(each, seen.FatalError))
            checks = [error.sanitizer_check for error in errors if error.sanitizer_check]
            # Several checks open with "attempting", and only the summary tells them apart.
            return {"check": {c: c for c in checks}, "summary": {c: c for c in checks[1:]}}
    if not isinstance(cause, seen.FatalError):
        return {}
    # The folder and the version of a library are the host's.
    library = PurePosixPath(cause.library or "").name.partition(".")[0]
    named = {"library": library, "symbol": cause.symbol, "architecture": cause.architecture}
    return {kind: {value: value} for kind, value in named.items() if value}


def _statuses(incident: Incident) -> dict[object, str]:
    """List a queue's statuses in the runtime's and the debug agent's spelling alike."""
    statuses: dict[object, str] = {}
    for status in (error.status for error in incident.reports(seen.QueueError)):
        if status in TRAP_STATUSES:
            statuses[_TRAP] = status
        elif name := status.removeprefix("HSA_STATUS_ERROR").lstrip("_"):
            statuses[name] = status
    return statuses


def _is_same_place(
    replayed: Incident, ours: Location | None, original: Incident, theirs: Location | None
) -> bool:
    """Compare two addresses as far as each could be placed."""
    if replayed.address is None or original.address is None:
        return True
    nulled = [line.pointer for line in replayed.run.having(seen.NulledPointer)]
    nulled += [pair.recorded for pair in replayed.trace.pairs if not pair.live]
    # Playback passes null for a pointer into freed memory, so that fault moves to a low address.
    if any(0 <= original.address + PAGE_SIZE - each - replayed.address <= NEAR for each in nulled):
        return True
    if (replayed.address < PAGE_SIZE) != (original.address < PAGE_SIZE):
        return False
    own, other = ours and ours.fit, theirs and theirs.fit
    if not (own and other) or abs(own.address - other.address) < PAGE_SIZE:
        return True
    return (own.allocation.seq, own.relation) == (other.allocation.seq, other.relation)


def _place(incident: Incident, location: Location | None) -> Statement:
    if location and location.fit:
        return _BY_RELATION[location.relation](seq=location.fit.allocation.seq)
    is_null = (incident.address or 0) < PAGE_SIZE
    return Where.NULL_PAGE() if is_null else Where.ADDRESS(address=incident.address)


def _as_failure(incident: Incident, kernel: str | None) -> Failure:
    return Failure(
        outcome=incident.fault_class.outcome,
        fault_class=incident.fault_class,
        kernel_name=kernel or reported_kernel(incident),
        fault_address=None if incident.address is None else hex(incident.address),
        fault_reason=clipped(incident.reason or "", 200) or None,
        gpu_node=clipped(incident.node or "", 20) or None,
        source=incident.cause.evidence.source,
        line=incident.cause.evidence.line,
    )
