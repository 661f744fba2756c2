import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import showing_progress
from triage.cli.options import option
from triage.workflows.options import DeepOptions, ReplayOptions

_ARCHIVE = Argument(metavar="ARCHIVE", help=shared.ARCHIVE_HELP)
_ARCHIVE_OPTION = option("--archive", "DIR", "The same as ARCHIVE.")
_DEEP = Option("--deep", help="Go on with diagnostic replays until the failure is explained.")


@shared.takes_replay_options
@shared.takes_view
def run(
    archive: Annotated[Path | None, _ARCHIVE] = None,
    archive_option: Annotated[Path | None, _ARCHIVE_OPTION] = None,
    original_logs: shared.OriginalLogs = None,
    process: shared.Process = None,
    no_replay: shared.NoReplay = False,
    deep: Annotated[bool, _DEEP] = False,
    budget: shared.Budget = 0,
    *,
    options: ReplayOptions,
    known: shared.Known = None,
    symbols: shared.Symbols = None,
    execute_steps: shared.ExecuteSteps = ReplayOptions.execute_steps,
    view: shared.View,
) -> None:
    """Replay an archive under supervision, and explain the failure.

    \b
    Examples:
      hrr-triage run capture.hrr
      hrr-triage run capture.hrr --deep --budget 3600
      hrr-triage run capture.hrr --no-replay --original-log app.log
      hrr-triage run capture.hrr --format markdown --redact -o report.md

    Without a GPU it does everything but the replay. A replay runs the archive's GPU code.
    """
    from triage.workflows import run as workflow
    from triage.workflows.output import refuse_inside
    from triage.workflows.packed.sources import open_run
    from triage.workflows.report import read_known

    source = archive or archive_option
    if source is None or (archive and archive_option):
        raise BadParameter("Give one archive, as ARCHIVE or with --archive.")
    if deep and no_replay:
        raise BadParameter("--deep is a series of replays. Leave out one of it and --no-replay.")
    shared.check_budget(budget, deep)
    delivery.check_output(view.output, [source], [*(original_logs or ()), known, symbols], options)
    if options.workdir:
        refuse_inside(options.workdir, [source], "--workdir")
    rules = read_known(known)
    options = replace(
        options, mode=None if no_replay else options.mode, execute_steps=execute_steps
    )
    with showing_progress() as progress:
        source, logs = open_run(source, original_logs or (), options, progress)
        given = (source, options, os.environ, progress, process, logs, rules)
        report = workflow.run(*given, deep=DeepOptions(budget) if deep else None, symbols=symbols)
    shown = delivery.as_shown(report, view.redact)
    delivery.deliver_and_keep(shown, view, options.workdir, source)
    if view.exit_code:
        delivery.exit_by_finding(report, source, process)
