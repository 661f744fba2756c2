"""The work that could have been running when a failure happened."""

from triage.analysis.finding.case import Snapshot
from triage.analysis.kernel_names import could_be, is_cut
from triage.analysis.record.activity import Activity
from triage.analysis.record.study import Study
from triage.analysis.verdict.incidents import Incident
from triage.analysis.verdict.runs import Run
from triage.model.operations import Launch, Operation, Transfer


def at_end_of_capture(activity: Activity) -> list[Operation]:
    """Oldest first."""
    return [work for _, work in activity.flight.in_flight()]


def in_replay(snapshot: Snapshot, run: Run) -> list[Operation]:
    """Oldest first. The wait after a launch covers that launch's device, and no other."""
    study = snapshot.study
    waited = dict(study.last_launch_by_device) if run.waits_after_launches else {}
    stop = study.stopped_at
    if isinstance(stop, Launch) and _stop_was_waited_for(snapshot, run):
        waited[stop.device] = stop.seq
    in_flight = study.flight.in_flight()
    return [
        work
        for stream, work in in_flight
        if work.seq > waited.get(stream.device, -1) and _can_fault(work, study)
    ]


def fits_the_log(snapshot: Snapshot, incident: Incident) -> bool:
    """Whether the archive holds, at that event, the launch that the log shows there."""
    launch, stop = incident.run.trace.launch, snapshot.study.stopped_at
    if said := incident.launch_said():
        _, shown = said
    elif launch and launch.seq == snapshot.position.seq:
        shown = launch.name
    else:
        return launch is None or launch.finished or not launch.wait_began
    recorded = stop.name if isinstance(stop, Launch) else None
    return recorded is not None and (
        shown == recorded or (is_cut(shown) and could_be(shown, recorded))
    )


def _stop_was_waited_for(snapshot: Snapshot, run: Run) -> bool:
    launch = run.trace.launch
    if launch:
        return launch.finished and launch.seq == snapshot.position.seq
    return run.trace.event_finished


def _can_fault(work: Operation, study: Study) -> bool:
    """Even a plain fill or device copy returns before it is done, but one in bounds is safe."""
    if not isinstance(work, Transfer) or work.is_async:
        return True
    addresses = [address for address in (work.destination, work.source) if address is not None]
    owners = ((address, study.heap.ranges.live_at(address)) for address in addresses)
    return not (
        addresses
        and work.size is not None
        and all(owner and address + work.size <= owner.end for address, owner in owners)
    )
