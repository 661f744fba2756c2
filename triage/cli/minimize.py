import os
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import showing_progress
from triage.workflows.options import ReplayMode, ReplayOptions


def minimize(
    archive: shared.Archive,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")
    ],
    budget: Annotated[
        float,
        typer.Option(
            parser=shared.parse_seconds,
            metavar="SECONDS",
            help="Stop with the best so far; 0 lifts it.",
        ),
    ] = 0,
    process: shared.Process = None,
    mode: shared.Mode = ReplayMode.AUTO,
    image: shared.Image = None,
    playbacks: shared.Playbacks = None,
    gpu: shared.Gpu = None,
    timeout: shared.Timeout = ReplayOptions.timeout,
    stall_timeout: shared.StallTimeout = ReplayOptions.stall_timeout,
    no_sync: shared.NoSync = False,
    repeat: shared.Repeat = 1,
    workdir: shared.Workdir = None,
    report_format: shared.PlainFormat = shared.Format.TEXT,
) -> None:
    """Shrink a failing archive to the few launches that matter. Takes replays.

    \b
    Examples:
      hrr-triage minimize capture.hrr -o small.hrr
      hrr-triage minimize capture.hrr -o small.hrr --repeat 5 --budget 3600

    Ctrl-C keeps the best archive so far.
    """
    from triage.reports.text.jobs import render_minimize
    from triage.workflows import minimize as workflow
    from triage.workflows.reading import open_one_process

    options = ReplayOptions(
        mode,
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
        opened = open_one_process(archive, process, progress)
        report = workflow.minimize(opened, output, options, budget, os.environ, progress)
    delivery.deliver(report, render_minimize, report_format)
