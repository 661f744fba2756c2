"""Turns Ctrl-C and its kin into a flag, so that long work can stop in good order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@dataclass
class Interrupt:
    signal_name: str | None = None

    def __bool__(self) -> bool:
        return self.signal_name is not None


@contextmanager
def catching_interrupts() -> Iterator[Interrupt]:
    """For the main thread. A second signal is not held back."""
    interrupt = Interrupt()

    def note(number: int, _frame: object) -> None:
        if interrupt:
            raise KeyboardInterrupt
        interrupt.signal_name = signal.Signals(number).name

    numbers = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
    # Under nohup, a hang-up is meant to be ignored.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interrupt
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
