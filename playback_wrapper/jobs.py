"""Starts a program under the guard, and reads its merged output without ever blocking."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from playback_wrapper.errors import HostError
from playback_wrapper.stopwatch import Stopwatch

_READ_SIZE = 1 << 20
_MAX_TOOL_OUTPUT = 4 << 20
_GUARD_SECONDS = 90


class Job(Struct, frozen=True):
    command: Sequence[str]
    env: Mapping[str, str]
    cleanup: Sequence[Sequence[str]] = ()
    """Commands that stop what a signal to the program would not, such as a container."""


class ToolResult(Struct, frozen=True):
    status: int | None
    """None if it was stopped for taking too long or saying too much."""
    output: str


def start_guard(
    job: Mapping[str, object], stderr: int, descriptors: Sequence[int] = ()
) -> tuple["subprocess.Popen[bytes]", int]:
    """Hand the guard a job. Also gives the descriptor that it reports on."""
    report, report_end = os.pipe()
    guard = subprocess.Popen(
        [sys.executable, "-PS", str(Path(__file__).with_name("guard.py")), str(report_end)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        pass_fds=[report_end, *descriptors],
        start_new_session=True,
        bufsize=0,
    )
    os.close(report_end)
    assert guard.stdin
    guard.stdin.write(json.dumps(job, default=dict).encode() + b"\n")
    return guard, report


def list_descendants(pid: int) -> dict[int, str]:
    """The state of each process below one that still lives, by pid."""
    import psutil

    states = {}
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                states[process.pid] = process.status()
    return {pid: state for pid, state in states.items() if state != psutil.STATUS_ZOMBIE}


def has_a_stopped_process(pid: int) -> bool:
    """Whether a signal or a debugger has stopped any process below one."""
    import psutil

    stopped = {psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP}
    return not stopped.isdisjoint(list_descendants(pid).values())


class RunningJob:
    """Leaving the `with` block ends the job's whole process tree."""

    def __init__(self, job: Job) -> None:
        self.status: int | None = None
        """Once it has ended by itself: its exit status, or minus its signal."""
        self._program = job.command[0]
        self._guard, self._report = start_guard(asdict(job), subprocess.STDOUT)
        assert self._guard.stdin and self._guard.stdout
        self._lifeline, self._output = self._guard.stdin, self._guard.stdout
        self._has_reported = self._is_drained = False

    def __enter__(self) -> "RunningJob":
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
        deadline = time.monotonic() + _GUARD_SECONDS
        with contextlib.suppress(HostError):
            while time.monotonic() < deadline and self.read(0.1) is not None:
                pass
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.wait()
        self._output.close()
        os.close(self._report)

    def stop(self) -> None:
        """Begin to end the job. Keep reading until `read` says that it is over."""
        self._lifeline.close()

    def list_processes(self) -> dict[int, str]:
        return list_descendants(self._guard.pid)

    def is_suspended(self) -> bool:
        return has_a_stopped_process(self._guard.pid)

    def read(self, seconds: float) -> bytes | None:
        """Some output, which is empty if none came in time; None once the job is over."""
        output = [] if self._is_drained else [self._output.fileno()]
        if self._has_reported:
            # A process that would not die may hold the pipe open, so take only what is there.
            return (self._read_output() or None) if select.select(output, [], [], 0)[0] else None
        ready = select.select([*output, self._report], [], [], seconds)[0]
        if self._report in ready:
            self._read_report()
        return self._read_output() if set(output) & set(ready) else b""

    def _read_output(self) -> bytes:
        data = os.read(self._output.fileno(), _READ_SIZE)
        self._is_drained = not data
        return data

    def _read_report(self) -> None:
        self._has_reported = True
        report = json.loads(os.read(self._report, 4096) or "{}")
        if "error" in report:
            raise HostError(
                f"Cannot run {self._program}: {report['error']}. Check that it is a program for "
                "this machine, and executable."
            )
        self.status = report.get("status")


def run_tool(job: Job, seconds: float) -> ToolResult:
    """Run something that should answer briefly. Time for which we are suspended does not count."""
    output, stopwatch = bytearray(), Stopwatch(is_suspended=lambda: False)
    with RunningJob(job) as running:
        while (data := running.read(0.1)) is not None:
            output += data
            if stopwatch.tick(has_output=bool(data)) > seconds or len(output) > _MAX_TOOL_OUTPUT:
                return ToolResult(None, output.decode(errors="replace"))
        return ToolResult(running.status, output.decode(errors="replace"))
