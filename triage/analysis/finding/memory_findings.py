"""The parts of a finding that are about memory and kernel code."""

import math

from triage.analysis import kernel_names
from triage.analysis.finding import unfinished
from triage.analysis.finding.case import Capture, Snapshot
from triage.analysis.record.location import locate_live, locate_recorded
from triage.analysis.verdict.incidents import Incident
from triage.model.addresses import PAGE_SIZE, LiveAddress, RecordedAddress
from triage.model.finding import Finding
from triage.model.kernels import KernelCode
from triage.model.memory import FaultLocation, Mismatch, Problem, Relation, Severity
from triage.model.operations import Transfer
from triage.model.verdicts import Outcome

_KERNELS_WITH_CODE = 3


def locate_original(incident: Incident | None, capture: Capture | None) -> FaultLocation | None:
    address = _fault_address(incident)
    if address is None or capture is None or (incident and incident.run.is_replay):
        return None
    return locate_at_end(RecordedAddress(address), capture)


def locate_at_end(address: RecordedAddress, capture: Capture) -> FaultLocation:
    work = unfinished.at_end_of_capture(capture.study)
    return locate_recorded(address, capture.study, work, _is_page(address))


def locate_in_replay(
    incident: Incident | None, capture: Capture | None, snapshot: Snapshot | None
) -> FaultLocation | None:
    address = _fault_address(incident)
    if address is None or incident is None:
        return None
    if capture is None:
        description = "The address is in the first page, so a null pointer was followed."
        return FaultLocation(Relation.NULL_PAGE, description) if address < PAGE_SIZE else None
    if not incident.run.is_replay and address >= PAGE_SIZE:
        description = "The log may not be the captured run's, so its address was not looked up."
        return FaultLocation(Relation.UNKNOWN, description)
    run, first_seq = incident.run, capture.census.first_seq or 0
    pairs = [
        (pair, None if pair.event_index is None else first_seq + pair.event_index)
        for pair in ([] if run.is_multi_threaded else run.trace.pairs)
    ]
    study = snapshot.study if snapshot else capture.study
    work = unfinished.in_replay(snapshot, run) if snapshot else []
    location = locate_live(LiveAddress(address), pairs, study, work, _is_page(address))
    if location.relation is Relation.FREED and snapshot is None:
        # The state at the end of the capture says nothing of what was freed by then.
        return FaultLocation(Relation.UNKNOWN, "The log does not show how far the replay came.")
    return location


def mismatch_at(snapshot: Snapshot) -> Mismatch | None:
    copy = snapshot.study.stopped_at
    if not isinstance(copy, Transfer):
        return None
    owner = None if copy.source is None else snapshot.study.heap.ranges.live_at(copy.source)
    return Mismatch(
        seq=copy.seq,
        api=copy.api,
        address=None if copy.source is None else hex(copy.source),
        size=copy.size,
        allocation=owner.as_row() if owner else None,
        launches=snapshot.history.last_takers() if snapshot.history else [],
    )


def add_kernel_code(finding: Finding, capture: Capture) -> None:
    wanted = [finding.kernel_name] if finding.kernel_name else []
    wanted += [suspect.kernel_name for suspect in finding.suspects if suspect.kernel_name]
    recorded = capture.study.kernel_names
    names = [
        kernel_names.find_spelling(name, recorded)
        for name in list(dict.fromkeys(wanted))[:_KERNELS_WITH_CODE]
    ]
    if not any(names):
        return
    finding.kernel_code, warnings = capture.read_code([name for name in names if name])
    finding.blind_spots += warnings
    problems = [*finding.problems, *_oversized_launches(finding.kernel_code, capture)]
    finding.problems = sorted(problems, key=lambda p: (p.severity is not Severity.ERROR, p.seq))


def blind_spots(capture: Capture) -> list[str]:
    study, spots = capture.study, []
    if capture.census.unreadable or not capture.census.id_tables:
        return ["No call could be decoded, so nothing was checked."]
    if study.tensors is None:
        spots.append(
            "Tensors: the capture has no region streams, so overruns and use after free inside an "
            "allocator's segments are invisible."
        )
    elif not study.trusts_tensors:
        spots.append("Tensors: region times do not fit the events' clock, so they were not used.")
    elif not study.tensors.covers(study.last_time):
        spots.append("Tensors: the region streams end before the capture does.")
    if nameless := study.kernels.get(None):
        spots.append(f"Kernels: {nameless:,} launch(es) were recorded with no name or arguments.")
    if study.has_unknown_graphs:
        spots.append("Graphs: some were built or changed in ways that the record does not show.")
    if study.heap.has_unsized or study.heap.last_unplaced_seq >= 0:
        spots.append("Memory: some was imported or allocated with no recorded size or address.")
    spots.append(
        "Accesses: no record says which bytes a kernel touches, or holds pointers kept in buffers."
    )
    return spots


def _fault_address(incident: Incident | None) -> int | None:
    is_fault = incident is not None and incident.fault_class.outcome is Outcome.MAF
    return incident.address if incident and is_fault else None


def _is_page(address: int) -> bool:
    return address % PAGE_SIZE == 0


def _oversized_launches(code: list[KernelCode], capture: Capture) -> list[Problem]:
    problems = {}
    for (name, _, block), seq in capture.study.variants.items():
        limits = [kernel.max_workgroup_size or 0 for kernel in code if kernel.kernel_name == name]
        threads = math.prod(block)
        # One name can stand for several kernels, so the most generous limit counts.
        if limits and all(limits) and threads > max(limits) and name not in problems:
            message = (
                f"{kernel_names.short_name(name)} is launched with {threads:,} threads in a block, "
                f"and was compiled for at most {max(limits):,}."
            )
            problems[name] = Problem("workgroup_too_large", Severity.ERROR, seq, name, message)
    return list(problems.values())
