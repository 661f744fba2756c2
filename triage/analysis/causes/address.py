"""What a memory fault's address says of its cause."""

import re
from collections.abc import Iterator

from msgspec import Struct

from triage.analysis.causes.conditions import Sign
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.state.location import (
    NEAR,
    Location,
    Use,
    iter_live_offsets,
    may_be_of,
    uses_by,
)
from triage.analysis.state.ranges import Allocation
from triage.analysis.verdict.incidents import Incident
from triage.analysis.verdict.timeline import same_page
from triage.model import observations as seen
from triage.model.addresses import END_OF_USER_SPACE, PAGE_SIZE
from triage.model.memory import Relation
from triage.model.run import AddressSpace
from triage.model.verdicts import Outcome

_GIB = 1 << 30
_SMALL_OFFSET = 1 << 20
_STACKS = range(0x7FFC_0000_0000, END_OF_USER_SPACE)
_HEAP_WITHOUT_ASLR = range(0x5555_0000_0000, 0x5556_0000_0000)
_PIE_HEAP = range(0x5500_0000_0000, 0x6600_0000_0000)
_SMALL_UNDERRUN = 64 << 10
_LARGE_BUFFER = 64 << 20
_ELEMENT_SIZES = (1, 2, 4, 8)


class Wrap(Struct, frozen=True):
    """The address is `shift` bytes from where a pointer in flight leads."""

    use: Use
    allocation: Allocation
    shift: int


def list_signs(diagnosis: Diagnosis, wrap: Wrap | None) -> list[Sign]:
    incident, address = diagnosis.verdict.incident, diagnosis.address
    if incident is None or address is None or incident.fault_class.outcome is not Outcome.MAF:
        return []
    # The driver also reports graphics programs, whose addresses have a layout of their own.
    is_computes = not isinstance(incident.cause, seen.DriverFault) or address < PAGE_SIZE
    # Playback passes null for a pointer that it cannot translate.
    is_nulled = incident.run.has(seen.NulledPointer) or not all(
        pair.live for pair in incident.trace.pairs
    )
    location = diagnosis.location
    is_placed = location is not None and location.fit is not None
    signs = {
        Sign.WRAPPED: wrap is not None,
        Sign.NEAR_NULL: address < _SMALL_OFFSET and is_computes and not (is_nulled or is_placed),
        Sign.BEYOND_USER_SPACE: address >= END_OF_USER_SPACE and is_computes,
        Sign.OF_THE_HOST: _is_the_hosts(address, incident) and not is_placed,
        Sign.ON_SEVERAL_GPUS: count_gpus_at(diagnosis) > 1,
    }
    place = _sign_of_place(location) if location else None
    return [*filter(signs.get, signs), *([place] if place else [])]


def count_gpus_at(diagnosis: Diagnosis) -> int:
    """Count the GPUs of the run that faulted at the address. 0 if some faulted elsewhere."""
    verdict = diagnosis.verdict
    faults = [i for i in verdict.incidents if i.run is verdict.run and i.address is not None]
    for log in verdict.logs:
        if verdict.incident and any(run is verdict.run for run in log.runs):
            command = log.command_of(verdict.incident.line)
            faults = [fault for fault in faults if log.command_of(fault.line) == command]
    if not all(same_page(fault.address, diagnosis.address) for fault in faults):
        return 0
    return len({fault.node for fault in faults} - {None})


def _sign_of_place(location: Location) -> Sign | None:
    fit = location.fit
    if fit is None:
        return None
    if fit.relation is Relation.FREED:
        freed = fit.allocation.free_seq or 0
        is_used_after = any(use.seq > freed for use in (*location.uses, *location.gaps))
        return Sign.FREED if is_used_after else None
    if location.neighbours_uses and fit.neighbour and fit.neighbour.gap <= _SMALL_UNDERRUN:
        return None
    if fit.relation is Relation.PAST_END and location.uses and fit.distance <= NEAR:
        return Sign.PAST_END
    if fit.relation is Relation.BEFORE_START and location.uses and fit.distance <= _SMALL_UNDERRUN:
        return Sign.BEFORE_START
    return None


def _is_the_hosts(address: int, incident: Incident) -> bool:
    """An agent's handle is the address of an object in the process's heap."""
    agents = (report.agent or "" for report in incident.reports(seen.GpuReport))
    handles = [int(agent, 16) for agent in agents if re.fullmatch("0x[0-9a-f]+", agent)]
    # Without randomization, the GPU's mappings start right below the stack.
    return any(
        abs(address - handle) < _GIB or (address in _STACKS and handle not in _HEAP_WITHOUT_ASLR)
        for handle in handles
        if handle in _PIE_HEAP
    )


def find_wrap(diagnosis: Diagnosis) -> Wrap | None:
    """Find a large buffer in flight that the address would be in, but for 32-bit arithmetic."""
    fit = diagnosis.location.fit if diagnosis.location else None
    # A place near a buffer, or in a freed one, is the simpler explanation.
    if diagnosis.fault_class.outcome is not Outcome.MAF or (
        fit and fit.relation is not Relation.INSIDE
    ):
        return None
    for use, allocation, address in _iter_large_buffers(diagnosis):
        if shift := _shift_to(address, use.pointer.value, allocation):
            return Wrap(use, allocation, shift)
    return None


def _iter_large_buffers(diagnosis: Diagnosis) -> Iterator[tuple[Use, Allocation, int]]:
    """Yield each with the fault's address, moved into the recorded address space."""
    state, address = diagnosis.at_failure or diagnosis.state, diagnosis.address
    run, traced, kernel = diagnosis.verdict.run, diagnosis.traced, diagnosis.kernel
    if state is None or address is None or (traced and not traced.is_settled):
        return
    is_recorded = traced is not None or run.address_space is AddressSpace.RECORDED
    pairs = diagnosis.verdict.trace.pairs if diagnosis.at_failure else ()
    offsets = {} if run.is_multi_threaded else dict(iter_live_offsets(pairs, state))
    for use in (use for work in reversed(diagnosis.unfinished) for use in uses_by(work)):
        owner = state.heap.ranges.live_at(use.pointer.value)
        is_its = may_be_of(use.launch, kernel)
        if owner and owner.size >= _LARGE_BUFFER and is_its and (is_recorded or owner in offsets):
            yield use, owner, address - (0 if is_recorded else offsets[owner])


def _shift_to(address: int, pointer: int, buffer: Allocation) -> int | None:
    """Any address is some multiple from a large buffer, so only telling ones count."""
    if buffer.base - NEAR <= address < buffer.end + NEAR:
        return None
    for size in _ELEMENT_SIZES:
        # An index of 2**31 or more, read as signed.
        if pointer + 2 * _GIB * size <= address + PAGE_SIZE - 1 + 4 * _GIB * size and (
            address + 4 * _GIB * size < min(buffer.end, pointer + 4 * _GIB * size)
        ):
            return -4 * _GIB * size
    multiple = round((address - pointer) / (2 * _GIB)) * 2 * _GIB
    if abs(address - pointer - multiple) <= NEAR and abs(multiple) <= 32 * _GIB:
        return multiple
    shifts = (-4 * _GIB, 4 * _GIB, -2 * _GIB, 2 * _GIB) if buffer.size <= _GIB // 2 else ()
    return next((shift for shift in shifts if buffer.base <= address - shift < buffer.end), None)
