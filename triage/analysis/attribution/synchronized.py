"""The `synchronized` ground: one launch was being waited for, and nothing else was running."""

from collections.abc import Sequence

from msgspec import Struct

from triage.analysis.archive_facts import KernelSet
from triage.analysis.attribution.claims import Claim, Doubt, Suspicion
from triage.analysis.state.process_state import Moment, ProcessState
from triage.analysis.verdict.incidents import Incident
from triage.analysis.verdict.position import launch_said, waits_after_launches
from triage.hip.kernel_names import is_cut
from triage.model import observations as seen
from triage.model.operations import Launch, Operation
from triage.model.run import Trace
from triage.model.verdicts import Attribution
from triage.wording.notes import Note
from triage.wording.reasons import WhySuspected
from triage.wording.statement import Statement


class OpenWait(Struct, frozen=True):
    """A launch whose wait never completed."""

    kernel: str
    seq: int | None
    evidence: Sequence[seen.Evidence]


def doubt_between_traces(incident: Incident) -> Doubt | None:
    """Object if the failure's line does not say which of several traced processes printed it."""
    traces = incident.run.traces_for(incident.cause.origin)
    if len(traces) < 2:
        return None
    suspicions = [each for trace in traces for each in (*_last_traced(trace), *_last_queued(trace))]
    return Doubt(Note.SEVERAL_TRACED(), suspicions)


def by_wait(
    incident: Incident,
    kernels: KernelSet,
    at_failure: ProcessState | None,
    unfinished: Sequence[Operation],
) -> Claim | Doubt:
    """Name the launch of a replay whose wait never completed, if that wait covered nothing else."""
    wait = find_open_wait(incident, at_failure)
    if wait is None:
        return Doubt(suspicions=() if at_failure else _last_traced(incident.trace))
    note = doubt_about_any_wait(incident, wait.kernel) or (
        _doubt_from_archive(at_failure, unfinished)
        if at_failure
        else _doubt_from_trace(incident.trace, kernels, wait.seq)
    )
    if note:
        suspicion = Suspicion(wait.kernel, wait.seq, WhySuspected.WAIT_NEVER_COMPLETED())
        return Doubt(note, () if at_failure else [suspicion], wait.seq)
    note = None if at_failure or incident.trace.event else Note.GRAPHS_NOT_SHOWN()
    return Claim(wait.kernel, Attribution.SYNCHRONIZED, wait.seq, wait.evidence, note)


def by_serialization(incident: Incident) -> Claim | Doubt:
    """Name the last kernel that the failing process queued, if each of its launches waited."""
    trace, origin = incident.trace, incident.cause.origin
    shader = trace.shader
    if shader is None:
        return Doubt()
    line = shader.evidence.line or 0
    settings = incident.run.having(seen.Serialization)
    in_force = [s for s in settings if s.line <= line and s.origin.may_be(shader.origin)][-1:]
    is_whole = trace.pids <= {shader.origin.pid} and not incident.run.has(seen.TraceGap)
    is_alone = is_whole and len(trace.shader_origins) == 1 and not trace.unwaited
    # A program may pass on another process's error as its own. The runtime never does.
    is_first_hand = incident.is_reported_by_gpu or len(incident.run.traces) == 1
    is_its_line = is_first_hand and origin.is_shown_to_be(shader.origin)
    is_its_failure = is_its_line and not incident.may_be_anothers_doing
    is_proof = is_alone and is_its_failure and line <= incident.line and not is_cut(shader.name)
    if in_force and in_force[0].is_on and is_proof:
        evidence = [in_force[0].evidence, shader.evidence]
        return Claim(shader.name, Attribution.SYNCHRONIZED, evidence=evidence)
    return Doubt(suspicions=_last_queued(trace))


def find_open_wait(incident: Incident, at_failure: ProcessState | None) -> OpenWait | None:
    """Find it in the log, and take its whole name from the archive where that is at hand."""
    trace, said = incident.trace, launch_said(incident)
    traced = trace.launch if trace.launch and not trace.launch.finished else None
    wait = None
    if traced and traced.wait_began:
        wait = OpenWait(traced.name, traced.seq, [traced.evidence])
    if said:
        line, name = said
        if isinstance(line, seen.LaunchFailed):
            return None
        seq = line.seq if isinstance(line, seen.Stall) else wait.seq if wait else None
        wait = OpenWait(name, seq, [line.evidence])
    recorded = _launch_at(at_failure) if at_failure else None
    if recorded is None or recorded.name is None:
        return wait
    if wait:
        return OpenWait(recorded.name, recorded.seq, wait.evidence)
    # The oldest playback prints only `Event N` and, on success, `Kernel OK`. Launch lines came
    # later (ROCm/rocm-systems 71ee1166d9aa has them).
    submitted = traced.seq == recorded.seq if traced else trace.launch is None
    waited = waits_after_launches(incident) or incident.run.has(seen.WaitFailed)
    if submitted and waited and not trace.event_finished:
        return OpenWait(recorded.name, recorded.seq, [trace.event.evidence] if trace.event else [])
    return None


def doubt_about_any_wait(incident: Incident, kernel: str) -> Statement | None:
    """Find what in the log keeps an open wait from proving anything, whatever else was running."""
    if incident.run.is_multi_threaded:
        return Note.MULTI_THREADED()
    if isinstance(incident.cause, seen.GpuReset):
        return Note.RESET_HITS_ALL()
    if len(incident.run.having(seen.GpuFault)) > 1:
        return Note.SEVERAL_FAULTED()
    if is_cut(kernel):
        return Note.TRACED_NAME_CUT()
    if incident.is_reported_by_gpu and incident.trace.last_waited_line > incident.line:
        return Note.WENT_ON_AFTER_FAULT()
    return None


def _launch_at(state: ProcessState) -> Launch | None:
    is_exact = state.position is not None and state.position.moment is Moment.DURING
    ran = is_exact and not state.stopped_in_capture
    return state.stopped_at if ran and isinstance(state.stopped_at, Launch) else None


def _doubt_from_archive(state: ProcessState, unfinished: Sequence[Operation]) -> Statement | None:
    if state.stopped_in_capture:
        return Note.LAUNCH_ONLY_CAPTURED()
    others = [work for work in unfinished if work is not state.stopped_at]
    events = [f"{work.api} at event {work.seq}" for work in others]
    return Note.UNWAITED_EVENTS(events=events) if others else None


def _doubt_from_trace(trace: Trace, kernels: KernelSet, seq: int | None) -> Statement | None:
    if trace.unwaited:
        return Note.UNWAITED_CALLS(apis=trace.unwaited)
    is_next_event = seq is not None and trace.last_waited_seq == seq - 1
    if (trace.skipped_a_wait or kernels.has_graphs) and not (is_next_event or trace.event):
        return Note.USES_GRAPHS()
    return None


def _last_traced(trace: Trace) -> list[Suspicion]:
    launch = trace.launch
    if launch is None or launch.finished:
        return []
    return [Suspicion(launch.name, launch.seq, WhySuspected.LAST_TRACED())]


def _last_queued(trace: Trace) -> list[Suspicion]:
    return [Suspicion(trace.shader.name, None, WhySuspected.LAST_QUEUED())] if trace.shader else []
