"""Which process of a capture failed."""

from msgspec import Struct

from triage.analysis.attribution.runtime import reported_kernel
from triage.analysis.state.flight import launches_of
from triage.analysis.state.location import locate_recorded
from triage.analysis.state.process_state import ProcessState
from triage.analysis.verdict.precedence import Inputs
from triage.hip.kernel_names import find_spelling, short_name
from triage.model.addresses import RecordedAddress
from triage.model.archive import ProcessSummary
from triage.wording.reasons import WhyChosen
from triage.wording.statement import Statement


class Clue(Struct, frozen=True):
    """What a log or the user says about the process that is meant."""

    address: RecordedAddress | None = None
    kernel: str | None = None


class Candidate(Struct, frozen=True):
    """What is kept of each process of a capture."""

    summary: ProcessSummary
    weight: tuple[int, ...]
    """The greater, the likelier that it failed."""
    reason: Statement
    launches: int
    in_flight: int
    last_in_flight: str | None
    first_kernels: tuple[str | None, ...]
    """Two are enough to show that the capture as a whole has no sole kernel."""
    is_chosen: bool = False


def clue_from(inputs: Inputs) -> Clue:
    original, incident = inputs.original.incident, inputs.original.incident or inputs.log.incident
    address = original.address if original and not original.run.is_replay else None
    recorded = None if address is None else RecordedAddress(address)
    return Clue(recorded, reported_kernel(incident) if incident else None)


def weigh(state: ProcessState, clue: Clue) -> Candidate:
    """Weigh a process by its end. A missing trailer alone is nothing: workers get killed."""
    summary, work = state.summary, [item for item in state.list_in_flight() if launches_of(item)]
    location = None if clue.address is None else locate_recorded(clue.address, state)
    holds_address = location is not None and location.fit is not None
    points_there = holds_address and location is not None and bool(location.uses)
    ran_kernel = bool(clue.kernel and find_spelling(clue.kernel, state.kernel_names))
    crashed = summary.manifest is not None and summary.manifest.complete is False
    exited = summary.counts.complete
    possible_signs = (
        (ran_kernel, WhyChosen.RAN_KERNEL()),
        (holds_address, WhyChosen.HOLDS_ADDRESS()),
        (crashed, WhyChosen.CRASHED()),
        (bool(work), WhyChosen.UNFINISHED_WORK(count=len(work))),
    )
    signs = [sign for is_there, sign in possible_signs if is_there]
    ending = WhyChosen.EXITED() if exited else WhyChosen.KILLED()
    unfinished = (bool(work), bool(work) and not exited)
    return Candidate(
        summary,
        (ran_kernel, points_there, crashed, holds_address, *unfinished, state.launches > 0),
        WhyChosen.SIGNS(signs=signs) if signs else ending,
        state.launches,
        len(work),
        short_name(launches_of(work[-1])[-1].name) if work else None,
        tuple(state.kernels)[:2],
    )
