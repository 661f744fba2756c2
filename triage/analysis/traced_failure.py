"""What the traces say of a failure when there is no archive: the memory, the suspects, the call."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from triage.analysis.attribution.claims import Doubt, Suspicion
from triage.analysis.attribution.suspects import rank_suspects
from triage.analysis.attribution.traced import list_causes
from triage.analysis.failing_call import FailingCall, with_shape
from triage.analysis.state.flight import launches_of
from triage.analysis.state.location import Location, locate_recorded
from triage.analysis.traced_processes import TracedProcess
from triage.analysis.verdict.precedence import Verdict
from triage.hip.kernel_names import same_kernel
from triage.model.addresses import RecordedAddress
from triage.model.memory import Relation
from triage.model.operations import Launch, Operation
from triage.model.runtime_trace import OpenWait
from triage.model.verdicts import Outcome
from triage.wording.reasons import When, WhySuspected, WhyUnplaced

_FROM_A_TRACE = (WhySuspected.UNFINISHED_IN_TRACE, WhySuspected.IN_TRACED_GRAPH)


class TracedFailure(Struct, frozen=True):
    processes: Sequence[TracedProcess]
    """Those that can be meant, the likeliest first."""
    is_settled: bool
    """The first is the one."""
    location: Location | None
    work: Sequence[Operation]
    """Of the first: what can be the cause."""
    waits: Sequence[OpenWait]

    @property
    def lead(self) -> TracedProcess:
        return self.processes[0]


def examine(
    verdict: Verdict, processes: Sequence[TracedProcess], kernel: str | None
) -> TracedFailure:
    """Place the fault in the one process whose memory or work it fits."""
    incident = verdict.incident
    address = incident.bad_address if incident else None
    places = {each: _locate(each, address, kernel) for each in processes}
    work = {each: _list_work(each, address, kernel) for each in processes}

    def weight(process: TracedProcess) -> tuple[bool, ...]:
        place = places[process]
        is_reported = incident is not None and incident.cause.origin.pid == (process.pid or -1)
        return is_reported, bool(kernel and work[process]), bool(place and place.fit)

    def recency(process: TracedProcess) -> tuple[bool, int]:
        return bool(process.trace.open_waits), work[process][-1].seq if work[process] else 0

    ranked = sorted(processes, key=lambda process: (weight(process), recency(process)))[::-1]
    is_settled = len(ranked) == 1 or weight(ranked[0]) > weight(ranked[1])
    location = places[ranked[0]]
    if location and location.fit and not is_settled:
        location = Location(Relation.UNKNOWN, why_unplaced=WhyUnplaced.SEVERAL_PROCESSES)
    elif location and not is_settled:
        location = replace(location, uses=(), gaps=())
    waiting = ranked[:1] if is_settled and address is not None else ranked
    waits = [wait for process in waiting for wait in process.trace.open_waits]
    thread = incident.cause.origin.thread if incident else None
    waits.sort(key=lambda wait: f"{wait.thread or 0:x}" != thread)
    return TracedFailure(ranked, is_settled, location, work[ranked[0]], waits)


def rank_traced(
    verdict: Verdict, failure: TracedFailure, doubts: Sequence[Doubt]
) -> list[Suspicion]:
    """Rank each process's suspects. Of several processes, each one's likeliest comes first."""
    incident = verdict.incident
    is_open = verdict.fault_class.outcome is Outcome.UNKNOWN
    if not (is_open or (incident and incident.is_gpu_failure)):
        return []
    address = incident.bad_address if incident else None
    reported = [
        Doubt(suspicions=[s for s in doubt.suspicions if s.reason.template not in _FROM_A_TRACE])
        for doubt in doubts
    ]
    lists: list[list[Suspicion]] = []
    for process in failure.processes:
        work, place = list_causes(process, address), _locate(process, address, None)
        own = rank_suspects(work, When.IN_TRACE, reported if not lists else (), place, address)
        lists.append([_in_process(each, process) for each in own] if failure.processes[1:] else own)
    if failure.is_settled:
        return list(chain.from_iterable(lists))
    return list(filter(None, chain.from_iterable(zip_longest(*lists))))


def find_traced_call(
    verdict: Verdict, failure: TracedFailure, kernel: str | None, call: FailingCall
) -> FailingCall:
    """Give the launch of a kernel that is named, or else the wait that a hang is in."""
    if kernel and len(failure.work) == 1 and isinstance(launch := failure.work[0], Launch):
        api = call.api or launch.api or None
        call = with_shape(
            replace(call, api=api, seq=launch.seq, thread=launch.thread or None), launch
        )
    is_unfinished = verdict.fault_class.outcome in (Outcome.HANG, Outcome.UNKNOWN)
    if failure.waits and is_unfinished:
        wait = failure.waits[0]
        return replace(call, api=wait.api, seq=wait.evidence.line, thread=wait.thread)
    return call


def _locate(process: TracedProcess, address: int | None, kernel: str | None) -> Location | None:
    if address is None:
        return None
    location = locate_recorded(RecordedAddress(address), process.state, kernel)
    return replace(location, why_unplaced=WhyUnplaced.NOT_IN_TRACE)


def _list_work(process: TracedProcess, address: int | None, kernel: str | None) -> list[Operation]:
    work = list_causes(process, address)
    if kernel is None:
        return work
    names = {launch.name or "" for item in work for launch in launches_of(item)}
    its_names = {name for name in names if same_kernel(name, kernel)}
    return [item for item in work if any(each.name in its_names for each in launches_of(item))]


def _in_process(suspect: Suspicion, process: TracedProcess) -> Suspicion:
    if suspect.seq is None:
        return suspect
    reason = WhySuspected.IN_PROCESS(process=process.name, reason=suspect.reason)
    return replace(suspect, reason=reason)
