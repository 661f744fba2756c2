from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from triage.cli import delivery
from triage.cli import options as shared


def coverage(
    runtime: Annotated[Path, Argument(metavar="RUNTIME", help="libamdhip64.")],
    interposer: Annotated[Path, Argument(metavar="INTERPOSER", help="A tracing proxy for it.")],
    report_format: shared.PlainFormat = shared.Format.TEXT,
    output: shared.Output = None,
    exit_code: shared.ProblemExitCode = False,
) -> None:
    """List the HIP exports that a tracing proxy does not wrap. Loads neither.

    \b
    Examples:
      hrr-triage coverage libamdhip64.so libproxy.so
    """
    from triage.reports.text.host import render_coverage
    from triage.workflows.coverage import measure_coverage

    delivery.check_output(output, inputs=[runtime, interposer])
    report = measure_coverage(runtime, interposer)
    delivery.deliver(report, render_coverage, report_format, output)
    if exit_code and report.has_problem:
        raise Exit(delivery.WORKLOAD_FAILED)
