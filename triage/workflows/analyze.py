"""A finding from what is saved. Nothing is replayed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from triage.analysis.finding.case import Capture, Case
from triage.archive.discovery import capture_root, find_processes
from triage.archive.process import ProcessArchive
from triage.logs.scanner import read_log
from triage.model.commands import command_line
from triage.model.finding import Finding
from triage.workflows.conclude import conclude, damage_in, triage_processes
from triage.workflows.options import Progress


def analyze(
    logs: Sequence[str],
    infos: Sequence[str] = (),
    original_logs: Sequence[str] = (),
    archive: Path | None = None,
    process: str | None = None,
    progress: Progress | None = None,
) -> Finding:
    case = Case(
        logs=[read_log(path) for path in dict.fromkeys(logs)],
        original_logs=[read_log(path) for path in dict.fromkeys(original_logs)],
        info_logs=[read_log(path) for path in dict.fromkeys(infos)],
    )
    if archive is None:
        finding = conclude(case, None)
    else:
        triaged: list[str] = []

        def triage(opened: ProcessArchive, capture: Capture) -> Finding | None:
            # A replay's log is about one process, and would mislead about any other.
            if case.logs and triaged:
                return None
            triaged.append(capture.name)
            return conclude(replace(case, capture=capture, obstacles=damage_in(capture)), opened)

        process = process or _replayed_process(case, archive)
        finding = triage_processes(
            archive, process, case.original_logs, progress or Progress(), triage
        )
    options = (("--log", logs), ("--info", infos), ("--original-log", original_logs))
    words = [word for option, paths in options for path in sorted(paths) for word in (option, path)]
    words += ["--archive", finding.archive] if finding.archive else []
    finding.reproduce_command = command_line("hrr-triage", "analyze", *words)
    return finding


def log_beside(archive: Path) -> str | None:
    """The program's own output, where `capture` keeps it."""
    path = f"{capture_root(find_processes(archive)[0])}.log"
    return path if os.path.isfile(path) else None


def _replayed_process(case: Case, archive: Path) -> str | None:
    """A supervised replay's first line says which process it was of."""
    names = [folder.name for folder in find_processes(archive)]
    commands = (seen.values.get("command", "") for log in case.logs for seen in log.observations)
    replayed = {command.rstrip("' ").rpartition("/")[2] for command in commands} & set(names)
    return replayed.pop() if len(replayed) == 1 and len(names) > 1 else None
