"""A timeline as Chrome trace JSON, written as it comes.

Everything is an instant or a counter. The archive records when a call returned, and neither how
long it took nor when a kernel ran, so there is no span to draw.
"""

import json
from typing import TextIO

from triage.model.archive import Event
from triage.model.memory import Problem
from triage.model.operations import Launch, Operation
from triage.reports.untrusted import inert

_CALLS, _LAUNCHES, _MEMORY, _PROBLEMS = 1, 2, 3, 4
_GROUP_NAMES = {
    _CALLS: "HIP calls by thread",
    _LAUNCHES: "Launches by stream (when queued)",
    _MEMORY: "Device memory",
    _PROBLEMS: "Problems",
}


class PerfettoWriter:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._tracks: dict[tuple[int, str], int] = {}
        self._separator = ""
        file.write('{"displayTimeUnit":"ns","traceEvents":[\n')
        for group, name in _GROUP_NAMES.items():
            self._write(name="process_name", ph="M", pid=group, tid=0, args={"name": name})

    def call(self, event: Event) -> None:
        fields = {"seq": event.seq} | event.fields
        plain = {k: v for k, v in fields.items() if isinstance(v, int | str)}
        args = {k: inert(v) if isinstance(v, str) else v for k, v in plain.items()}
        self._instant(_CALLS, f"thread {event.thread}", event.timestamp_ns, event.api, args)

    def kernel(self, work: Operation, stream: str, label: str) -> None:
        name = work.name if isinstance(work, Launch) else None
        args = {"seq": work.seq, "kernel_name": inert(name or label)}
        self._instant(_LAUNCHES, f"stream {stream}", work.time, label, args)

    def live_bytes(self, time: int, size: int) -> None:
        args = {"bytes": size}
        self._write(name="live bytes", ph="C", pid=_MEMORY, tid=0, ts=time / 1000, args=args)

    def problem(self, time: int, problem: Problem) -> None:
        args = {"seq": problem.seq, "message": inert(problem.message), "count": problem.count}
        self._instant(_PROBLEMS, problem.severity, time, problem.kind, args)

    def close(self) -> None:
        self._file.write("\n]}\n")

    def _instant(self, group: int, track: str, time: int, name: str, args: object) -> None:
        if (group, track) not in self._tracks:
            # Perfetto keys threads by id alone, and takes one equal to a pid for a main thread.
            tid = self._tracks[group, track] = len(_GROUP_NAMES) + 1 + len(self._tracks)
            self._write(name="thread_name", ph="M", pid=group, tid=tid, args={"name": track})
        tid = self._tracks[group, track]
        self._write(name=inert(name), ph="I", s="t", pid=group, tid=tid, ts=time / 1000, args=args)

    def _write(self, **event: object) -> None:
        self._file.write(self._separator + json.dumps(event, separators=(",", ":")))
        self._separator = ",\n"
