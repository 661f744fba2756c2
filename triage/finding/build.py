"""The one place that builds a finding."""

from collections.abc import Iterator, Sequence

from triage.analysis.attribution.claims import Suspicion
from triage.analysis.causes.assessment import Assessment
from triage.analysis.causes.case import driver_report_of
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.failing_call import with_shape
from triage.analysis.state.checks import list_oversized_launches, worst_first
from triage.finding.advice import list_steps
from triage.finding.charts import charts_of
from triage.finding.launch import find_graph, find_launch
from triage.finding.notes import iter_blind_spots, list_notes
from triage.finding.places import as_fault_location, describe_beyond_the_place
from triage.finding.progress import progress_of
from triage.finding.ranks import list_rank_evidence, name_process, report_ranks
from triage.finding.summary import summarize
from triage.finding.traced import iter_unseen, list_problems
from triage.finding.truncate import truncated
from triage.hip.kernel_names import demangled, family, short_name
from triage.model import observations as seen
from triage.model.archive import CodeLookup, Manifest
from triage.model.finding import SCHEMA_VERSION, Finding, FindingReport, ProcessRow, Suspect
from triage.model.modes import Mode
from triage.model.recording import Unit
from triage.model.verdicts import FaultClass, Outcome
from triage.version import __version__
from triage.wording import clipped
from triage.wording.reasons import WhyChosen

_MAX_CONSEQUENCES = 3
_MAX_LIBRARIES = 8


def build_report(
    diagnosis: Diagnosis,
    assessment: Assessment,
    code: CodeLookup,
    command: str | None,
    program: Sequence[str] = (),
    arguments: Sequence[str] = (),
) -> FindingReport:
    """Build the finding. `code` is that of its kernels, and `command` would give it again.

    `program` is the user's command, if they gave it. One that a log gives is never advised.
    """
    inputs, verdict, archive = diagnosis.inputs, diagnosis.verdict, diagnosis.archive
    incident, call, state = verdict.incident, diagnosis.call, diagnosis.at_end
    call = with_shape(call, launch) if (launch := find_launch(diagnosis)) else call
    fault_class, kernel, signature = verdict.fault_class, diagnosis.kernel, diagnosis.signature
    summary = state.summary if state else None
    manifest = (summary and summary.manifest) or Manifest()
    progress, device = progress_of(verdict), verdict.run.last(seen.ReplayDevice)
    captured_on = next(iter(manifest.architectures), None)
    problems, blind_spots, recorded = [], [], diagnosis.state
    if diagnosis.traced:
        problems, blind_spots = (
            list_problems(diagnosis.traced),
            list(iter_unseen(diagnosis.traced, Mode.NO_CACHES in diagnosis.modes)),
        )
    elif state:
        blind_spots = list(iter_blind_spots(state, code))
        problems = state.list_problems() + list_oversized_launches(state.variants, code.kernels)
        problems += diagnosis.execution.problems
    logs = inputs.all_logs
    libraries = verdict.run.having(seen.LoadedLibrary)[:_MAX_LIBRARIES]
    shown, original = diagnosis.shown_location, diagnosis.original_location
    steps = list_steps(diagnosis, assessment, program)
    is_programs = verdict is diagnosis.job.verdict
    finding = Finding(
        schema_version=SCHEMA_VERSION,
        summary=summarize(diagnosis, assessment, problems),
        outcome=fault_class.outcome,
        fault_class=fault_class,
        kernel_name=kernel,
        kernel_demangled=kernel and demangled(kernel),
        kernel_short=kernel and short_name(kernel),
        kernel_family=kernel and family(kernel),
        attribution=diagnosis.claim.ground if diagnosis.claim else None,
        cause=assessment.cause,
        suspects=as_suspects(diagnosis.suspects),
        fault_address=_hex(diagnosis.address),
        fault_reason=_short(incident.reason, 400) if incident else None,
        fault_location=as_fault_location(shown, is_originals=shown is original) if shown else None,
        instruction=diagnosis.instruction,
        graph=find_graph(diagnosis),
        access=diagnosis.execution.access,
        executed=list(diagnosis.execution.rows),
        origin=diagnosis.origin,
        ranks=report_ranks(diagnosis.job.comparison),
        followers=diagnosis.job.list_followers(diagnosis.origin) if is_programs else [],
        environment=assessment.case.environment,
        out_of_memory=assessment.shortage,
        driver_report=driver_report_of(diagnosis),
        last_error=None if incident else assessment.remarks.last_error,
        position_unit=Unit.LINE if diagnosis.traced else Unit.EVENT,
        evidence=list(dict.fromkeys([*_evidence(diagnosis), *assessment.evidence])),
        notes=[str(note) for note in list_notes(diagnosis, assessment)],
        next_steps=[str(step) for step in steps],
        failures=[*diagnosis.failures, *diagnosis.other_failures],
        original=diagnosis.reproduction.original,
        original_location=as_fault_location(original, is_originals=True) if original else None,
        reproduced=diagnosis.reproduction.reproduced,
        signature=signature.text,
        signature_is_weak=signature.is_weak,
        known_issue=assessment.rule.issue if assessment.rule else None,
        repeat=diagnosis.repeats,
        trials=list(diagnosis.trials),
        not_tried=list(diagnosis.not_tried),
        problems=worst_first(problems),
        blind_spots=[str(spot) for spot in blind_spots],
        mismatch=diagnosis.mismatch,
        memory=recorded.heap.use() if recorded and not recorded.summary.counts.unreadable else None,
        kernel_code=list(code.kernels),
        fidelity=archive.fidelity,
        gpu_node=_short(incident.node, 20) if incident else None,
        grid=_short(call.grid, 80),
        workgroup=_short(call.workgroup, 80),
        kernarg_address=_hex(call.kernarg),
        failing_api=_short(call.api, 80),
        failing_event_seq=call.seq,
        failing_call_index=call.index,
        failing_thread=call.thread,
        last_progress_kernel=progress.last_heartbeat_kernel,
        last_event_kernel=verdict.trace.last_finished_kernel,
        kernels_launched=progress.launches,
        d2h_pass=progress.checks_passed,
        d2h_fail=progress.checks_failed,
        d2h_attempted=progress.checks_attempted,
        replay=inputs.trial.replay if inputs.trial else None,
        replay_signal=progress.signal,
        replay_device=_short(device.description, 200) if device else None,
        loaded_libraries=[clipped(library.path, 400) for library in libraries],
        reader_format_version=archive.reader_version,
        archive=summary.path if summary else None,
        process=name_process(diagnosis),
        processes=list(_process_rows(diagnosis)),
        archive_format_version=archive.format_version,
        archive_complete={True: "yes", False: "no", None: None}[archive.ended_cleanly],
        archive_events=archive.events,
        archive_kernels=archive.launches,
        archive_kernel_names=list(archive.kernels.names),
        capture_hip_so=manifest.hip_library,
        capture_hip_runtime_version=manifest.hip_version,
        capture_comgr_version=manifest.comgr_version,
        capture_gcn_arch=captured_on,
        capture_device_name=manifest.device_name,
        capture_device_count=manifest.device_count,
        sources=sorted({log.source for log in logs}) + ([summary.path] if summary else []),
        reproduce_command=command,
        omitted={"suspects": diagnosis.suspects_not_kept} if diagnosis.suspects_not_kept else {},
        tool_version=__version__,
    )
    labels = (assessment.architecture, assessment.case.cause, sorted(assessment.case.found))
    uncut = (finding.failures, diagnosis.execution.nameless_signature, list(arguments))
    beyond = describe_beyond_the_place(shown) if shown else ""
    return FindingReport(truncated(finding), steps, charts_of(diagnosis), *labels, *uncut, beyond)


