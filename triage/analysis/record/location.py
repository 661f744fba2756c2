"""From an address to the allocation that it belongs to, and the arguments that point there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from triage.analysis.kernel_names import short_name
from triage.analysis.record.flight import launches_of
from triage.analysis.record.ranges import Allocation, Ranges
from triage.analysis.record.study import Study
from triage.model.addresses import PAGE_SIZE, LiveAddress, RecordedAddress
from triage.model.memory import ArgumentRow, FaultLocation, Relation, TensorLocation
from triage.model.observations import PointerPair
from triage.model.operations import Launch, MemoryKind, Operation, Pointer
from triage.model.wording import counted, size_in_words

NEAR = 2 << 20
"""How far from an allocation an address may be and still be described by it."""
NEAR_AN_ARGUMENT = 64 << 20
"""The same, when work in flight was given a pointer into the allocation."""

_NOUNS = {
    MemoryKind.DEVICE: "buffer",
    MemoryKind.POOL: "pool buffer",
    MemoryKind.MAPPING: "mapping",
    MemoryKind.MANAGED: "managed buffer",
    MemoryKind.PINNED: "pinned host buffer",
    MemoryKind.REGISTERED: "registered host buffer",
    MemoryKind.IMPORTED: "imported buffer",
    MemoryKind.VARIABLE: "device variable",
    MemoryKind.TENSOR: "tensor block",
}

_Use = tuple[Operation, Launch, Pointer]


@dataclass(frozen=True, slots=True)
class _Fit:
    relation: Relation
    allocation: Allocation
    distance: int
    address: int


def locate_recorded(
    address: RecordedAddress, study: Study, work: Sequence[Operation], is_page: bool
) -> FaultLocation:
    """`work` is what was in flight. `is_page` says that the address stands for its whole page."""
    uses = _uses(work)
    if address < PAGE_SIZE:
        return _null_page(address, uses)
    fit = _best_fit(address, study.heap.ranges, uses, is_page)
    if fit is None and study.tensors:
        fit = _best_fit(address, study.tensors.blocks, uses, is_page)
    if fit is None:
        description = "The address is in or near no allocation that the capture recorded"
        arguments = _arguments(uses, address, address + (PAGE_SIZE if is_page else 1), address)
        return FaultLocation(
            Relation.UNKNOWN,
            _with_arguments(description, arguments),
            hex(address),
            arguments=arguments,
        )
    return _as_location(fit, study, uses, is_page)


def locate_live(
    address: LiveAddress,
    pairs: Sequence[tuple[PointerPair, int | None]],
    study: Study,
    work: Sequence[Operation],
    is_page: bool,
) -> FaultLocation:
    """Map a replay's address back through pointer pairs, each with its event's sequence id.

    A replay's allocations have other neighbours than the capture's. So only an allocation that
    a pair places can be the answer, and the number itself is never looked up.
    """
    uses = _uses(work)
    if address < PAGE_SIZE:
        return _null_page(address, uses)
    ranges, fits = study.heap.ranges, {}
    for pair, seq in pairs:
        owner = ranges.live_at(pair.recorded) or ranges.freed_at(pair.recorded)
        if pair.live and owner and (seq is None or owner.seq <= seq <= (owner.free_seq or seq)):
            fits[owner] = _fit(pair.recorded + address - pair.live, owner, is_page)
    fit = _choose([fit for fit in fits.values() if fit and fit.address >= 0], uses)
    if fit:
        return _as_location(fit, study, uses, is_page)
    if any(pair.live for pair, _ in pairs):
        reason = "it is far from every pointer that recent launches were given"
    else:
        reason = "the log has no pointer pairs from that run"
    return FaultLocation(
        Relation.UNKNOWN, f"The address is the replay's own and cannot be mapped back: {reason}."
    )


def _describe(allocation: Allocation) -> str:
    size = f"{size_in_words(allocation.size)} " if allocation.exact else ""
    made = "first seen" if allocation.kind is MemoryKind.TENSOR else "allocated"
    return f"the {size}{_NOUNS[allocation.kind]} {made} at event {allocation.seq}"


def argument_row(work: Operation, launch: Launch, pointer: Pointer) -> ArgumentRow:
    value, index, offset = pointer
    return ArgumentRow(launch.name, short_name(launch.name), work.seq, index, offset, hex(value))


def _uses(work: Iterable[Operation]) -> list[_Use]:
    """Latest first, and for a graph that was launched many times, only its last launch."""
    seen, uses = set(), []
    for item in sorted(work, key=lambda item: -item.seq):
        launches = launches_of(item)
        if launches and id(launches[0]) not in seen:
            seen.add(id(launches[0]))
            uses += [(item, launch, pointer) for launch in launches for pointer in launch.pointers]
    return uses


def _best_fit(address: int, ranges: Ranges, uses: list[_Use], is_page: bool) -> _Fit | None:
    nearby = (ranges.live_below(address), ranges.freed_at(address), ranges.live_above(address))
    fits = [_fit(address, allocation, is_page) for allocation in nearby if allocation]
    # A program that cleans up after an error frees the buffer that the kernel had overrun.
    for work, _, (pointer, _, _) in uses:
        cleaned_up = ranges.freed_at(pointer)
        if cleaned_up and cleaned_up.seq < work.seq < (cleaned_up.free_seq or 0):
            fits.append(_fit(address, cleaned_up, is_page, was_live=True))
    return _choose(list(dict.fromkeys(filter(None, fits))), uses)


def _fit(
    address: int, allocation: Allocation, is_page: bool, was_live: bool = False
) -> _Fit | None:
    last_byte = address + (PAGE_SIZE - 1 if is_page else 0)
    if allocation.base <= last_byte and address < allocation.end:
        relation = Relation.INSIDE if allocation.is_live else Relation.FREED
        return _Fit(relation, allocation, max(address - allocation.base, 0), address)
    if not (allocation.is_live or was_live):
        return None
    if address < allocation.base:
        return _Fit(Relation.BEFORE_START, allocation, allocation.base - address, address)
    # With no known size there is no known end to be past.
    distance = address - allocation.end
    return _Fit(Relation.PAST_END, allocation, distance, address) if allocation.exact else None


def _choose(fits: list[_Fit], uses: list[_Use]) -> _Fit | None:
    """Live memory that holds the address; then what was in use; then the nearest."""
    ranked = []
    for fit in fits:
        start, end = fit.allocation.base, fit.allocation.end
        gap = 0 if fit.relation in (Relation.INSIDE, Relation.FREED) else fit.distance
        in_use = gap <= NEAR_AN_ARGUMENT and any(start <= use[2][0] < end for use in uses)
        if in_use or gap <= NEAR:
            is_freed = fit.relation is Relation.FREED
            likely = in_use and gap <= NEAR
            ranked.append(
                ((fit.relation is not Relation.INSIDE, not likely, gap, not is_freed), fit)
            )
    return min(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _as_location(fit: _Fit, study: Study, uses: list[_Use], is_page: bool) -> FaultLocation:
    allocation = fit.allocation
    arguments = _arguments(uses, allocation.base, allocation.end, fit.address)
    subject = "The faulting page" if is_page else "The address"
    description = _with_arguments(f"{subject} is {_place(fit, is_page)}", arguments)
    if allocation.free_seq is not None and arguments and arguments[0].seq < allocation.free_seq:
        description += " That launch came before the free."
    location = FaultLocation(
        fit.relation, description, hex(fit.address), fit.distance, allocation.as_row(), arguments
    )
    if study.tensors and study.trusts_tensors and allocation.kind is not MemoryKind.TENSOR:
        block = _best_fit(fit.address, study.tensors.blocks, uses, is_page)
        if block and allocation.base <= block.allocation.base < allocation.end:
            location.tensor = TensorLocation(
                block.relation, block.distance, block.allocation.as_row()
            )
            stale = (
                "" if study.tensors.covers(study.last_time) else ", as of the last region record"
            )
            location.description += f" Among tensors it is {_place(block, is_page)}{stale}."
    return location


def _place(fit: _Fit, is_page: bool) -> str:
    allocation, distance = fit.allocation, size_in_words(fit.distance)
    what = _describe(allocation)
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
    verb = "unmapped" if allocation.kind is MemoryKind.MAPPING else "freed"
    by = f" by thread {allocation.freed_by.thread}" if allocation.freed_by else ""
    return f"{place} and {verb} at event {allocation.free_seq}{by}"


def _null_page(address: int, uses: list[_Use]) -> FaultLocation:
    arguments = _arguments(uses, 0, PAGE_SIZE, address)
    description = "The address is in the first page, so a null pointer was followed."
    if arguments:
        description += f" In flight, {_name(arguments[0])} is null, which is often legal."
    return FaultLocation(Relation.NULL_PAGE, description, hex(address), arguments=arguments)


def _arguments(uses: list[_Use], start: int, end: int, address: int) -> list[ArgumentRow]:
    """Nearest to the address first: in an allocator's segment, that is the likeliest tensor."""
    inside = [use for use in uses if start <= use[2][0] < end]
    inside.sort(key=lambda use: (use[2][0] >= address + PAGE_SIZE, abs(use[2][0] - address)))
    return [argument_row(*use) for use in inside]


def _with_arguments(description: str, arguments: list[ArgumentRow]) -> str:
    if not arguments:
        return f"{description}."
    more = len(arguments) - 1
    others = (
        f", and so {'does' if more == 1 else 'do'} {counted(more, 'other argument')}"
        if more
        else ""
    )
    first = arguments[0]
    return f"{description}. In flight, {_name(first)} points into it{others}."


def _name(argument: ArgumentRow) -> str:
    inside = "" if argument.offset is None else f" (a struct, at byte {argument.offset})"
    return f"argument {argument.index}{inside} of {argument.kernel_short} (event {argument.seq})"
