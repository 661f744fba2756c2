"""The history of a recorded address."""

from pathlib import Path

from msgspec.structs import asdict

from triage.analysis.process_choice import Clue
from triage.analysis.state.history import History
from triage.analysis.state.location import locate_recorded
from triage.analysis.state.process_state import Moment, Position, state_at
from triage.archive.process import ProcessArchive
from triage.errors import TriageError
from triage.finding.places import as_fault_location
from triage.model.addresses import PAGE_SIZE, RecordedAddress
from triage.model.memory import Relation
from triage.model.results import Explanation
from triage.workflows.inputs import open_one_process
from triage.workflows.options import Progress

_MAX_ARGUMENTS = 50


def explain_in_archive(
    archive: Path, wanted: str | None, address: int, at_seq: int | None, progress: Progress
) -> Explanation:
    recorded = RecordedAddress(address)
    process = open_one_process(archive, wanted, progress, Clue(recorded))
    return explain(process.archive, recorded, at_seq)


def explain(process: ProcessArchive, address: RecordedAddress, at_seq: int | None) -> Explanation:
    """Say where an address lay once event `at_seq` was done, and all that ever happened to it."""
    start, end = int(address), address + (PAGE_SIZE if address % PAGE_SIZE == 0 else 1)
    history = History(start, end)
    position = None if at_seq is None else Position(at_seq, Moment.AFTER)
    location = locate_recorded(address, state_at(process, position, history))
    is_beside = location.relation in (Relation.PAST_END, Relation.BEFORE_START)
    if location.fit and is_beside:
        # The address is in no allocation, so the story is that of its neighbour.
        neighbour = location.fit.allocation
        start, end = min(address, neighbour.base), max(address + 1, neighbour.end)
    if position or is_beside:
        history = History(start, end)
        state_at(process, None, history)
    last_seq = process.get_counts().last_seq or 0
    if at_seq is not None and at_seq > last_seq:
        raise TriageError(f"The last event is {last_seq}. Give --at a number up to that.")
    place, entries = as_fault_location(location, is_a_faults=False), history.entries()
    more = len(place.arguments) - _MAX_ARGUMENTS, history.total - len(entries)
    omitted = {key: n for key, n in zip(("arguments", "history"), more, strict=True) if n > 0}
    del place.arguments[_MAX_ARGUMENTS:]
    return Explanation(
        **asdict(place), process=process.name, at_seq=at_seq, history=entries, omitted=omitted
    )
