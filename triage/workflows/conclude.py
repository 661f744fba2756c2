"""From gathered inputs to a finding, reading the archive again where the verdict points."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from triage.analysis.finding.assemble import build_finding
from triage.analysis.finding.case import Capture, Case, Obstacle, judge
from triage.analysis.finding.combine import combine_processes
from triage.analysis.process_choice import Clue, clue_from, weigh
from triage.analysis.verdict.decide import decide
from triage.analysis.verdict.position import stopping_point
from triage.archive.discovery import choose_process, find_processes
from triage.archive.process import ProcessArchive
from triage.model.finding import Finding
from triage.model.verdicts import FaultClass
from triage.workflows import reading
from triage.workflows.options import Progress

Triage = Callable[[ProcessArchive, Capture], Finding | None]


def conclude(case: Case, process: ProcessArchive | None) -> Finding:
    verdicts, snapshot = judge(case), None
    if process and case.capture and not verdicts.top_is_original:
        position = stopping_point(verdicts.top, case.capture.census.first_seq)
        if position:
            is_mismatch = verdicts.top.fault_class is FaultClass.NAN_INF_DIVERGENCE
            snapshot = reading.take_snapshot(process, position, is_mismatch)
    return build_finding(case, verdicts, snapshot)


def conclude_with_archive(
    case: Case, archive: Path, process: str | None, progress: Progress
) -> Finding:
    """`case` holds the saved logs."""
    triaged: list[str] = []

    def triage(opened: ProcessArchive, capture: Capture) -> Finding | None:
        # A replay's log is about one process, and would mislead about any other.
        if case.logs and triaged:
            return None
        triaged.append(capture.name)
        return conclude(replace(case, capture=capture, obstacles=damage_in(capture)), opened)

    process = process or _replayed_process(case, archive)
    clue = clue_from(decide(case.original_logs), decide(case.logs))
    return triage_processes(archive, process, clue, progress, triage)


def triage_processes(
    archive: Path, wanted: str | None, clue: Clue, progress: Progress, triage: Triage
) -> Finding:
    """Triage the process that failed, or each of those that are equally likely to have.

    `triage` may pass over any process but the first, by returning None.
    """
    folders = find_processes(archive)
    named = choose_process(folders, wanted) if wanted else None
    rows = reading.rank_processes(folders, clue, progress) if folders[1:] else []
    for row in rows if named else ():
        row.chosen = named is not None and row.process == named.name
        row.reason = f"named with --process; {row.reason}" if row.chosen else row.reason
    findings = []
    for folder in [choose_process(folders, row.process) for row in rows if row.chosen] or folders:
        process = reading.open_process(folder, progress)
        others = (row for row in rows if row.process != folder.name and not named)
        elsewhere = frozenset(name for row in others for name in row.some_kernels)
        capture = replace(reading.read_capture(process), kernels_elsewhere=elsewhere)
        if not rows:
            _, row = weigh(capture.name, capture.manifest, capture.census, capture.study)
            row.chosen = True
            rows = [row]
        if finding := triage(process, capture):
            findings.append(finding)
    return combine_processes(findings, sorted(rows, key=lambda row: not row.chosen))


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


def _replayed_process(case: Case, archive: Path) -> str | None:
    """A supervised replay's first line says which process it was of."""
    names = [folder.name for folder in find_processes(archive)]
    commands = (seen.values.get("command", "") for log in case.logs for seen in log.observations)
    replayed = {command.rstrip("' ").rpartition("/")[2] for command in commands} & set(names)
    return replayed.pop() if len(replayed) == 1 and len(names) > 1 else None
