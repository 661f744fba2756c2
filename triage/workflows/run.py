"""The main job: read, preflight, replay, explain."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from playback_wrapper.interrupts import Interrupt
from triage.analysis.finding.case import Capture, Case
from triage.analysis.finding.combine import combine_repeats
from triage.analysis.process_choice import clue_from
from triage.analysis.verdict.decide import decide
from triage.archive.discovery import log_beside
from triage.archive.process import ProcessArchive
from triage.logs.scanner import read_log, scan
from triage.model.commands import command_line
from triage.model.finding import Finding
from triage.model.observations import Log
from triage.workflows.conclude import conclude
from triage.workflows.options import Progress, ReplayMode, ReplayOptions
from triage.workflows.processes import triage_processes
from triage.workflows.replay_setup import Setup, set_up
from triage.workflows.replayer import replaying
from triage.workflows.storage import work_directory


@dataclass(frozen=True)
class Run:
    options: ReplayOptions
    environ: Mapping[str, str]
    progress: Progress = field(default_factory=Progress)
    interrupt: Interrupt = field(default_factory=Interrupt)

    def triage(
        self, archive: Path, process: str | None = None, original_logs: Sequence[str] = ()
    ) -> Finding:
        paths = list(original_logs) or list(filter(None, [log_beside(archive)]))
        original = [read_log(path) for path in paths]
        triaged: list[str] = []

        def triage_one(opened: ProcessArchive, capture: Capture) -> Finding | None:
            if self.interrupt and triaged:
                return None
            triaged.append(capture.name)
            return self._triage_process(opened, capture, original)

        clue = clue_from(decide(original), decide([]))
        finding = triage_processes(archive, process, clue, self.progress, triage_one)
        words = [word for path in original_logs for word in ("--original-log", path)]
        finding.reproduce_command = command_line(
            "hrr-triage", "run", finding.archive, *words, *self._deciding_options()
        )
        return finding

    def _triage_process(
        self, process: ProcessArchive, capture: Capture, original: list[Log]
    ) -> Finding:
        setup = set_up(process, capture, self.options, self.environ)
        case = case_before_replay(setup, capture)
        case.original_logs = original
        if not setup.can_replay:
            why = setup.why_not or "it is certain to fail"
            case.notes.insert(0, f"Nothing was replayed: {why}.")
            case.info_logs = _ask_playback(setup, process, capture)
            return conclude(case, process)
        workdir = work_directory(self.options.workdir, process.folder, self.environ)
        findings: list[Finding] = []
        with (
            self.interrupt.catching(),
            replaying(
                setup, self.options, self.environ, workdir, self.interrupt, self.progress
            ) as replayer,
        ):
            while len(findings) < self.options.repeat and not (self.interrupt and findings):
                findings.append(replayer.replay(process, case))
        if self.interrupt and len(findings) > 1:
            del findings[-1]
        return combine_repeats(findings) if self.options.repeat > 1 else findings[0]

    def _deciding_options(self) -> list[str]:
        options = self.options
        words = ["--no-replay"] if options.mode is None else []
        if options.mode not in (None, ReplayMode.AUTO):
            words += ["--replay", str(options.mode)]
        words += ["--image", options.image] if options.image else []
        words += [
            word for path in options.playbacks for word in ("--playback", str(path.absolute()))
        ]
        words += [] if options.synchronize else ["--no-sync"]
        return words + (["--repeat", str(options.repeat)] if options.repeat > 1 else [])


def case_before_replay(setup: Setup, capture: Capture) -> Case:
    return Case(
        capture=capture,
        obstacles=setup.obstacles,
        reader_version=setup.playback.format_version if setup.playback else None,
        notes=[*setup.warnings, *setup.notes],
        steps=setup.steps,
    )


def _ask_playback(setup: Setup, process: ProcessArchive, capture: Capture) -> list[Log]:
    """Playback's --info is poorer than our reader, and is asked only when that decoded nothing."""
    census = capture.census
    if setup.playback is None or census.id_tables or not census.events:
        return []
    output = setup.playback.info(process.folder).output
    return [scan(io.BytesIO(output.encode()), "hrr-playback --info")]
