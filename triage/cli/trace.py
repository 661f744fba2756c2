import os
import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from triage.cli import delivery
from triage.cli import options as shared
from triage.cli.console import showing_progress
from triage.cli.options import FindingFormat, option, seconds
from triage.workflows.options import TraceOptions

_SERIALIZE = Option("--serialize", help="Run one kernel or copy at a time, which names the kernel.")
_DEEP = Option("--deep", help="After a failure, run it again with other settings to explain it.")
_REPEAT = Option(min=1, metavar="N", help="Run it N times, for a flaky failure.")
_TIMEOUT = seconds("The limit on one run; 0 lifts it.")
_STALL_TIMEOUT = seconds("A wait for the GPU that lasts this long is a hang; 0 lifts it.")
_MAX_LOG = option("--max-log", "MIB", "Shorten the log at this size; 0 keeps it all.", min=0)
_WORKDIR = Option(envvar="HRR_TRIAGE_WORKDIR", metavar="DIR", help="Where the log goes.")


@shared.takes_view
def trace(
    command: shared.Command,
    serialize: Annotated[bool, _SERIALIZE] = False,
    deep: Annotated[bool, _DEEP] = False,
    budget: shared.Budget = 0,
    repeat: Annotated[int, _REPEAT] = 1,
    timeout: Annotated[float, _TIMEOUT] = TraceOptions.timeout,
    stall_timeout: Annotated[float, _STALL_TIMEOUT] = TraceOptions.stall_timeout,
    max_log: Annotated[int, _MAX_LOG] = TraceOptions.max_log_size >> 20,
    workdir: Annotated[Path | None, _WORKDIR] = None,
    known: shared.Known = None,
    symbols: shared.Symbols = None,
    *,
    view: shared.View,
) -> None:
    """Run any program under the HIP runtime's own trace, and explain how it ended.

    \b
    Examples:
      hrr-triage trace -- python3 train.py
      hrr-triage trace --serialize -- torchrun --nproc-per-node 8 train.py
      hrr-triage trace --deep --format json -- ./app

    It works with any release of ROCm, and needs no archive. Unless the format is text, all of the
    program's output is shown on stderr.
    """
    from triage.workflows.report import read_known
    from triage.workflows.trace import trace as workflow

    shared.check_budget(budget, deep)
    delivery.check_output(view.output, [], [*command, shutil.which(command[0]), known, symbols])
    rules, is_text = read_known(known), view.format is FindingFormat.TEXT
    limits = (timeout, stall_timeout, max_log << 20)
    options = TraceOptions(serialize, deep, *limits, workdir, is_text, repeat, budget, view.redact)
    with showing_progress() as progress:
        report = workflow.trace(command, options, os.environ, progress, rules, symbols)
    delivery.deliver_and_keep(delivery.as_shown(report, view.redact), view, workdir)
    if view.exit_code:
        delivery.exit_by_verdict([report.finding.fault_class])
