"""Triages one input of a batch and stores the result, in any process and on any node."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from playback_wrapper.errors import HostError
from playback_wrapper.interrupts import Interrupt
from triage.analysis.grouping import entry_of
from triage.analysis.known_issues import Rule, label
from triage.errors import TriageError
from triage.model.finding import Finding
from triage.model.results import InputError
from triage.reports.html import render_finding
from triage.reports.json import render_json
from triage.reports.redaction import redacted
from triage.workflows.analyze import analyze
from triage.workflows.batch.inputs import Input
from triage.workflows.batch.store import Result, Store
from triage.workflows.options import ReplayOptions
from triage.workflows.run import Run


@dataclass(frozen=True)
class Worker:
    store: Store
    options: ReplayOptions
    rules: list[Rule] = field(default_factory=list)

    def triage(self, item: Input, interrupt: Interrupt) -> Result | None:
        """None if it was interrupted, which leaves the input for the next run."""
        state, reports = self.store.state_of(item), {}
        result: Result
        try:
            finding = self._find(item, interrupt)
            result = entry_of(finding, item.path, self.store.finding_name(item))
            finding.known_issue = label(result, self.rules)
            shown = redacted(finding) if self.store.redact else finding
            reports = {".json": render_json(shown), ".html": render_finding(shown)}
        except (TriageError, HostError) as error:
            result = InputError(item.path, str(error))
        except Exception as error:  # One input, however strange, must not stop the others.
            result = InputError(item.path, f"Internal error, which is worth reporting: {error!r}")
        if interrupt:
            return None
        self.store.save(item, state, result, reports)
        return result

    def _find(self, item: Input, interrupt: Interrupt) -> Finding:
        if item.is_archive:
            return Run(self.options, os.environ, interrupt=interrupt).triage(Path(item.path))
        return analyze([item.path])
