"""Places a fault again, once executing has shown the launch and the buffer that it came from."""

from msgspec.structs import replace

from triage.analysis.diagnosis import Diagnosis
from triage.analysis.executed.examiner import Examined
from triage.analysis.executed.journal import Buffer
from triage.analysis.state.location import Fit, Location, Use, locate_recorded
from triage.analysis.state.ranges import Allocation
from triage.model.addresses import PAGE_SIZE, RecordedAddress
from triage.model.memory import Relation
from triage.model.run import AddressSpace

_IN_NO_BUFFER = {Relation.PAST_END, Relation.BEFORE_START, Relation.UNKNOWN}


def placed_by(lead: Examined, diagnosis: Diagnosis) -> Diagnosis:
    """Until now, the pointers of every suspect had a say in which buffer leads."""

    def placed(location: Location | None, is_recorded: bool) -> Location | None:
        if location is None:
            return None
        if is_recorded and location.address is not None and diagnosis.at_end:
            address = RecordedAddress(location.address)
            location = locate_recorded(address, diagnosis.at_end, lead.launch.name)
        uses, others = (
            [use for use in each if use.launch.seq == lead.launch.seq]
            for each in (location.uses, location.neighbours_uses)
        )
        return _led_by_its_buffer(replace(location, uses=uses, neighbours_uses=others), lead)

    is_own = diagnosis.verdict.run.address_space is AddressSpace.RECORDED
    is_same = bool(diagnosis.reproduction.reproduced)
    original = diagnosis.original_location
    return replace(
        diagnosis,
        location=placed(diagnosis.location, is_own),
        original_location=placed(original, True) if is_same else original,
    )


def _led_by_its_buffer(location: Location, lead: Examined) -> Location:
    """Memory that holds the address stays first, and so does that before a guard's gap."""
    bad, fit = lead.bad, location.fit
    if not (bad and bad.cause and bad.buffer and bad.buffer.was_live):
        return location
    if location.guard or location.address is None or location.relation not in _IN_NO_BUFFER:
        return location
    buffer, sides = bad.buffer, [replace(fit, neighbour=None)] if fit else []
    sides += [fit.neighbour] if fit and fit.neighbour else []
    own = next((side for side in sides if _holds(buffer, side.allocation.base)), None)
    # A replay's buffers lie otherwise, so its address may mean nothing beside this one.
    if own is None and not 0 <= int(bad.access.address, 16) - location.address < PAGE_SIZE:
        return location
    own = own or _beside(buffer.allocation, location.address)
    other = next((side for side in sides if side.relation is not own.relation), None)
    tensor = _beside(buffer.block, own.address) if buffer.block else None
    if sides and own is sides[0]:
        return replace(location, tensor=tensor or location.tensor)
    uses = [Use(lead.seq, lead.launch, p) for p in lead.launch.pointers if _holds(buffer, p.value)]
    others_uses = location.uses if sides and other is sides[0] else location.neighbours_uses
    return replace(
        location,
        relation=own.relation,
        address=own.address,
        fit=replace(own, neighbour=other),
        tensor=tensor,
        uses=sorted(uses, key=lambda use: abs(use.pointer.value - own.address)),
        neighbours_uses=others_uses if other else (),
    )


def _holds(buffer: Buffer, address: int) -> bool:
    return buffer.span[0] <= address < buffer.span[1]


def _beside(allocation: Allocation, address: int) -> Fit:
    if address < allocation.base:
        return Fit(Relation.BEFORE_START, allocation, allocation.base - address, address)
    return Fit(Relation.PAST_END, allocation, address - allocation.end, address)