def as_suspects(suspicions: Sequence[Suspicion]) -> list[Suspect]:
    return [
        Suspect(s.kernel, s.call or short_name(s.kernel), s.seq, str(s.reason)) for s in suspicions
    ]


def _evidence(diagnosis: Diagnosis) -> list[seen.Evidence]:
    """List the cause's line, those that name the kernel, and then the others that decided."""
    verdict, claim, stop = diagnosis.verdict, diagnosis.claim, diagnosis.stop
    incident, run = verdict.incident, verdict.run
    decisive: list[seen.Observation]
    if incident:
        decisive = [r for r in incident.reports(seen.Observation) if type(r) is not seen.Packet]
        decisive += incident.effects[:_MAX_CONSEQUENCES]
    else:
        decisive = [line for line in run.observations if isinstance(line, seen.Pass | seen.Fail)]
        decisive = [*decisive, *run.having(seen.CheckTotals)] or [*run.having(seen.Exit)]
    lines = [observation.evidence for observation in decisive]
    if verdict.fault_class is FaultClass.TIMEOUT:
        lines += [beat.evidence for beat in verdict.trace.heartbeats[-1:]]
    if diagnosis.traced and verdict.fault_class.outcome in (Outcome.HANG, Outcome.UNKNOWN):
        lines += [wait.evidence for wait in diagnosis.traced.waits[:_MAX_CONSEQUENCES]]
    naming = [*(claim.evidence if claim else ()), *([stop.evidence] if stop else [])]
    return list(dict.fromkeys([*lines[:1], *naming, *list_rank_evidence(diagnosis), *lines[1:]]))


def _process_rows(diagnosis: Diagnosis) -> Iterator[ProcessRow]:
    """Make a row for each process that was read, or else for each that --info listed."""
    for each in diagnosis.processes:
        name, counts = each.summary.name, each.summary.counts
        contents = (counts.format_version, counts.complete, counts.torn, counts.events)
        weighed = (each.launches, each.in_flight, each.is_chosen, str(each.reason))
        result = diagnosis.results.get(name)
        yield ProcessRow(name, *contents, *weighed, each.last_in_flight, result)
    for row in () if diagnosis.processes else diagnosis.archive.listed_processes:
        name, why = f"pid-{clipped(row.pid, 20)}", str(WhyChosen.ONLY_LISTED())
        yield ProcessRow(name, None, row.is_complete, False, row.events, None, None, False, why)


def _hex(address: int | None) -> str | None:
    return None if address is None else hex(address)


def _short(text: str | None, most: int) -> str | None:
    return clipped(text, most) if text else None
