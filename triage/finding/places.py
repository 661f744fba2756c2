"""Where an address lies, in words and as the released keys."""

from collections.abc import Iterator

from triage.analysis.state.location import Fit, Location, Use
from triage.hip.kernel_names import short_name
from triage.model.addresses import PAGE_SIZE
from triage.model.memory import FaultLocation, Relation, TensorLocation
from triage.model.modes import Mode
from triage.model.operations import MemoryKind
from triage.model.recording import Unit
from triage.wording import counted, size_in_words, text_if

_NOUNS = {
    MemoryKind.DEVICE: "buffer",
    MemoryKind.MAPPING: "mapping",
    MemoryKind.PINNED: "pinned host buffer",
    MemoryKind.REGISTERED: "registered host buffer",
    MemoryKind.VARIABLE: "device variable",
    MemoryKind.TENSOR: "tensor block",
    MemoryKind.UNKNOWN: "buffer",
}


def as_fault_location(
    location: Location, is_originals: bool = False, is_a_faults: bool = True
) -> FaultLocation:
    """Describe a location: a fault's, the original run's beside a replay, or any address's."""
    the = "In the original run, the" if is_originals else "The"
    fit = location.fit
    the_page = f"{the} faulting page" if is_a_faults else "That page"
    return FaultLocation(
        relation=location.relation,
        description=_describe(location, the, the_page),
        recorded_address=None if location.address is None else hex(location.address),
        distance=fit.distance if fit else None,
        allocation=fit.allocation.as_row() if fit else None,
        arguments=[use.as_row() for use in location.uses],
        tensor=_as_tensor(location.tensor) if location.tensor else None,
        gaps=[gap.as_gap() for gap in location.gaps],
        neighbour=_as_tensor(fit.neighbour) if fit and fit.neighbour else None,
    )


def _as_tensor(fit: Fit) -> TensorLocation:
    return TensorLocation(fit.relation, fit.distance, fit.allocation.as_row())


def describe_beyond_the_place(location: Location) -> str:
    """Leave out the one or two buffers that it lies at, which a summary has."""
    is_placed = location.fit or location.relation is Relation.NULL_PAGE
    unplaced = [] if is_placed else [f"The {location.why_unplaced()}."]
    return " ".join([*unplaced, *_iter_uses(location), *_iter_circumstances(location)])


def _describe(location: Location, the: str, the_page: str) -> str:
    fit, is_page, unit = location.fit, location.is_page, location.unit
    if location.relation is Relation.NULL_PAGE:
        first = f"{the} address is in the first page, so a null pointer was followed."
    elif fit:
        first = f"{the_page if is_page else f'{the} address'} is {_place(fit, is_page, unit)}."
    else:
        first = f"{the} {location.why_unplaced()}."
    across = (
        [f"It is also {_place(fit.neighbour, is_page, unit)}."] if fit and fit.neighbour else []
    )
    return " ".join([first, *_iter_uses(location), *across, *_iter_circumstances(location)])


def _iter_uses(location: Location) -> Iterator[str]:
    if not location.uses:
        return
    first, more = _name(location.uses[0], location.unit), len(location.uses) - 1
    if location.relation is Relation.NULL_PAGE:
        yield f"In flight, {first} is null, which is often legal."
    else:
        others = f", and so {'does' if more == 1 else 'do'} {counted(more, 'other argument')}"
        yield f"In flight, {first} points into it{text_if(more, others)}."


def _iter_circumstances(location: Location) -> Iterator[str]:
    fit, uses, unit = location.fit, location.uses, location.unit
    if location.neighbours_uses:
        yield f"The other buffer is {_name(location.neighbours_uses[0], unit)}."
    if fit and uses and uses[0].seq < (fit.allocation.free_seq or 0):
        yield "That launch came before the free."
    if location.guard is Mode.GUARD_BLOCKS:
        yield "Playback had moved the block in front of a gap; in the capture there was none."
    elif location.tensor:
        stale = text_if(location.tensors_are_stale, ", as of the last region record")
        yield f"Among tensors it is {_place(location.tensor, location.is_page, unit)}{stale}."
    if location.gaps:
        yield _describe_gaps(location)


def _describe_gaps(location: Location) -> str:
    name, more = _name(location.gaps[0], location.unit), len(location.gaps) - 1
    others = text_if(more, f", as {'is' if more == 1 else 'are'} {counted(more, 'other')}")
    return f"In flight, {name} has no line, so it is a null, freed or foreign pointer{others}."


def _place(fit: Fit, is_page: bool, unit: Unit) -> str:
    allocation, distance = fit.allocation, size_in_words(fit.distance)
    size = text_if(allocation.exact, f"{size_in_words(allocation.size)} ")
    noun = _NOUNS.get(allocation.kind, f"{allocation.kind} buffer")
    what = f"the {size}{noun} {allocation.kind.word_for_made} at {unit} {allocation.seq}"
    if fit.relation is Relation.PAST_END:
        touches = fit.distance < (PAGE_SIZE if is_page else 1)
        return f"{'just' if touches else distance} past the end of {what}"
    if fit.relation is Relation.BEFORE_START:
        gap = fit.distance - (PAGE_SIZE if is_page else 0)
        touches = is_page and gap < PAGE_SIZE
        return f"{'just' if touches else size_in_words(gap)} before the start of {what}"
    place = f"{distance} into {what}" if fit.distance else f"at the start of {what}"
    if fit.relation is Relation.INSIDE:
        return place
    thread = allocation.freed_by.thread if allocation.freed_by else 0
    by = text_if(thread, f" by thread {unit.spell_thread(thread)}")
    return f"{place} and {allocation.kind.word_for_freed} at {unit} {allocation.free_seq}{by}"


def _name(use: Use, unit: Unit) -> str:
    index, offset = use.pointer.index, use.pointer.offset
    inside = text_if(offset is not None, f" (a struct, at byte {offset})")
    return f"argument {index}{inside} of {short_name(use.launch.name)} ({unit} {use.seq})"
