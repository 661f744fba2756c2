"""Where in the archive a replay was when it failed, and what could have been running there."""

from triage.analysis.state.process_state import Moment, Position, ProcessState
from triage.analysis.verdict.incidents import Incident
from triage.hip.kernel_names import could_be, is_cut
from triage.model.observations import ApiError, Divergence, Mismatch, RunStart, Stall, Symptom
from triage.model.operations import Launch, Operation, Transfer
from triage.model.run import AddressSpace, Trace, first_known


def stopping_point(incident: Incident, first_seq: int | None) -> Position | None:
    """Find that event. `first_seq` is the archive's, and turns playback's `Event N` into ids."""
    cause, run, trace = incident.cause, incident.run, incident.trace
    if run.is_multi_threaded or run.address_space is AddressSpace.RECORDED:
        return None
    if isinstance(cause, Stall | Mismatch) and cause.seq is not None:
        return Position(cause.seq)
    if isinstance(cause, Mismatch | Divergence):
        index = cause.event_index if isinstance(cause, Mismatch) else None
        traced = None if index is None or first_seq is None else first_seq + index
        seq = first_known((diverged_at(incident), traced))
        return None if seq is None else Position(seq)
    launch, numbered = trace.launch, numbered_error(incident)
    index = numbered.event_index if numbered else trace.event.index if trace.event else None
    if index is not None and first_seq is not None:
        seq = first_seq + index
        if numbered or launch is None or launch.seq <= seq:
            return Position(seq)
    if launch is None:
        return None
    is_waiting = launch.wait_began and not launch.finished
    return Position(launch.seq, Moment.DURING if is_waiting else Moment.UNTIL_NEXT_LAUNCH)


def diverged_at(incident: Incident) -> int | None:
    """Find the event at which playback gave up because too much data differed."""
    return first_known(line.seq for line in reversed(incident.run.having(Divergence)))


def numbered_error(incident: Incident) -> ApiError | None:
    """Find playback's line that gives the index of the event which failed."""
    return next((e for e in incident.own_lines(ApiError) if e.event_index is not None), None)


def launch_said(incident: Incident) -> tuple[ApiError | Stall, str] | None:
    """Find playback's line about the launch that it was at, and the kernel's name in it."""
    lines = (line for line in incident.own_lines(Symptom) if isinstance(line, ApiError | Stall))
    naming = [(line, line.launched) for line in lines if line.launched]
    return min(naming, key=lambda said: is_cut(said[1]), default=None)


def waits_after_launches(incident: Incident) -> bool:
    start = incident.run.last(RunStart)
    return incident.trace.waits_seen or bool(start and start.waits_after_launches)


def fits_the_log(state: ProcessState, incident: Incident) -> bool:
    """Whether the archive holds, where it was stopped, the launch that the log shows there."""
    launch, stop = incident.trace.launch, state.stopped_at
    if said := launch_said(incident):
        _, shown = said
    elif launch and state.position and launch.seq == state.position.seq:
        shown = launch.name
    else:
        return launch is None or launch.finished or not launch.wait_began
    return isinstance(stop, Launch) and stop.name is not None and is_shown_as(stop.name, shown)


def is_shown_as(name: str, shown: str) -> bool:
    """Whether playback may print a kernel's name as `shown`."""
    return shown == name or (is_cut(shown) and could_be(shown, name))


def list_unfinished(state: ProcessState, trace: Trace, waits: bool) -> list[Operation]:
    """List what could fault, oldest first. `waits` says that playback waited after each launch.

    Such a wait covers that launch's device, and no other.
    """
    waited = dict(state.last_launch_by_device) if waits else {}
    stop, launch = state.stopped_at, trace.launch
    has_finished = launch.finished if launch else trace.event_finished
    if isinstance(stop, Launch) and has_finished and (launch is None or launch.seq == stop.seq):
        waited[stop.device] = stop.seq
    return [
        work
        for stream, work in state.flight.in_flight()
        if work.seq > waited.get(stream.device, -1) and _can_fault(work, state)
    ]


def _can_fault(work: Operation, state: ProcessState) -> bool:
    """Whether work can be the cause. A plain fill or copy returns early, but in bounds is safe."""
    if not isinstance(work, Transfer) or work.is_async:
        return True
    addresses = [address for address in (work.destination, work.source) if address is not None]
    owners = ((address, state.heap.ranges.live_at(address)) for address in addresses)
    size = work.size or 0
    fit = all(owner and address + size <= owner.end for address, owner in owners)
    return not (addresses and work.size is not None and fit)
