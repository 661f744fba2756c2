"""Turns Ctrl-C and its kin into a flag, so that long work can stop in good order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class Interrupt(Struct):
    signal_name: str | None = None
    is_caught: bool = False
    """Whether signal handlers already feed it."""

    def __bool__(self) -> bool:
        return self.signal_name is not None

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Catch the signals in the main thread while the block runs, except a second Ctrl-C."""
        if self.is_caught:
            yield
            return
        numbers = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
        # Under nohup, a hang-up is meant to be ignored.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
            numbers.remove(signal.SIGHUP)
        previous = {number: signal.signal(number, self._note) for number in numbers}
        self.is_caught = True
        try:
            yield
        finally:
            self.is_caught = False
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _note(self, number: int, _frame: object) -> None:
        if self and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_name = self.signal_name or signal.Signals(number).name
