"""From gathered inputs to a finding, reading the archive again where the verdict points."""

from triage.analysis.finding.assemble import build_finding
from triage.analysis.finding.case import Capture, Case, Obstacle, judge
from triage.analysis.verdict.position import stopping_point
from triage.archive.process import ProcessArchive
from triage.model.finding import Finding
from triage.model.verdicts import FaultClass
from triage.workflows import reading


def conclude(case: Case, process: ProcessArchive | None) -> Finding:
    verdicts, snapshot = judge(case), None
    if process and case.capture and not verdicts.top_is_original:
        position = stopping_point(verdicts.top, case.capture.census.first_seq)
        if position:
            is_mismatch = verdicts.top.fault_class is FaultClass.NAN_INF_DIVERGENCE
            snapshot = reading.take_snapshot(process, position, is_mismatch)
    return build_finding(case, verdicts, snapshot)


def damage_in(capture: Capture) -> list[Obstacle]:
    census = capture.census
    if census.unreadable:
        return [Obstacle(FaultClass.ARCHIVE_DAMAGED, census.unreadable)]
    if census.gap:
        reason = (
            f"its sequence ids go from {census.gap[0] - 1} to {census.gap[1]}, a gap on which "
            "playback would spin for ever"
        )
        return [Obstacle(FaultClass.ARCHIVE_DAMAGED, reason)]
    return []
