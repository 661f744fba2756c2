from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import showing_progress
from triage.cli.options import option
from triage.workflows.options import DEFAULT_STEPS

_LOG = option("--log", "FILE", "A log, dmesg, or a tar or zip of them; - is stdin. Repeatable.")
_LOGS = Argument(metavar="[LOG]...", help="The same as --log.")
_INFO = option("--info", "FILE", "Saved `hrr-playback --info` text.")
_ARCHIVE = option("--archive", "DIR", "The archive that was replayed or captured.")


@shared.takes_view
def analyze(
    logs: Annotated[list[str] | None, _LOG] = None,
    more_logs: Annotated[list[str] | None, _LOGS] = None,
    infos: Annotated[list[str] | None, _INFO] = None,
    archive: Annotated[Path | None, _ARCHIVE] = None,
    original_logs: shared.OriginalLogs = None,
    process: shared.Process = None,
    known: shared.Known = None,
    symbols: shared.Symbols = None,
    execute_steps: shared.ExecuteSteps = DEFAULT_STEPS,
    *,
    view: shared.View,
) -> None:
    """Make a finding from saved logs, an archive, or both. Never replays.

    \b
    Examples:
      hrr-triage analyze --log crash.log
      dmesg | hrr-triage analyze --log -
      hrr-triage analyze --log replay.log --archive capture.hrr
      hrr-triage analyze artifacts.zip
    """
    from triage.workflows import analyze as workflow
    from triage.workflows.packed.sources import Saved, open_saved
    from triage.workflows.report import read_known

    inputs = ([*(logs or ()), *(more_logs or ())], infos or [], original_logs or [])
    files = [path for paths in inputs for path in paths]
    if not files and archive is None:
        raise BadParameter("Give at least one of --log, --original-log, --info and --archive.")
    if files.count("-") > 1:
        raise BadParameter("Only one input can be standard input.")
    delivery.check_output(view.output, [archive], [*files, known, symbols])
    rules = read_known(known)
    with showing_progress() as progress:
        saved = open_saved(Saved(*inputs, archive), progress)
        report = workflow.analyze(*saved, process, rules, progress, symbols, execute_steps)
    delivery.deliver_finding(delivery.as_shown(report, view.redact), view)
    if view.exit_code:
        delivery.exit_by_finding(report, saved.archive, process)
