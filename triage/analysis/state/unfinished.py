"""The work that could have been running when a replay failed."""

from triage.analysis.state.process_state import ProcessState
from triage.model.operations import Launch, Operation, Transfer
from triage.model.run import Trace


def list_unfinished(state: ProcessState, trace: Trace, waits: bool) -> list[Operation]:
    """List that work, oldest first. `waits` says that playback waited after each launch.

    Such a wait covers that launch's device, and no other.
    """
    waited = dict(state.last_launch_by_device) if waits else {}
    stop, launch = state.stopped_at, trace.launch
    if isinstance(stop, Launch) and (
        launch.finished and launch.seq == stop.seq if launch else trace.event_finished
    ):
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
    return not (
        addresses
        and work.size is not None
        and all(owner and address + work.size <= owner.end for address, owner in owners)
    )
