"""Builds the finding. Every path to one, live or saved, ends here."""

from dataclasses import replace

from triage.analysis import kernel_names
from triage.analysis.finding import facts, memory_findings, unfinished
from triage.analysis.finding.attribution import blame, is_gpu_failure
from triage.analysis.finding.caps import cap
from triage.analysis.finding.case import Capture, Case, Snapshot, Verdicts
from triage.analysis.finding.caveats import iter_caveats
from triage.analysis.finding.charts import charts_of
from triage.analysis.finding.next_steps import iter_next_steps
from triage.analysis.finding.reproduction import add_failures
from triage.analysis.finding.scene import Blame, Scene
from triage.analysis.finding.signature import signature_of
from triage.analysis.finding.summary import summarize
from triage.analysis.finding.suspects import rank_suspects, rank_takers
from triage.analysis.record.flight import MAX_PENDING
from triage.analysis.verdict.decide import Verdict
from triage.model.finding import Finding
from triage.model.observations import Evidence, Sign
from triage.model.operations import Operation
from triage.model.verdicts import Attribution, FaultClass, Outcome

_MAX_CONSEQUENCES = 3


def build_finding(case: Case, verdicts: Verdicts, snapshot: Snapshot | None) -> Finding:
    top = verdicts.top
    replayed = case.capture
    if snapshot and top.incident and not unfinished.fits_the_log(snapshot, top.incident):
        note = (
            f"Event {snapshot.position.seq} of this archive is not the launch that the log shows, "
            "so the kernel rests on the log alone. Is it the archive that was replayed?"
        )
        case, snapshot, replayed = replace(case, notes=[note, *case.notes]), None, None
    scene = _scene(case, verdicts, snapshot)
    blamed = blame(top, scene)
    finding = Finding(fault_class=top.fault_class, replay=case.replay)
    _name_kernel(finding, blamed)
    _add_facts(finding, case, verdicts, blamed, snapshot)
    finding.archive_kernel_names = scene.inventory.names
    _add_locations(finding, replayed, verdicts, snapshot)
    add_failures(finding, verdicts)
    work = _add_suspects(finding, case, verdicts, scene, blamed)
    if capture := case.capture:
        finding.problems = capture.study.problems()
        finding.blind_spots = memory_findings.blind_spots(capture)
        memory_findings.add_kernel_code(finding, capture)
        at_failure = snapshot.study if snapshot else capture.study
        last_seq = capture.census.last_seq or 0
        finding.charts = charts_of(
            capture.study, at_failure, work, finding.fault_location, last_seq
        )
    finding.evidence = _evidence(top, blamed)
    finding.signature, finding.signature_is_weak = signature_of(top.incident, finding.kernel_name)
    finding.notes = [*blamed.notes, *iter_caveats(finding, case, verdicts)]
    finding.summary = summarize(finding, has_logs=bool(case.logs or case.original_logs))
    finding.next_steps = list(iter_next_steps(finding, case, verdicts))
    cap(finding)
    return finding


def _scene(case: Case, verdicts: Verdicts, snapshot: Snapshot | None) -> Scene:
    inventory = facts.inventory_of(case.capture, [verdicts.top.run, *verdicts.info.runs])
    if snapshot:
        return Scene(inventory, snapshot, unfinished.in_replay(snapshot, verdicts.top.run))
    if case.capture and verdicts.top_is_original:
        return Scene(inventory, unfinished=unfinished.at_end_of_capture(case.capture.study))
    return Scene(inventory)


def _name_kernel(finding: Finding, blamed: Blame) -> None:
    if name := blamed.kernel:
        finding.kernel_name, finding.attribution = name, blamed.ground
        finding.kernel_demangled = kernel_names.demangled(name)
        finding.kernel_short = kernel_names.short_name(name)
        finding.kernel_family = kernel_names.family(name)


