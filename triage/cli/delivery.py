"""Renders a report, prints it, and writes its file."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from typer import Exit

from triage.cli.console import printing, redactor, say, terminal_for
from triage.cli.options import FindingFormat, Format, View
from triage.errors import TriageError
from triage.reports.text.page import Terminal
from triage.workflows.options import ReplayOptions

if TYPE_CHECKING:
    from triage.model.finding import FindingReport
    from triage.model.verdicts import FaultClass

WORKLOAD_FAILED = 10
UNDECIDED = 125
_SUFFIXES = {FindingFormat.TEXT: "txt", FindingFormat.MARKDOWN: "md"}

_T = TypeVar("_T")


def check_output(
    output: Path | None,
    archives: Iterable[Path | None] = (),
    inputs: Iterable[str | Path | None] = (),
    replay: ReplayOptions | None = None,
) -> None:
    """Refuse a harmful path before any work is done."""
    if output and str(output) != "-":
        from triage.workflows.output import refuse_inside, refuse_overwriting, replay_inputs
        from triage.workflows.packed.formats import files_behind

        given = list(filter(None, archives))
        refuse_inside(output, given, "-o")
        programs = replay_inputs(replay) if replay else []
        files = list(filter(None, inputs))
        packs = [file for path in (*given, *files) for file in files_behind(path)]
        refuse_overwriting([output], given, [*files, *packs, *programs])


def warn_of_permissions(*archives: Path) -> None:
    """For the commands whose report has no place for an archive's warnings."""
    from triage.workflows.permissions import permission_warnings

    for archive in archives:
        for warning in permission_warnings(archive):
            say(f"{archive}: {warning}")


def deliver(
    report: _T,
    as_text: Callable[[_T, Terminal], str],
    report_format: Format,
    output: Path | None = None,
    redact: bool = False,
) -> None:
    from triage.reports.json import render_json

    shown = as_shown(report, redact)
    if report_format is Format.JSON:
        show_and_save(lambda _: render_json(shown), output)
    else:
        show_and_save(lambda terminal: as_text(shown, terminal), output)


def deliver_finding(report: "FindingReport", view: View) -> None:
    output = view.output
    # A page of HTML is no use in a terminal when it also goes to a file.
    is_page_for_file = view.format is FindingFormat.HTML and output and not is_stdout(output)
    for_screen = partial(render_finding, report, View(FindingFormat.TEXT, is_short=True))
    show_and_save(
        partial(render_finding, report, view), output, for_screen if is_page_for_file else None
    )


def deliver_and_keep(
    report: "FindingReport", view: View, workdir: Path | None, archive: Path | None = None
) -> None:
    """Deliver a finding that was costly to get. With no file of its own, all of it is kept."""
    try:
        deliver_finding(report, view)
    finally:
        if view.output is None:
            _keep_in_workdir(report, view.format, archive, workdir)


def _keep_in_workdir(
    report: "FindingReport", form: FindingFormat, archive: Path | None, workdir: Path | None
) -> None:
    from triage.workflows.output import stamp, work_directory, write_text

    name = f"{(report.finding.process or 'trace')[:100]}-{stamp()}.finding"
    try:
        path = work_directory(workdir, archive, os.environ) / f"{name}.{_SUFFIXES.get(form, form)}"
        write_text(path, render_finding(report, View(form, is_short=False), Terminal()))
        say(f"finding={path}")
    except TriageError as error:
        say(f"The finding was not saved. {error}")


def render_finding(report: "FindingReport", view: View, terminal: Terminal) -> str:
    form = view.format
    if form is FindingFormat.TEXT:
        from triage.reports.text import finding as text

        return (text.render_screen if view.is_short else text.render_finding)(report, terminal)
    if form is FindingFormat.HTML:
        from triage.reports import html

        return html.render_finding(report)
    from triage.reports import brief, json, markdown

    if view.is_short:
        return brief.render_brief(report.finding)
    is_json = form is FindingFormat.JSON
    return json.render_json(report.finding) if is_json else markdown.render_finding(report)


def show_and_save(
    render: Callable[[Terminal], str],
    output: Path | None,
    render_for_screen: Callable[[Terminal], str] | None = None,
) -> None:
    """Print a report and write its file. Either may fail without taking the other with it."""
    try:
        with printing() as stdout:
            stdout.write((render_for_screen or render)(terminal_for(sys.stdout)))
    finally:
        if output and not is_stdout(output):
            from triage.workflows.output import write_text

            write_text(output, render(Terminal()))
            say(f"report={output}")


def is_stdout(output: Path) -> bool:
    try:
        return str(output) == "-" or os.path.samestat(output.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False


def as_shown(report: _T, redact: bool) -> _T:
    from triage.workflows.packed.labels import relabelled

    report = relabelled(report)
    return redactor().redact(report) if redact else report


def exit_by_finding(report: "FindingReport", archive: Path | None, process: str | None) -> None:
    """A pass does not clear a capture of which a process could not be read."""
    is_whole = True
    if archive and not process:
        from triage.workflows.permissions import can_read_every_process

        is_whole = can_read_every_process(archive)
    exit_by_verdict([report.finding.fault_class], is_whole)


def exit_by_verdict(classes: "Sequence[FaultClass]", is_whole: bool = True) -> None:
    """Exit as `git bisect run` reads it: good, bad, or cannot be tested."""
    if any(fault_class.is_workload_failure for fault_class in classes):
        raise Exit(WORKLOAD_FAILED)
    if not is_whole or any(fault_class.outcome != "PASS" for fault_class in classes):
        raise Exit(UNDECIDED)
