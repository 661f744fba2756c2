import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import say, showing_progress
from triage.cli.options import FindingFormat
from triage.errors import TriageError
from triage.reports.text.page import Terminal
from triage.workflows.options import ReplayMode, ReplayOptions

if TYPE_CHECKING:
    from triage.model.finding import Finding

_SUFFIXES = {FindingFormat.TEXT: "txt", FindingFormat.MARKDOWN: "md"}


def run(
    archive: Annotated[
        Path | None, typer.Argument(metavar="ARCHIVE", help="A capture root, or one pid-N folder.")
    ] = None,
    archive_option: Annotated[
        Path | None, typer.Option("--archive", metavar="DIR", help="The same as ARCHIVE.")
    ] = None,
    original_logs: shared.OriginalLogs = None,
    process: shared.Process = None,
    no_replay: shared.NoReplay = False,
    mode: shared.Mode = ReplayMode.AUTO,
    image: shared.Image = None,
    playbacks: shared.Playbacks = None,
    gpu: shared.Gpu = None,
    timeout: shared.Timeout = ReplayOptions.timeout,
    stall_timeout: shared.StallTimeout = ReplayOptions.stall_timeout,
    no_sync: shared.NoSync = False,
    repeat: shared.Repeat = 1,
    workdir: shared.Workdir = None,
    known: shared.Known = None,
    report_format: shared.AnyFormat = FindingFormat.TEXT,
    output: shared.Output = None,
    redact: shared.Redact = False,
    exit_code: shared.ExitCode = False,
) -> None:
    """Replay an archive under supervision, and explain the failure.

    \b
    Examples:
      hrr-triage run capture.hrr
      hrr-triage run capture.hrr --no-replay --original-log app.log
      hrr-triage run capture.hrr --format markdown --redact -o report.md

    Without a GPU it does everything but the replay. A replay runs the archive's GPU code.
    """
    from triage.workflows.run import Run
    from triage.workflows.storage import refuse_inside

    source = archive or archive_option
    if source is None or (archive and archive_option):
        raise typer.BadParameter("Give one archive, as ARCHIVE or with --archive.")
    delivery.check_output(output, [source], [*(original_logs or ()), *filter(None, [known])])
    if workdir:
        refuse_inside(workdir, [source], "--workdir")
    rules = delivery.read_known(known)
    options = ReplayOptions(
        None if no_replay else mode,
        image,
        tuple(playbacks or ()),
        gpu,
        timeout,
        stall_timeout,
        not no_sync,
        repeat,
        workdir,
    )
    with showing_progress() as progress:
        finding = Run(options, os.environ, progress).triage(source, process, original_logs or ())
    delivery.label_known(finding, rules)
    shown = delivery.redacted_if(redact, finding)
    try:
        delivery.deliver_finding(shown, report_format, output)
    finally:
        if output is None:
            _keep_in_workdir(shown, report_format, source, workdir)
    if exit_code:
        delivery.exit_by_verdict([finding.fault_class])


def _keep_in_workdir(
    finding: "Finding", report_format: FindingFormat, archive: Path, workdir: Path | None
) -> None:
    from triage.workflows.storage import stamp, work_directory, write_text

    suffix = _SUFFIXES.get(report_format, report_format)
    name = f"{(finding.process or '')[:100]}-{stamp()}.finding.{suffix}"
    try:
        path = work_directory(workdir, archive, os.environ) / name
        write_text(path, delivery.render_finding(finding, report_format, Terminal()))
        say(f"finding={path}")
    except TriageError as error:
        say(f"The finding was not saved. {error}")
