"""Renders a report, prints it, and writes its file."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from triage.cli.console import printing, say, terminal_for
from triage.cli.options import FindingFormat, Format
from triage.reports.text.page import Terminal

if TYPE_CHECKING:
    from triage.analysis.known_issues import Rule
    from triage.model.finding import Finding
    from triage.model.verdicts import FaultClass

WORKLOAD_FAILED = 10
UNDECIDED = 125

_T = TypeVar("_T")


def check_output(
    output: Path | None, archives: Iterable[Path | None] = (), inputs: Iterable[str | Path] = ()
) -> None:
    """Refuse a harmful path before any work is done."""
    if output:
        from triage.workflows.storage import refuse_inside, refuse_overwriting

        refuse_inside(output, filter(None, archives), "-o")
        refuse_overwriting(output, inputs)


def deliver(
    report: _T,
    as_text: Callable[[_T, Terminal], str],
    report_format: Format,
    output: Path | None = None,
    redact: bool = False,
) -> None:
    from triage.reports.json import render_json

    shown = redacted_if(redact, report)
    if report_format is Format.JSON:
        show_and_save(lambda _: render_json(shown), output)
    else:
        show_and_save(lambda terminal: as_text(shown, terminal), output)


def deliver_finding(finding: "Finding", report_format: FindingFormat, output: Path | None) -> None:
    def render(terminal: Terminal) -> str:
        return render_finding(finding, report_format, terminal)

    # A page of HTML is no use in a terminal when it also goes to a file.
    if report_format is FindingFormat.HTML and output and not is_stdout(output):
        show_and_save(render, output, lambda t: render_finding(finding, FindingFormat.TEXT, t))
    else:
        show_and_save(render, output)


def render_finding(finding: "Finding", report_format: FindingFormat, terminal: Terminal) -> str:
    if report_format is FindingFormat.TEXT:
        from triage.reports.text import finding as text

        return text.render_finding(finding, terminal)
    if report_format is FindingFormat.HTML:
        from triage.reports import html

        return html.render_finding(finding)
    from triage.reports import json, markdown

    is_json = report_format is FindingFormat.JSON
    return json.render_json(finding) if is_json else markdown.render_finding(finding)


def show_and_save(
    render: Callable[[Terminal], str],
    output: Path | None,
    render_for_screen: Callable[[Terminal], str] | None = None,
) -> None:
    """Either may fail, and must not take the other with it."""
    try:
        with printing() as stdout:
            stdout.write((render_for_screen or render)(terminal_for(sys.stdout)))
    finally:
        if output and not is_stdout(output):
            from triage.workflows.storage import write_text

            write_text(output, render(Terminal()))
            say(f"report={output}")


def is_stdout(output: Path) -> bool:
    try:
        return str(output) == "-" or os.path.samestat(output.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False


def redacted_if(redact: bool, report: _T) -> _T:
    if not redact:
        return report
    from triage.reports.redaction import redacted

    return redacted(report)


def read_known(path: Path | None) -> "list[Rule]":
    if path is None:
        return []
    from triage.workflows.known_file import read_rules

    return read_rules(path)


def label_known(finding: "Finding", rules: "Sequence[Rule]") -> None:
    if rules:
        from triage.analysis.grouping import entry_of
        from triage.analysis.known_issues import label

        finding.known_issue = label(entry_of(finding), rules)


def exit_by_verdict(classes: "Sequence[FaultClass]", is_whole: bool = True) -> None:
    """As `git bisect run` reads it: good, bad, or cannot be tested."""
    if any(fault_class.is_workload_failure for fault_class in classes):
        raise typer.Exit(WORKLOAD_FAILED)
    if not is_whole or any(fault_class.outcome != "PASS" for fault_class in classes):
        raise typer.Exit(UNDECIDED)
