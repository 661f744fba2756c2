"""Replays archives on leased GPUs, and makes a finding of each replay."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from playback_wrapper.gpus.choice import Selection, lease
from playback_wrapper.interrupts import Interrupt
from playback_wrapper.replay_log import ReplayLog
from playback_wrapper.supervisor import Clocks, supervise
from triage.analysis.finding.case import Case
from triage.archive.process import ProcessArchive
from triage.errors import TriageError, reason_of
from triage.logs.scanner import scan
from triage.model.commands import command_line
from triage.model.finding import Finding, Replay
from triage.model.observations import Log
from triage.model.verdicts import Attribution
from triage.workflows.conclude import conclude
from triage.workflows.options import Progress, ReplayOptions
from triage.workflows.replay_setup import Setup
from triage.workflows.storage import stamp

_GPU_WAIT_SECONDS = 0.25


@dataclass(frozen=True)
class Replayer:
    setup: Setup
    options: ReplayOptions
    selection: Selection
    workdir: Path
    interrupt: Interrupt
    progress: Progress

    def replay(self, process: ProcessArchive, case: Case, timeout: float | None = None) -> Finding:
        """`case` holds all that is known before the replay, the capture included."""
        playback, selection = self.setup.playback, self.selection
        assert playback and case.capture
        clocks = Clocks(
            self.options.timeout if timeout is None else timeout, self.options.stall_timeout
        )
        job = playback.replay_job(process.folder, selection, clocks, self.setup.synchronize)
        last_seq, task = case.capture.census.last_seq, f"Replaying {process.name}"
        with contextlib.closing(self._new_log(process.name)) as log:
            ending = supervise(
                job,
                log,
                clocks,
                self.interrupt,
                lambda seq: self.progress.update(task, seq, last_seq),
            )
            replay = Replay(
                command=command_line(*job.command),
                log=str(log.path),
                playback=playback.site.description,
                libraries=self.setup.libraries,
                gpu="; ".join(gpu.describe() for gpu in selection.gpus) or None,
                visible_devices=selection.visible_devices,
                synchronized=self.setup.synchronize,
                seconds=round(ending.seconds, 2),
                exit_status=ending.status,
                last_line=ending.last_line,
            )
            notes = [
                f"Another run holds {gpu.describe()} too: none was free."
                for gpu in selection.shared
            ]
            case = replace(case, logs=[_read_back(log)], replay=replay, notes=[*case.notes, *notes])
            finding = conclude(case, process)
            _note_what_the_archive_added(finding, log)
        return finding

    def _new_log(self, name: str) -> ReplayLog:
        attempt = 1
        while True:
            suffix = f"-{attempt}" if attempt > 1 else ""
            try:
                return ReplayLog(self.workdir / f"hrr-replay-{name[:100]}-{stamp()}{suffix}.log")
            except FileExistsError:
                attempt += 1
            except OSError as error:
                raise TriageError(
                    f"Cannot write the replay's log in {self.workdir}: {reason_of(error)}. "
                    "Choose another folder with --workdir."
                ) from error


@contextlib.contextmanager
def replaying(
    setup: Setup,
    options: ReplayOptions,
    environ: Mapping[str, str],
    workdir: Path,
    interrupt: Interrupt,
    progress: Progress,
) -> Iterator[Replayer]:
    """Holds the GPUs for as long as the block runs."""
    for warning in setup.warnings:
        progress.say(warning)
    while True:
        with lease(setup.candidates, setup.gpu_count, environ) as selection:
            if not (selection.shared and options.wait_for_gpu) or interrupt:
                selection = replace(
                    selection, visible_devices=setup.fixed_mask or selection.visible_devices
                )
                for gpu in selection.gpus:
                    progress.say(f"Replaying on {gpu.describe()}")
                yield Replayer(setup, options, selection, workdir, interrupt, progress)
                return
        time.sleep(_GPU_WAIT_SECONDS)


def _read_back(log: ReplayLog) -> Log:
    """A live replay takes the same path as a saved log: through its file."""
    unwritten = log.flush()
    with log.reopen() as file:
        observed = scan(file, str(log.path), unwritten)
    if log.write_error:
        observed.notes.append(
            f"The saved log is incomplete ({log.write_error}). The verdict is not."
        )
    return observed


def _note_what_the_archive_added(finding: Finding, log: ReplayLog) -> None:
    """So that the log names the same kernel, or none, when it is analyzed without the archive."""
    name = finding.kernel_name or ""
    if finding.attribution is Attribution.SYNCHRONIZED and name.isprintable():
        log.mark(f"archive: only work in flight: seq={finding.failing_event_seq or 0} {name}")
    elif finding.attribution is Attribution.SOLE_KERNEL and name.isprintable():
        log.mark("archive: no one launch can be blamed")
        log.mark(f"archive: only kernel: {name}")
    elif finding.attribution is None and finding.fault_class.can_be_a_kernels_doing:
        log.mark("archive: no one launch can be blamed")
