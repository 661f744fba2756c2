"""The history of a recorded address."""

from dataclasses import fields
from itertools import takewhile
from pathlib import Path

from triage.analysis.finding import unfinished
from triage.analysis.process_choice import Clue
from triage.analysis.record.history import History
from triage.analysis.record.location import locate_recorded
from triage.archive.process import ProcessArchive
from triage.errors import TriageError
from triage.model.addresses import PAGE_SIZE, RecordedAddress
from triage.model.memory import Relation
from triage.model.results import Explanation
from triage.workflows.options import Progress
from triage.workflows.reading import new_study, open_one_process

_MAX_ARGUMENTS = 50


def explain_in_archive(
    archive: Path, wanted: str | None, address: int, at_seq: int | None, progress: Progress
) -> Explanation:
    recorded = RecordedAddress(address)
    return explain(open_one_process(archive, wanted, progress, Clue(recorded)), recorded, at_seq)


def explain(process: ProcessArchive, address: RecordedAddress, at_seq: int | None) -> Explanation:
    """Where the address lay once event `at_seq` was done, and all that ever happened to it."""
    is_page = address % PAGE_SIZE == 0
    history = History(address, address + (PAGE_SIZE if is_page else 1))
    study = new_study(process, history)
    study.follow(process.iter_operations())
    last_seq = process.get_census().last_seq or 0
    if at_seq is not None and at_seq > last_seq:
        raise TriageError(f"The last event is {last_seq}. Give --at a number up to that.")
    if at_seq is not None:
        study = new_study(process)
        study.follow(takewhile(lambda call: call.seq <= at_seq, process.iter_operations()))
    location = locate_recorded(address, study, unfinished.at_end_of_capture(study), is_page)
    row = location.allocation
    if row and location.relation in (Relation.PAST_END, Relation.BEFORE_START):
        # The address is in no allocation, so the story is that of its neighbour.
        base = int(row.base, 16)
        history = History(min(address, base), max(address + 1, base + (row.size or 1)))
        new_study(process, history).follow(process.iter_operations())
    entries = history.entries()
    omitted = {
        "arguments": len(location.arguments) - _MAX_ARGUMENTS,
        "history": history.total - len(entries),
    }
    del location.arguments[_MAX_ARGUMENTS:]
    location.description = location.description.replace("The faulting page", "That page", 1)
    return Explanation(
        **{field.name: getattr(location, field.name) for field in fields(location)},
        process=process.name,
        at_seq=at_seq,
        history=entries,
        omitted={name: count for name, count in omitted.items() if count > 0},
    )
