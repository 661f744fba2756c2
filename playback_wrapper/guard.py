"""Runs one program and leaves nothing of it behind. This file is run as a script.

It stands between hrr-triage and the program for two reasons. It adopts orphans, so a child that
detaches can still be found. And it stops everything when its standard input closes, which
happens even if hrr-triage is killed outright.

It reads one line of JSON, the job, and writes one to the descriptor named by its argument. A job
with an `input` is the user's own command. That reads from this descriptor, gets each further byte
of our input as a signal, and may leave processes that go on.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from io import TextIOBase

_GRACE_SECONDS = 2.0
_CLEANUP_SECONDS = 30
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    job = json.loads(sys.stdin.buffer.readline())
    is_users = "input" in job
    with os.fdopen(int(sys.argv[1]), "w") as report:
        _prepare()
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        try:
            stdin, group = (job["input"], 0) if is_users else (subprocess.DEVNULL, None)
            child = subprocess.Popen(
                job["command"],
                env=job["env"],
                stdin=stdin,
                process_group=group,
                pass_fds=job.get("inherited", ()),
            )
        except OSError as error:
            json.dump({"error": error.strerror}, report)
            return
        _set_when_done(partial(_follow, child, report) if is_users else child.wait, stop)
        _set_when_done(partial(_pass_signals_on, child.pid), stop)
        stop.wait()
        if is_users:
            _end_descendants()
            os._exit(0)
        status = child.returncode
        if status is None or status < 0:
            _clean_up(job["cleanup"])
        if _end_descendants():
            # A container that was still being made when it was first asked for.
            _clean_up(job["cleanup"])
        with contextlib.suppress(BrokenPipeError):
            json.dump({"status": status}, report)
            report.flush()


def _prepare() -> None:
    import ctypes
    import resource

    # A GPU fault would otherwise dump the process and all of VRAM.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _follow(child: "subprocess.Popen[bytes]", report: TextIOBase) -> None:
    """Report the command's status at once, and return when its last process has ended."""
    # Orphans are reaped as they die, or a long job would fill the process table.
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == child.pid:
                with contextlib.suppress(BrokenPipeError):
                    json.dump({"status": os.waitstatus_to_exitcode(status)}, report)
                    report.flush()


def _pass_signals_on(group: int) -> None:
    while number := sys.stdin.buffer.read(1):
        with contextlib.suppress(OSError):
            os.killpg(group, number[0])


def _set_when_done(wait: Callable[[], object], event: threading.Event) -> None:
    def run() -> None:
        wait()
        event.set()

    threading.Thread(target=run, daemon=True).start()


def _clean_up(commands: list[list[str]]) -> None:
    for command in commands:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, capture_output=True, timeout=_CLEANUP_SECONDS, check=False)


def _end_descendants() -> bool:
    """End every descendant, politely and then by force. Returns whether there were any."""
    if not _has_children():
        return False
    # This starts without `site`, since it runs for every probe and nearly never gets here.
    import site

    site.main()
    import psutil

    started = time.monotonic()
    asked: set[int] = set()
    # A process stuck in the GPU driver cannot be killed, so the wait for it is bounded.
    while _has_children() and (waited := time.monotonic() - started) < 3 * _GRACE_SECONDS:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if waited > _GRACE_SECONDS:
                    process.kill()
                elif process.pid not in asked:
                    asked.add(process.pid)
                    process.terminate()
        time.sleep(0.02)
    return True


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    main()
    os._exit(0)
