"""Turns Ctrl-C and its kin into a flag, so that long work can stop in good order."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@contextmanager
def handling(names: Iterable[str], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Give these signals to a handler while the block runs."""
    numbers = {name: getattr(signal, name) for name in names if hasattr(signal, name)}
    # Under nohup, a hang-up is meant to be ignored.
    if "SIGHUP" in numbers and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        del numbers["SIGHUP"]
    previous = {number: signal.signal(number, handler) for number in numbers.values()}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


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
        with handling(STOP_SIGNALS, self._note):
            self.is_caught = True
            try:
                yield
            finally:
                self.is_caught = False

    def _note(self, number: int, _frame: object) -> None:
        if self and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_name = self.signal_name or signal.Signals(number).name
