"""Runs the user's own command under the guard, with its own input and its two outputs apart."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from playback_wrapper.errors import HostError
from playback_wrapper.interrupts import handling
from playback_wrapper.jobs import has_a_stopped_process, list_descendants, start_guard

STDOUT, STDERR = 1, 2
_PIPE_SIZE = 1 << 20
_GATHER_SECONDS = 0.005
_GUARD_SECONDS = 15
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGTSTP")


class RunningProgram:
    """Leaving the `with` block ends every process that the command started."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self.status: int | None = None
        """Once the command itself has ended: its exit status, or minus its signal."""
        self.signals: list[signal.Signals] = []
        """Those that were passed on to it."""
        self._program = command[0]
        own_input = os.dup(0)
        inherited = [n for n in map(int, os.listdir("/dev/fd")) if n > STDERR and _is_inherited(n)]
        job = {"command": command, "env": dict(env), "input": own_input, "inherited": inherited}
        self._guard, self._report = start_guard(job, subprocess.PIPE, [own_input, *inherited])
        os.close(own_input)
        assert self._guard.stdin and self._guard.stdout and self._guard.stderr
        self._lifeline = self._guard.stdin
        self._pipes = {self._guard.stdout.fileno(): STDOUT, self._guard.stderr.fileno(): STDERR}
        self._is_over = False
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)

    def __enter__(self) -> "RunningProgram":
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
        deadline = time.monotonic() + _GUARD_SECONDS
        with contextlib.suppress(HostError):
            while time.monotonic() < deadline and self.read(0.1) is not None:
                pass
        self._guard.kill()
        with self._guard:
            os.close(self._report)

    def forwarding_signals(self) -> contextlib.AbstractContextManager[None]:
        def forward(number: int, _frame: object) -> None:
            self.signals.append(signal.Signals(number))
            self._send(number)
            if number == signal.SIGTSTP:
                os.kill(os.getpid(), signal.SIGSTOP)
                self._send(signal.SIGCONT)

        return handling(_FORWARDED, forward)

    def stop(self) -> None:
        """Begin to end it all. Keep reading until `read` says that it is over."""
        self._lifeline.close()

    def read(self, seconds: float) -> list[tuple[int, bytes]] | None:
        """What came on each output, which is nothing if none did in time; None once all is over."""
        watched = [*self._pipes] if self._is_over else [*self._pipes, self._report]
        # A process that would not die may hold a pipe open, so at the end take only what is there.
        ready = select.select(watched, [], [], 0 if self._is_over else seconds)[0]
        if self._is_over and not ready:
            return None
        if self._report in ready:
            self._read_report()
        output = [(self._pipes[pipe], self._read(pipe)) for pipe in [*self._pipes] if pipe in ready]
        if ready and not self._is_over and sum(len(data) for _, data in output) < _PIPE_SIZE // 16:
            # The runtime writes each line by itself, and waking for each would cost more than it.
            time.sleep(_GATHER_SECONDS)
        return output

    def list_processes(self) -> dict[int, str]:
        return list_descendants(self._guard.pid)

    def is_suspended(self) -> bool:
        return has_a_stopped_process(self._guard.pid)

    def abort(self, pid: int) -> None:
        """Abort one of its processes, so that Python's fault handler says where it was."""
        if pid in self.list_processes():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGABRT)

    def _send(self, number: int) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._lifeline.write(bytes([number]))

    def _read(self, pipe: int) -> bytes:
        if not (data := os.read(pipe, _PIPE_SIZE)):
            del self._pipes[pipe]
        return data

    def _read_report(self) -> None:
        data = os.read(self._report, 4096)
        self._is_over = not data
        report = json.loads(data or "{}")
        if "error" in report:
            raise HostError(
                f"Cannot run {self._program}: {report['error']}. Check the command after --."
            )
        self.status = report.get("status", self.status)


def _is_inherited(descriptor: int) -> bool:
    """Python makes none of its own inheritable, so these came from the shell, as `<(...)` does."""
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False
