"""A finding from what is saved. Nothing is replayed."""

from collections.abc import Sequence
from pathlib import Path

from triage.analysis.finding.assemble import build_finding
from triage.analysis.finding.case import Case, judge
from triage.logs.scanner import read_log
from triage.model.commands import command_line
from triage.model.finding import Finding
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
        finding = build_finding(case, judge(case), None)
    else:
        # The archive reader takes time to import, and a log alone does not need it.
        from triage.workflows.processes import conclude_with_archive

        finding = conclude_with_archive(case, archive, process, progress or Progress())
    options = (("--log", logs), ("--info", infos), ("--original-log", original_logs))
    words = [word for option, paths in options for path in sorted(paths) for word in (option, path)]
    words += ["--archive", finding.archive] if finding.archive else []
    finding.reproduce_command = command_line("hrr-triage", "analyze", *words)
    return finding
