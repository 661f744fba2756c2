"""The finding in a terminal: the answer first, on one screen or whole."""

from collections import Counter
from collections.abc import Mapping

from triage.model.finding import Finding, FindingReport
from triage.model.verdicts import Outcome
from triage.reports import fact_rows, phrases
from triage.reports.sections import list_sections
from triage.reports.text.page import Page, Terminal
from triage.wording import clipped, listed, text_if

SCREEN = 45
_LONGEST_EVIDENCE = 220
_STYLES = {Outcome.PASS: "green", Outcome.UNKNOWN: "yellow"}
_BY_WORTH = """
    evidence steps suspects notes trials trials trials problems suspects steps notes suspects steps
    notes problems trials trials details evidence notes steps details notes notes problems details
    trials trials trials evidence steps notes notes steps steps name
"""
"""Each word is one more item of that list. They are taken in this order, as far as they fit."""
_SCREEN_DETAILS = ("Failed at", "Noticed at", "Stopped at", "Replay log", "Signature")


def render_screen(report: FindingReport, terminal: Terminal) -> str:
    screen, shown = _Screen(report, terminal), Counter[str]()
    text = screen.render(shown)
    for key in _BY_WORTH.split():
        if shown[key] < screen.sizes[key]:
            longer = screen.render(shown + Counter([key]))
            if longer.count("\n") <= SCREEN:
                text, shown[key] = longer, shown[key] + 1
    return text


class _Screen:
    """All that a screen could show. An item can change its heading and the last line too."""

    def __init__(self, report: FindingReport, terminal: Terminal) -> None:
        finding, unit = report.finding, report.finding.position_unit
        self._report = report
        self._head = _start(finding, terminal, fact_rows.list_new_facts(report))
        self._details = [row for row in fact_rows.details(finding) if row[0] in _SCREEN_DETAILS]
        suspects = [phrases.suspect(each, unit) for each in finding.suspects]
        problems = [phrases.problem(each, unit) for each in finding.problems]
        self._lists = {
            "evidence": ("Evidence", _list_evidence(finding)),
            "trials": ("Runs", [f"{t.name}: {t.result}" for t in phrases.trial_table(finding)]),
            "suspects": (phrases.suspects_title(finding), suspects),
            "problems": ("Problems in the recorded calls", problems),
            "notes": ("Caveats", finding.notes),
        }
        self.sizes = {key: len(items) for key, (_, items) in self._lists.items()}
        self.sizes |= {"steps": len(report.steps), "details": len(self._details)}
        self.sizes["name"] = int("..." in (finding.kernel_short or ""))

    def render(self, shown: Mapping[str, int]) -> str:
        finding, page, unseen = self._report.finding, self._head.copy(), []
        for key, (title, items) in self._lists.items():
            total = len(items) + finding.omitted.get(key, 0)
            share = text_if(total > shown[key], f", {shown[key]} of {total:,}")
            page.bullets(title + share, items[: shown[key]])
            unseen += [title.lower()] if items and not shown[key] else []
        if shown["name"]:
            _add_whole_name(page, finding)
        _add_steps(page, self._report, shown["steps"])
        page.gap()
        page.rows(self._details[: shown["details"]])
        page.text(f"--details has the rest{text_if(unseen, ', with ')}{listed(unseen)}.")
        return str(page)


def render_finding(report: FindingReport, terminal: Terminal) -> str:
    finding = report.finding
    page = _start(finding, terminal, fact_rows.key_facts(finding))
    page.bullets("Evidence", [*_list_evidence(finding), *phrases.left_out(finding, "evidence")])
    if trials := phrases.trial_table(finding):
        page.heading("Runs")
        rows = [(each.name, each.result) for each in trials]
        page.rows([*rows, *(("", more) for more in phrases.left_out(finding, "trials"))], indent=2)
    page.bullets("Arguments", report.arguments)
    for title, lines in list_sections(finding):
        page.bullets(title, lines)
    if details := fact_rows.details(finding):
        page.heading("Details")
        page.rows(details, indent=2)
    if finding.kernel_name and finding.kernel_name != finding.kernel_short:
        _add_whole_name(page, finding)
    if trials:
        page.heading("To repeat a run")
    for command in dict.fromkeys(each.command for each in trials):
        page.unbroken(command, indent=2)
    _add_steps(page, report, len(report.steps))
    return str(page)


def _start(finding: Finding, terminal: Terminal, facts: list[fact_rows.Row]) -> Page:
    page = Page(terminal)
    page.text(
        f"{finding.outcome}: {finding.fault_class}", style=_STYLES.get(finding.outcome, "red")
    )
    page.text(phrases.lead(finding))
    page.gap()
    page.rows(facts, style="bold")
    return page


def _list_evidence(finding: Finding) -> list[str]:
    texts = ((each, each.text.replace("\t", " ")) for each in finding.evidence)
    return [f"{phrases.place(each)}: {clipped(text, _LONGEST_EVIDENCE)}" for each, text in texts]


def _add_whole_name(page: Page, finding: Finding) -> None:
    page.heading("The kernel's whole name")
    page.unbroken(finding.kernel_name or "", indent=2)


def _add_steps(page: Page, report: FindingReport, most: int) -> None:
    if report.steps[:most]:
        page.heading("Next")
    for step in report.steps[:most]:
        page.text(step.text + (":" if step.command else "."), "- ", indent=2)
        if step.command:
            page.unbroken(step.command, indent=6)
