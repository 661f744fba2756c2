from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import showing_progress
from triage.workflows.options import ReplayOptions, SlurmOptions


class BatchFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    JUNIT = "junit"


@shared.takes_replay_options
def batch(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Archives, logs, and folders to search.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The batch's folder.")
    ],
    known: shared.Known = None,
    no_replay: shared.NoReplay = False,
    *,
    options: ReplayOptions,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Run as a Slurm job array, one GPU for each task.")
    ] = False,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="For Slurm.")] = None,
    account: Annotated[str | None, typer.Option(metavar="NAME", help="For Slurm.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="LIMIT", help="For Slurm: the limit on each task.")
    ] = None,
    report_format: Annotated[
        BatchFormat, typer.Option("--format", help="The report's format.")
    ] = BatchFormat.TEXT,
    redact: shared.Redact = False,
    exit_code: shared.ExitCode = False,
) -> None:
    """Triage many archives and logs, and group them by signature.

    \b
    Examples:
      hrr-triage batch crashes -o results
      hrr-triage batch crashes -o results --known known.yaml --format junit
      hrr-triage batch crashes -o results --slurm --partition gpu --time 60

    A rerun does only what is left.
    """
    from triage.reports import html, json, junit
    from triage.reports.text.jobs import render_batch
    from triage.workflows.batch.batch import run_batch
    from triage.workflows.output import write_text

    if not slurm and (partition or account or time):
        raise typer.BadParameter("--partition, --account and --time need --slurm.")
    if slurm and options.gpu:
        raise typer.BadParameter("Slurm chooses each task's GPU. Drop --gpu, and unset GPU.")
    options = replace(options, mode=None) if no_replay else options
    cluster = SlurmOptions(partition, account, time) if slurm else None
    with showing_progress() as progress:
        report = run_batch(paths, output, options, known, redact, cluster, progress)
    shown = delivery.redacted_if(redact, report)
    rendered = {
        BatchFormat.JSON: json.render_json(shown),
        BatchFormat.HTML: html.render_batch(shown),
        BatchFormat.JUNIT: junit.render_batch(shown),
    }
    try:
        delivery.show_and_save(
            lambda terminal: rendered.get(report_format) or render_batch(shown, terminal), None
        )
    finally:
        for text, name in zip(
            rendered.values(), ("batch.json", "index.html", "junit.xml"), strict=True
        ):
            write_text(output / name, text)
    if exit_code:
        is_whole = not (report.errors or report.interrupted)
        delivery.exit_by_verdict([group.fault_class for group in report.groups], is_whole)
