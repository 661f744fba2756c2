"""Which notes a diagnosis calls for: what weakens its verdict, and what else a reader should know.

Their sentences are in `triage/wording/`.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from triage.analysis.causes.assessment import Assessment
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.state.process_state import ProcessState
from triage.analysis.wave_stop import Halt, WaveStop
from triage.finding.progress import progress_of
from triage.finding.ranks import iter_rank_notes
from triage.finding.traced import iter_traced_notes
from triage.hip.kernel_names import family, short_name
from triage.model import observations as seen
from triage.model.addresses import NEAR_NULL
from triage.model.archive import CodeLookup
from triage.model.memory import Relation
from triage.model.run import AddressSpace, Run
from triage.model.verdicts import FaultClass, Outcome
from triage.wording.notes import Note
from triage.wording.problems import BlindSpot
from triage.wording.statement import Statement

_ROCM_SOURCES = ("hsa-runtime", "rocr", "rocclr", "hipamd", "libhsa-runtime", "libamdhip")
_ROCR_FILES = ("amd_cpu_agent.cpp", "amd_gpu_agent.cpp", "hsa.cpp", "runtime.cpp")
_GRAVEST = {
    Note.OTHER_ARCHIVE, Note.OTHER_PROCESS, Note.PID_NOT_CAPTURED, Note.RANK_NOT_CAPTURED,
    Note.SOME_PROCESSES_TRIAGED, Note.EACH_PROCESS_TRIAGED, Note.PAYLOADS_SKIPPED,
    Note.FAULT_AFTER_NULLED_POINTER, Note.NAME_HOLDS_LINE_BREAK, Note.PROBABLY_KILLED,
    Note.EVENTS_LOST, Note.TORN, Note.HOLLOW_PASS,
}  # fmt: skip
"""With these, the finding may be about another run, or lack the call that failed."""


def list_notes(diagnosis: Diagnosis, assessment: Assessment) -> list[Statement]:
    """The short reports keep only the first, so those that most weaken the verdict lead."""

    def lightness(note: Statement) -> tuple[bool, bool]:
        return note.template not in _GRAVEST, note.template is Note.HARMLESS_LINE

    return sorted(_iter_notes(diagnosis, assessment), key=lightness)


def _iter_notes(diagnosis: Diagnosis, assessment: Assessment) -> Iterator[Statement]:
    inputs = diagnosis.inputs
    for entry, line in assessment.remarks.harmless:
        means = " ".join(entry.means.split())
        yield Note.HARMLESS_LINE(line=line.line, means=means, source=entry.source)
    yield from (Note.LOG_SEARCHED_IN_PART(source=log) for log in assessment.partly_searched)
    yield from iter_rank_notes(diagnosis)
    yield from _about_the_choice(diagnosis)
    yield from _about_the_kernel(diagnosis)
    yield from diagnosis.execution.notes
    yield from _about_the_instruction(diagnosis.stop) if diagnosis.stop else ()
    yield from _about_the_result(diagnosis, diagnosis.verdict.run)
    yield from _about_the_replay(diagnosis, diagnosis.verdict.run)
    yield from iter_traced_notes(diagnosis)
    yield from _from_messages(diagnosis)
    yield from _about_other_results(diagnosis)
    yield from diagnosis.notes
    for log in inputs.all_logs:
        yield from log.notes
    if diagnosis.at_end:
        yield from _about_the_capture(diagnosis, diagnosis.at_end)
    yield from _sanitizer_sites([*inputs.log.runs, *inputs.original.runs, *inputs.info.runs])


def iter_blind_spots(state: ProcessState, code: CodeLookup) -> Iterator[Statement]:
    if not state.summary.counts.id_tables:
        yield BlindSpot.NOTHING_DECODED()
        return
    if state.tensors is None:
        yield BlindSpot.NO_REGIONS()
    elif not state.trusts_tensors:
        yield BlindSpot.OTHER_CLOCK()
    elif not state.tensors.covers(state.last_time):
        yield BlindSpot.REGIONS_END_EARLY()
    if nameless := state.kernels.get(None):
        yield BlindSpot.NAMELESS_LAUNCHES(count=nameless)
    if state.has_unknown_graphs:
        yield BlindSpot.UNKNOWN_GRAPHS()
    if state.heap.has_unsized or state.heap.last_unplaced_seq >= 0:
        yield BlindSpot.UNSIZED_MEMORY()
    yield BlindSpot.ACCESSES()
    yield from filter(None, [code.blind_spot])


def _about_the_choice(diagnosis: Diagnosis) -> Iterator[Statement]:
    chosen = [process for process in diagnosis.processes if process.is_chosen]
    tied, count = [process.summary.name for process in chosen], len(diagnosis.processes)
    if diagnosis.hung_ranks and not diagnosis.hung_ranks.lagging and count > 1:
        yield Note.STANDS_FOR_ALL(process=tied[0])
    elif len(tied) > len(diagnosis.results):
        yield Note.SOME_PROCESSES_TRIAGED(tied=tied, triaged=list(diagnosis.results))
    elif len(tied) > 1:
        yield Note.EACH_PROCESS_TRIAGED(tied=tied)
    elif count > 1:
        yield Note.PROCESS_CHOSEN(count=count, process=tied[0], reason=chosen[0].reason)


def _about_the_kernel(diagnosis: Diagnosis) -> list[Statement]:
    if diagnosis.claim:
        return list(filter(None, [diagnosis.claim.note]))
    notes = [doubt.note for doubt in diagnosis.doubts if doubt.note]
    is_withheld = diagnosis.fault_class.can_be_a_kernels_doing and not diagnosis.hung_ranks
    return notes or ([Note.NO_GROUND()] if is_withheld else [])


def _about_the_instruction(stop: WaveStop) -> Iterator[Statement]:
    if stop.halt is Halt.ASKED_FOR:
        yield Note.WAVES_WERE_RUNNING()
    elif stop.halt is Halt.MEMORY and not stop.is_precise:
        yield Note.PC_HAS_MOVED_ON()
    elif stop.halt is Halt.MEMORY and stop.listing.at_pc.text and not stop.listing.before:
        yield Note.ACCESS_NOT_SHOWN()
    if stop.places > 1:
        yield Note.WAVES_STOOD_APART(count=stop.places)


def _about_the_result(diagnosis: Diagnosis, run: Run) -> Iterator[Statement]:
    fault_class, trial = diagnosis.fault_class, diagnosis.inputs.trial
    progress, totals = progress_of(diagnosis.verdict), run.last(seen.CheckTotals)
    if fault_class is FaultClass.REPLAY_PASS and run.has_passed:
        if not progress.checks_passed:
            yield Note.HOLLOW_PASS()
        if diagnosis.archive.ended_cleanly is False:
            yield Note.CRASH_NOT_REPRODUCED()
        if totals and totals.within_tolerance:
            yield Note.WITHIN_TOLERANCE(count=totals.within_tolerance)
        if progress.status or run.has(seen.Signal, seen.Stall, seen.TimeLimit):
            yield Note.UNCLEAN_EXIT_AFTER_PASS()
    if totals and totals.skipped:
        yield Note.CHECKS_SKIPPED(count=totals.skipped)
    if unchecked := sum(line.count for line in run.having(seen.UncheckedReadBack)):
        yield Note.CHECKS_COMPARED_NOTHING(count=unchecked)
    if run.has(seen.Fail) and fault_class is FaultClass.UNKNOWN:
        is_strict = run.has(seen.StrayPointers) and not (totals and totals.failed)
        yield Note.FAIL_FOR_STRAY_POINTERS() if is_strict else Note.FAIL_WITHOUT_DIFFERENCE()
    if diagnosis.was_killed:
        yield Note.KILLED()
    if fault_class is FaultClass.NAN_INF_DIVERGENCE:
        yield Note.NO_TEST_FOR_NAN()
    elif mismatches := sum(line.count for line in run.having(seen.Mismatch)):
        yield Note.EARLIER_MISMATCHES(count=mismatches)
    if fault_class is FaultClass.UNKNOWN and progress.status and not run.is_traced_command:
        yield Note.UNEXPLAINED_STATUS(status=progress.status)
    if fault_class is FaultClass.UNKNOWN and trial and trial.replay.last_line and run.is_replay:
        yield Note.LAST_LINE(text=trial.replay.last_line)
    has_dump = any(dump.has_packet for dump in run.having(seen.KernelDump))
    if has_dump and not fault_class.is_workload_failure and not diagnosis.claim:
        yield Note.DUMP_WITHOUT_ERROR()
    # Only PyTorch's group 0 is the whole job.
    symptom, origin = diagnosis.verdict.cause, diagnosis.origin
    is_of_a_group = symptom and re.search(r"\bPG (?:ID |GUID )?[1-9]", symptom.evidence.text)
    if is_of_a_group and origin and origin.rank is None:
        yield Note.RANK_WITHIN_A_GROUP()
    if run.has(seen.NvidiaError):
        yield Note.NVIDIA_ERROR()


def _about_the_replay(diagnosis: Diagnosis, run: Run) -> Iterator[Statement]:
    kernel, comparison = diagnosis.kernel, diagnosis.reproduction
    fidelity, nulled = diagnosis.archive.fidelity, run.having(seen.NulledPointer)
    is_confirmed = run.address_space is AddressSpace.RECORDED or comparison.kernels_agree
    is_confirmed |= diagnosis.traced is not None
    # A bare excerpt may be a replay's, but only the program prints these without playback's mark.
    is_confirmed |= not run.is_replay and run.has(seen.ApiError, seen.PythonStack)
    is_aten = kernel is not None and family(kernel) == "pytorch_kernel"
    if is_aten and diagnosis.fault_class.can_be_a_kernels_doing and not is_confirmed:
        yield Note.ATEN_KERNEL()
    if diagnosis.fault_class.outcome is Outcome.MAF:
        pointers = [line.pointer for line in nulled]
        pointers += [pair.recorded for pair in diagnosis.verdict.trace.pairs if not pair.live]
        location = diagnosis.location
        is_placed = location and location.relation not in (Relation.NULL_PAGE, Relation.UNKNOWN)
        if pointers and not (is_placed and (diagnosis.address or 0) >= NEAR_NULL):
            yield Note.FAULT_AFTER_NULLED_POINTER(pointers=[*map(hex, dict.fromkeys(pointers))])
    elif nulled:
        yield Note.NULLED_POINTERS(count=len(nulled))
    yield from filter(None, [comparison.difference])
    if comparison.reproduced and not comparison.kernels_agree:
        yield Note.KERNELS_NOT_COMPARED()
    if fidelity.refused:
        yield Note.APIS_REFUSED(apis=fidelity.refused)
    if fidelity.skipped and run.is_replay:
        yield Note.APIS_SKIPPED(apis=fidelity.skipped)
    state = diagnosis.at_failure or diagnosis.at_end
    if state and state.uploads_not_replayed and run.is_replay:
        yield Note.COPIES_NOT_REPLAYED(count=state.uploads_not_replayed)
    if run.was_given("--skip-device-sync"):
        yield Note.DEVICE_WAITS_SKIPPED()


def _from_messages(diagnosis: Diagnosis) -> Iterator[Statement]:
    inputs, verdict = diagnosis.inputs, diagnosis.verdict
    lines = verdict.incident.reports(seen.Observation) if verdict.incident else []
    for run in (verdict.run, inputs.log.run, *inputs.original.runs, *inputs.info.runs):
        lines += [line for line in run.observations if isinstance(line, seen.Context | seen.Exit)]
    return (line.note for line in lines if line.note)


def _about_other_results(diagnosis: Diagnosis) -> Iterator[Statement]:
    inputs, verdict = diagnosis.inputs, diagnosis.verdict
    if (others := len(diagnosis.failures) - verdict.fault_class.is_failure) > 0:
        yield Note.OTHER_FAILURES(count=others)
    passed, process = [r for r in inputs.log.runs if r.has_passed], verdict.run.replayed_process
    if verdict.incident and any(not run.replayed_other_than(process) for run in passed):
        yield Note.ANOTHER_RUN_PASSED()
    if inputs.info.cause and verdict is not inputs.info:
        text = inputs.info.cause.evidence.text
        yield Note.INFO_READER_FAILED(fault_class=inputs.info.fault_class, text=text)
    if inputs.preflight.cause and verdict is not inputs.preflight:
        yield Note.CANNOT_BE_REPLAYED(reason=inputs.preflight.cause.reason)
    if inputs.original.runs and not inputs.original.incident:
        yield Note.ORIGINAL_SHOWS_NO_FAILURE()
    if inputs.original.run.is_replay:
        yield Note.ORIGINAL_IS_A_REPLAY()


def _about_the_capture(diagnosis: Diagnosis, state: ProcessState) -> Iterator[Statement]:
    counts, kernel = state.summary.counts, diagnosis.kernel
    yield from (*counts.warnings, *state.region_warnings)
    if diagnosis.inputs.log.logs and any("\n" in n or "\r" in n for n in state.kernel_names):
        yield Note.NAME_HOLDS_LINE_BREAK()
    if state.runs > 1:
        yield Note.SEVERAL_RUNS(count=state.runs)
    if counts.events and not diagnosis.archive.ended_cleanly and state.summary.manifest is None:
        yield Note.PROBABLY_KILLED()
    has_work = diagnosis.suspects or kernel or diagnosis.hung_ranks
    if counts.events and diagnosis.reproduction.original and not has_work:
        yield Note.NOTHING_IN_FLIGHT()
    if kernel and family(kernel) == "runtime_copy":
        yield Note.RUNTIMES_OWN_KERNEL(kernel=short_name(kernel))


def _sanitizer_sites(runs: list[Run]) -> Iterator[Statement]:
    libraries: dict[str, str] = {}
    for line in (line for run in runs for line in run.having(seen.SanitizerSite)):
        libraries[line.site] = line.library or libraries.get(line.site, "")
    for site, library in libraries.items():
        name = PurePosixPath(site).name
        in_rocr = "hsa-runtime" in site or site.partition(":")[0] in _ROCR_FILES
        library = library or ("libhsa-runtime64" if in_rocr else "")
        where = f"{name} in {library}" if library else site
        in_rocm = any(word in site.lower() or word in library for word in _ROCM_SOURCES)
        yield Note.UBSAN_IN_ROCM(where=where) if in_rocm else Note.UBSAN_IN_PROGRAM(where=where)
