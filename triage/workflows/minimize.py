"""Shrinks an archive to the few launches that still make it fail."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from playback_wrapper.interrupts import Interrupt
from triage.analysis.finding.case import Capture
from triage.analysis.queries import is_idle_query
from triage.analysis.shrink.outline import outline_of
from triage.analysis.shrink.search import Plan, Search
from triage.archive.discovery import EVENTS_FILE
from triage.archive.process import ProcessArchive
from triage.archive.writer import write_subset
from triage.errors import TriageError, reason_of
from triage.model.finding import Finding
from triage.model.results import MinimizeReport
from triage.model.verdicts import FaultClass
from triage.model.wording import counted
from triage.workflows.inspection import EventFilter, iter_events
from triage.workflows.options import Progress, ReplayOptions
from triage.workflows.reading import read_activity, read_capture
from triage.workflows.replay_setup import set_up
from triage.workflows.replayer import Replayer, replaying
from triage.workflows.run import case_before_replay
from triage.workflows.storage import make_private_folder, refuse_inside, work_directory

_SHORTEST_TIMEOUT = 0.1
# Their records may name blobs in places that the reader does not know.
_OPAQUE_APIS = ("unknown_", "hipGraphAdd", "hipGraphExec", "hipDrv", "hipLibraryLoad", "hipLink")


class _Stop(Exception):
    """The search has to end here. The message says why."""


def minimize(
    process: ProcessArchive,
    output: Path,
    options: ReplayOptions,
    budget: float,
    environ: Mapping[str, str],
    progress: Progress,
) -> MinimizeReport:
    """`budget` is in seconds; 0 lifts it."""
    deadline = time.monotonic() + budget if budget else None
    output = Path(os.path.realpath(output))
    refuse_inside(output, [process.folder], "-o")
    if os.path.lexists(output) and not (output.is_dir() and not any(output.iterdir())):
        raise TriageError(f"{output} is in use. Give -o a new or empty folder.")
    capture = read_capture(process)
    setup = set_up(process, capture, options, environ)
    if not setup.can_replay:
        why = setup.obstacles[0].reason if setup.obstacles else setup.why_not
        raise TriageError(f"Minimizing takes replays, and {why}. See `hrr-triage doctor`.")
    workdir, interrupt = work_directory(options.workdir, process.folder, environ), Interrupt()
    with (
        interrupt.catching(),
        _scratch_beside(output) as scratch,
        replaying(setup, options, environ, workdir, interrupt, progress) as replayer,
    ):
        return _Minimizer(process, capture, replayer, scratch, deadline).run(output)


class _Minimizer:
    def __init__(
        self,
        source: ProcessArchive,
        capture: Capture,
        replayer: Replayer,
        scratch: Path,
        deadline: float | None,
    ) -> None:
        self._source = source
        self._capture = capture
        self._replayer = replayer
        self._trial = scratch / "trial"
        self._deadline = deadline
        self._outline = outline_of(source.iter_operations(), source.store)
        self._replays = 0
        self._replay_seconds = 0.0
        self._signature: str | None = None

    def run(self, output: Path) -> MinimizeReport:
        failure = self._first_failure()
        search = Search(self._outline, self._capture.census.last_seq or 0, self._fails)
        is_mismatch = failure.fault_class is FaultClass.NAN_INF_DIVERGENCE
        failing_seq = failure.mismatch.seq if failure.mismatch else failure.failing_event_seq
        stopped_early = None
        try:
            search.run(failing_seq, is_mismatch, _idle_calls(self._source))
        except _Stop as stop:
            stopped_early = str(stop)
        self._write(search.best, may_link=False)
        _publish(self._trial, output)
        result = ProcessArchive(output)
        verified = self._verify(result)
        return MinimizeReport(
            source=str(self._source.folder),
            output=str(result.folder),
            signature=self._signature or "",
            kernel_name=failure.kernel_name,
            events_before=self._capture.census.events,
            events_after=result.get_census().events,
            launches_before=self._capture.study.launches,
            launches_after=read_activity(result).launches,
            replays=self._replays,
            verified=verified,
            stopped_early=stopped_early,
            notes=_notes(failure, is_mismatch),
        )

    def _first_failure(self) -> Finding:
        try:
            for _ in range(self._replayer.options.repeat):
                finding = self._replay(self._source, self._capture, keep_log=True)
                if finding.fault_class.is_workload_failure:
                    self._signature = finding.signature
                    return finding
        except _Stop as stop:
            raise TriageError(
                f"Nothing was written: {stop} before the first replay failed."
            ) from stop
        raise TriageError(
            f"The archive does not fail in a way that can be minimized ({finding.fault_class}). "
            f"{finding.summary} For a flaky failure, try --repeat 5 or --no-sync."
        )

    def _fails(self, plan: Plan) -> bool:
        # Leave time to check the result.
        if self._deadline and time.monotonic() + 2 * self._replay_seconds > self._deadline:
            raise _Stop("the budget ran out")
        self._write(plan, may_link=True)
        fails = self._recurs(ProcessArchive(self._trial))
        launches = sum(map(plan.keeps, self._outline.launches))
        outcome = "still fails" if fails else "does not fail that way"
        self._replayer.progress.say(
            f"Replay {self._replays}: with {counted(launches, 'launch')} it {outcome}"
        )
        return fails

    def _verify(self, result: ProcessArchive) -> bool:
        try:
            return self._recurs(result)
        except _Stop:
            return False

    def _recurs(self, archive: ProcessArchive) -> bool:
        capture = read_capture(archive)
        attempts = range(self._replayer.options.repeat)
        return any(self._replay(archive, capture).signature == self._signature for _ in attempts)

    def _replay(self, archive: ProcessArchive, capture: Capture, keep_log: bool = False) -> Finding:
        replayer, started = self._replayer, time.monotonic()
        if replayer.interrupt:
            raise _Stop("it was interrupted")
        left = max(self._deadline - started, _SHORTEST_TIMEOUT) if self._deadline else 0
        timeout = min(filter(None, (left, replayer.options.timeout)), default=0)
        self._replays += 1
        finding = replayer.replay(archive, case_before_replay(replayer.setup, capture), timeout)
        self._replay_seconds = time.monotonic() - started
        if finding.replay and not keep_log:
            Path(finding.replay.log).unlink(missing_ok=True)
        if replayer.interrupt:
            raise _Stop("it was interrupted")
        # A replay that the budget cut short may look like a hang.
        if (
            finding.replay
            and finding.replay.exit_status is None
            and 0 < left <= self._replay_seconds
        ):
            raise _Stop("the budget ran out")
        return finding

    def _write(self, plan: Plan, may_link: bool) -> None:
        files, census = self._outline.files, self._capture.census
        needed = {digest for seq, digests in files.items() if plan.keeps(seq) for digest in digests}
        named = {digest for digests in files.values() for digest in digests}
        has_opaque_records = any(api.startswith(_OPAQUE_APIS) for api in census.api_counts) or (
            (census.format_version or 0) >= 13 and any(map(plan.keeps, self._outline.graph_kernels))
        )

        def keeps_file(digest: str) -> bool:
            # Playback searches all code objects for a kernel whose launch names none.
            is_code = self._source.store.has_code_object(digest)
            return digest in needed or (digest not in named and (has_opaque_records or is_code))

        shutil.rmtree(self._trial, ignore_errors=True)
        self._trial.mkdir(mode=0o700)
        write_subset(self._source, self._trial, plan.keeps, keeps_file, may_link)


def _idle_calls(process: ProcessArchive) -> Iterator[int]:
    """Queries, and each hipSetDevice that changes nothing."""
    apis = [api for api in process.get_census().api_counts if is_idle_query(api)]
    devices: dict[int, object] = {}
    for event in iter_events(process, EventFilter(apis=[*apis, "hipSetDevice"])):
        if event.api != "hipSetDevice" or devices.get(event.thread) == event.fields.get("deviceId"):
            yield event.seq
        else:
            devices[event.thread] = event.fields.get("deviceId")


def _notes(failure: Finding, is_mismatch: bool) -> list[str]:
    notes = ["The archive still holds the program's data and code in the clear."]
    if is_mismatch:
        notes.append("Every launch that could feed the differing buffer was kept.")
    elif failure.signature_is_weak:
        notes.append("The signature names no kernel, so this may be another failure of its class.")
    return notes


def _publish(trial: Path, output: Path) -> None:
    if not output.exists():
        trial.rename(output)
        return
    # The folder may be someone's working directory. It is an archive only once it has its events.
    for path in sorted(trial.iterdir(), key=lambda path: path.name == EVENTS_FILE):
        shutil.move(path, output / path.name)


@contextmanager
def _scratch_beside(output: Path) -> Iterator[Path]:
    """On the output's file system, so that the result can appear in one step."""
    parent = make_private_folder(output.absolute().parent)
    try:
        with tempfile.TemporaryDirectory(prefix=f".{output.name}.partial-", dir=parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise TriageError(
            f"Cannot write {output}: {reason_of(error)}. Choose a writable folder with room for "
            "the archive."
        ) from error
