from pathlib import Path
from typing import Annotated

import typer

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import printing, say, showing_progress


def events(
    archive: shared.Archive,
    apis: Annotated[
        list[str] | None,
        typer.Option("--api", metavar="NAME", help="Only this API; * is a wildcard. Repeatable."),
    ] = None,
    kernel: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only launches whose name, mangled or not, holds this."),
    ] = None,
    stream: Annotated[
        int | None,
        typer.Option(
            parser=shared.parse_hex,
            metavar="HANDLE",
            help="Only calls that name this stream, in hex.",
        ),
    ] = None,
    thread: Annotated[
        int | None, typer.Option(metavar="ID", help="Only this thread's calls.")
    ] = None,
    seqs: shared.Seqs = None,
    tail: Annotated[
        int | None, typer.Option(min=0, max=10**7, metavar="N", help="Only the last N that match.")
    ] = None,
    process: shared.Process = None,
    report_format: shared.PlainFormat = shared.Format.TEXT,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write here, and print nothing."),
    ] = None,
) -> None:
    """List the decoded calls of an archive, one on each line.

    \b
    Examples:
      hrr-triage events capture.hrr --tail 20
      hrr-triage events capture.hrr --api 'hipMalloc*' --api hipFree
      hrr-triage events capture.hrr --kernel gather --format json | head
    """
    from triage.reports import json
    from triage.reports.text import archive as text
    from triage.workflows.events import ALL_SEQS, EventFilter, iter_events
    from triage.workflows.inputs import open_one_process
    from triage.workflows.output import writing

    delivery.check_output(output, [archive])
    render = json.render_event if report_format is shared.Format.JSON else text.render_event
    to_file = output if output and not delivery.is_stdout(output) else None
    wanted = EventFilter(apis or (), kernel, stream, thread, seqs or ALL_SEQS)
    with showing_progress() as progress:
        opened = open_one_process(archive, process, progress).archive
        found = iter_events(opened, wanted, tail)
    # A progress bar would tangle with the lines as they stream.
    opened.on_progress = None
    with writing(to_file) if to_file else printing() as file:
        file.writelines(map(render, found))
    for warning in opened.warnings_so_far():
        say(str(warning))
