"""The points of a timeline. All times are those of host calls: no kernel's run is recorded."""

from dataclasses import dataclass
from typing import Protocol

from triage.model.archive import Event
from triage.model.memory import Problem


@dataclass(frozen=True, slots=True)
class QueuedKernel:
    seq: int
    time: int
    stream: str
    label: str
    kernel_name: str | None


class TimelineSink(Protocol):
    def call(self, event: Event) -> None: ...
    def kernel(self, kernel: QueuedKernel) -> None: ...
    def live_bytes(self, time: int, size: int) -> None: ...
    def problem(self, time: int, problem: Problem) -> None: ...
