"""Runs the user's own program, showing its output and keeping a copy."""

import contextlib
import os
import select
import subprocess
from collections.abc import Callable, Mapping, Sequence

from playback_wrapper.errors import HostError
from playback_wrapper.interrupts import STOP_SIGNALS, handling

_POLL_SECONDS = 0.1
_SIGNAL_BASE = 128


def run_program(
    command: Sequence[str], env: Mapping[str, str], keep: Callable[[bytes], object], stdout: int
) -> int:
    """Run a program until its whole process group has ended, and return its shell status.

    `stdout` is the descriptor that its standard output is shown on. Workers outlive their launcher
    while they finish their archives, so all are waited for.
    """
    try:
        program = subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        raise HostError(f"Cannot run {command[0]}: {error.strerror}. Check the command.") from error

    def forward(number: int, _frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, number)

    with handling((*STOP_SIGNALS, "SIGQUIT"), forward), program:
        _copy_output(program, keep, stdout)
    status = program.returncode
    return _SIGNAL_BASE - status if status < 0 else status


def _copy_output(
    program: "subprocess.Popen[bytes]", keep: Callable[[bytes], object], stdout: int
) -> None:
    assert program.stdout and program.stderr
    screens = {program.stdout.fileno(): stdout, program.stderr.fileno(): 2}
    while True:
        has_ended = program.poll() is not None and not _group_lives(program.pid)
        ready = select.select(list(screens), [], [], 0 if has_ended else _POLL_SECONDS)[0]
        if has_ended and not ready:
            return
        for pipe in ready:
            data = os.read(pipe, 1 << 16)
            keep(data)
            show(screens[pipe], data)
            if not data:
                del screens[pipe]


def show(descriptor: int, data: bytes) -> None:
    # A closed screen, as after `| head`, must not end the program.
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def _group_lives(group: int) -> bool:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            # Where process 1 reaps nothing, as in many containers, the dead stay in the group.
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False
