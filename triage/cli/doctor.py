import os
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import delivery
from triage.cli import options as shared


def doctor(
    program: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Examine this program's libraries, not playback's."),
    ] = None,
    archives: Annotated[
        list[Path] | None,
        typer.Option(
            "--archive",
            metavar="DIR",
            help="Check the host against this capture's format. Repeatable.",
        ),
    ] = None,
    playbacks: shared.Playbacks = None,
    report_format: shared.PlainFormat = shared.Format.TEXT,
    output: shared.Output = None,
    redact: shared.Redact = False,
    exit_code: shared.ProblemExitCode = False,
) -> None:
    """Check that this host is fit to capture and replay. Changes nothing.

    \b
    Examples:
      hrr-triage doctor
      hrr-triage doctor --program python3
      hrr-triage doctor --archive capture.hrr
    """
    from triage.reports.text.host import render_doctor
    from triage.workflows.doctor import examine

    delivery.check_output(output, archives or (), filter(None, [program]))
    report = examine(playbacks or (), program, archives or (), os.environ)
    delivery.deliver(report, render_doctor, report_format, output, redact)
    if exit_code and report.has_problem:
        raise typer.Exit(delivery.WORKLOAD_FAILED)
