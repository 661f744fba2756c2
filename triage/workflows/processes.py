"""Chooses which processes of a capture to triage, and makes one finding of them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from triage.analysis.finding.case import Capture, Case
from triage.analysis.finding.combine import combine_processes
from triage.analysis.process_choice import Clue, clue_from, weigh
from triage.analysis.verdict.decide import decide
from triage.archive.discovery import choose_process, find_processes, has_siblings
from triage.archive.process import ProcessArchive
from triage.model.finding import Finding, ProcessRow
from triage.workflows import reading
from triage.workflows.conclude import conclude, damage_in
from triage.workflows.options import Progress

Triage = Callable[[ProcessArchive, Capture], Finding | None]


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
    if named:
        _choose_only(rows, named.name)
    findings = []
    for folder in [choose_process(folders, row.process) for row in rows if row.chosen] or folders:
        process = reading.open_process(folder, progress)
        elsewhere = _kernels_elsewhere(folder, rows)
        capture = replace(reading.read_capture(process), kernels_elsewhere=elsewhere)
        if not rows:
            _, row = weigh(capture.name, capture.manifest, capture.census, capture.study)
            row.chosen = True
            rows = [row]
        if finding := triage(process, capture):
            findings.append(finding)
    return combine_processes(findings, sorted(rows, key=lambda row: not row.chosen))


def _kernels_elsewhere(folder: Path, rows: list[ProcessRow]) -> frozenset[str | None]:
    if not rows:
        # The other processes of its capture were not read, so their kernels have no names.
        return frozenset([None] if has_siblings(folder) else [])
    return frozenset(
        name for row in rows if row.process != folder.name for name in row.some_kernels
    )


def _choose_only(rows: list[ProcessRow], name: str) -> None:
    for row in rows:
        row.chosen = row.process == name
        if row.chosen:
            row.reason = f"it was asked for; {row.reason}"


def _replayed_process(case: Case, archive: Path) -> str | None:
    """A supervised replay's first line says which process it was of."""
    names = [folder.name for folder in find_processes(archive)]
    commands = (seen.values.get("command", "") for log in case.logs for seen in log.observations)
    replayed = {command.rstrip("' ").rpartition("/")[2] for command in commands} & set(names)
    return replayed.pop() if len(replayed) == 1 and len(names) > 1 else None
