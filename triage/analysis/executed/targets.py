"""Which launches are worth executing, and which page their accesses are held against."""

from msgspec import Struct

from triage.analysis.diagnosis import Diagnosis
from triage.analysis.state.flight import launches_of
from triage.analysis.state.location import may_be_of
from triage.analysis.state.process_state import ProcessState
from triage.analysis.verdict.incidents import TRAP_STATUSES
from triage.model import observations as seen
from triage.model.addresses import PAGE_SIZE
from triage.model.operations import Launch, Operation
from triage.model.run import AddressSpace
from triage.model.verdicts import Attribution, FaultClass, Outcome

MAX_TARGETS = 1000
_MOST_FINISHED = 16


class Question(Struct, frozen=True):
    targets: list[tuple[int, Launch]]
    """Each with the event that ran it."""
    page: tuple[int, int] | None
    """From the captured run's own log, or for a named kernel mapped back from a replay's."""
    seeks_trap: bool
    may_name: bool
    """What is found is about the failure that is described, and no ground has named a kernel."""
    kernel: str | None
    """The one that a ground has named."""
    left_out: int


def ask(diagnosis: Diagnosis, state: ProcessState) -> Question:
    verdict, claim = diagnosis.verdict, diagnosis.claim
    is_own = verdict.run.address_space is AddressSpace.RECORDED
    own = verdict if is_own else diagnosis.inputs.original
    incident = own.incident if own.run.address_space is AddressSpace.RECORDED else None
    is_about_it = is_own or bool(diagnosis.reproduction.reproduced)
    kernel = claim.kernel if claim and claim.ground is not Attribution.SOLE_KERNEL else None
    page = None
    if incident and (address := incident.bad_address) is not None:
        start = address - address % PAGE_SIZE
        page = (start, start + PAGE_SIZE)
    location = diagnosis.location
    if kernel and not is_about_it:
        # A replay's buffers are aligned otherwise, so its page may lie across two of the capture's.
        mapped = location.address if location and verdict.run.is_replay else None
        page = None if mapped is None else (mapped, mapped + PAGE_SIZE)
    described = verdict.incident if kernel else incident
    statuses = {each.status for each in described.reports(seen.QueueError)} if described else set()
    is_assertion = described is not None and described.fault_class is FaultClass.DEVICE_ASSERT
    seeks_trap = is_assertion or (bool(statuses & {*TRAP_STATUSES}) and page is None)
    pairs = [
        (work.seq, each)
        for work in _list_work(diagnosis, state, kernel)
        for each in launches_of(work)
    ]
    pairs = [pair for pair in pairs if may_be_of(pair[1], kernel)]
    if page:
        pairs.sort(key=lambda pair: _distance(pair[1], page[0]))
    left_out = max(len(pairs) - MAX_TARGETS, 0) + diagnosis.suspects_not_kept
    may_name = is_about_it and kernel is None and verdict.fault_class.can_be_a_kernels_doing
    return Question(pairs[:MAX_TARGETS], page, seeks_trap, may_name, kernel, left_out)


def _list_work(diagnosis: Diagnosis, state: ProcessState, kernel: str | None) -> list[Operation]:
    """List what was unfinished, oldest first. With no sign of a failure, the last that ran."""
    fault_class = diagnosis.fault_class
    if diagnosis.at_end is None or diagnosis.hung_ranks or fault_class.outcome is Outcome.HANG:
        return []
    if fault_class.is_failure and not fault_class.can_be_a_kernels_doing:
        return []
    if diagnosis.at_failure and (kernel or not diagnosis.reproduction.reproduced):
        return list(diagnosis.unfinished)
    work = state.list_in_flight()
    if work or fault_class.is_failure:
        return work
    recent = (each for stream in state.flight.streams.values() for each in stream.recent)
    return sorted(recent, key=lambda each: each.seq)[-_MOST_FINISHED:]


def _distance(launch: Launch, address: int) -> int:
    """In steps of 64 GiB, within which the launches keep their order."""
    return min((abs(each.value - address) for each in launch.pointers), default=1 << 64) >> 36