def _add_facts(
    finding: Finding, case: Case, verdicts: Verdicts, blamed: Blame, snapshot: Snapshot | None
) -> None:
    top = verdicts.top
    facts.add_told_archive_facts(finding, [*verdicts.preflight.runs, *verdicts.info.runs, top.run])
    finding.reader_format_version = finding.reader_format_version or case.reader_version
    if case.capture:
        facts.add_capture_facts(finding, case.capture)
    facts.add_run_facts(finding, top.run)
    facts.add_incident_facts(finding, top, blamed)
    if snapshot and top.fault_class.is_failure:
        facts.add_snapshot_facts(finding, snapshot)
    finding.fidelity = facts.fidelity_of(case.capture, top.run)
    logs = (*case.logs, *case.original_logs, *case.info_logs)
    finding.sources = sorted({log.source for log in logs})
    finding.sources += [finding.archive] if finding.archive else []


def _add_locations(
    finding: Finding, capture: Capture | None, verdicts: Verdicts, snapshot: Snapshot | None
) -> None:
    top = verdicts.top
    if verdicts.top_is_original:
        finding.fault_location = memory_findings.locate_original(top.incident, capture)
        return
    finding.fault_location = memory_findings.locate_in_replay(top.incident, capture, snapshot)
    if original := memory_findings.locate_original(verdicts.original.incident, capture):
        description = f"In the original run, t{original.description[1:]}"
        finding.original_location = replace(original, description=description)
        if finding.fault_address is None:
            finding.fault_location = replace(finding.original_location)
    if snapshot and top.fault_class is FaultClass.NAN_INF_DIVERGENCE:
        finding.mismatch = memory_findings.mismatch_at(snapshot)


def _add_suspects(
    finding: Finding, case: Case, verdicts: Verdicts, scene: Scene, blamed: Blame
) -> list[Operation]:
    """Returns the work that they were drawn from."""
    incident = verdicts.top.incident
    on_gpu = incident is not None and is_gpu_failure(incident)
    work, when, study = [], "at the end of the capture", None
    if scene.snapshot and scene.unfinished is not None and on_gpu:
        work, when, study = scene.unfinished, "when the replay failed", scene.snapshot.study
    elif case.capture and (on_gpu or _ending_is_unexplained(finding, verdicts)):
        work, study = unfinished.at_end_of_capture(case.capture.study), case.capture.study
    if finding.mismatch:
        finding.suspects = rank_takers(finding.mismatch)
    elif finding.attribution in (None, Attribution.SOLE_KERNEL):
        is_fault = finding.outcome is Outcome.MAF
        location = finding.fault_location if is_fault else finding.original_location
        finding.suspects = rank_suspects(blamed, work, when, location)
        overflow = sum(stream.overflow for stream in study.flight.busy) if study else 0
        if overflow and len(work) >= MAX_PENDING:
            finding.omitted["suspects"] = overflow
    return work


def _ending_is_unexplained(finding: Finding, verdicts: Verdicts) -> bool:
    """A program that catches a GPU error exits cleanly, so a trailer alone does not clear it."""
    if finding.outcome is Outcome.PASS:
        return finding.original is not None or finding.archive_complete == "no"
    return not (verdicts.top.run.is_replay and finding.fault_class.is_workload_failure)


def _evidence(verdict: Verdict, blamed: Blame) -> list[Evidence]:
    incident, run = verdict.incident, verdict.run
    if incident:
        decisive = [seen for seen in incident.reports if seen.sign is not Sign.PACKET]
        decisive += incident.consequences[:_MAX_CONSEQUENCES]
    else:
        checks = [seen for seen in run.observations if "d2h_pass" in seen.values]
        decisive = [*run.having(Sign.PASS, Sign.FAIL), *checks]
        decisive += [] if decisive else run.having(Sign.EXIT)
    lines = [seen.evidence for seen in decisive]
    if verdict.fault_class is FaultClass.TIMEOUT:
        lines += [beat.evidence for beat in run.trace.heartbeats[-1:]]
    return list(dict.fromkeys([*lines[:1], *blamed.evidence, *lines[1:]]))
