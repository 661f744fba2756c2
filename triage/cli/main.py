"""The `hrr-triage` command. It imports the rest only once it can be stopped in good order."""

import gc
import signal
import sys

from triage.cli.streams import prepare_streams
from triage.errors import INTERRUPTED

_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    # Imports and long inputs make many objects and few cycles, so most collections find nothing.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        prepare_streams()
        _unwind_on_signals()
        from triage.cli.app import run_command

        status = run_command(sys.argv[1:])
    except BaseException as error:
        if not _is_interruption(error):
            raise
        print("hrr-triage: Interrupted.", file=sys.stderr)
        status = INTERRUPTED
    # All is written, and Python's own clean-up would answer a signal with a traceback.
    for number in _list_heeded():
        signal.signal(number, signal.SIG_IGN)
    # Else the interpreter searches all objects for cycles on its way out.
    gc.freeze()
    sys.exit(status)


def _unwind_on_signals() -> None:
    """Unwinding removes half-written files and ends child processes, which dying would not."""
    for number in _list_heeded():
        signal.signal(number, signal.default_int_handler)


def _list_heeded() -> list[int]:
    """Under nohup, or in a script's background, one is meant to be ignored."""
    numbers = [getattr(signal, name) for name in _STOPPING if hasattr(signal, name)]
    return [n for n in numbers if n == signal.SIGTERM or signal.getsignal(n) != signal.SIG_IGN]


def _is_interruption(error: BaseException | None) -> bool:
    """Python wraps one that comes while it makes a class or loads an extension."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
