"""Streams an archive's calls, launches, memory and problems into a timeline."""

from collections import defaultdict

from triage.analysis.state.flight import GraphLaunch, Stream
from triage.analysis.state.process_state import ProcessState
from triage.analysis.state.ranges import Allocation
from triage.archive.process import ProcessArchive
from triage.finding.charts import label_of
from triage.model.operations import Launch, Operation
from triage.model.results import TimelineReport
from triage.reports.perfetto import PerfettoWriter
from triage.workflows.events import EventFilter, iter_events


def draw_timeline(
    process: ProcessArchive, seqs: range, sink: PerfettoWriter, output: str
) -> TimelineReport:
    tracks = _Tracks(process, seqs, sink)
    tracks.state.follow(process.iter_operations())
    problems = defaultdict(list)
    for problem in tracks.state.list_problems():
        problems[problem.seq].append(problem)
    calls = marked = 0
    for event in iter_events(process, EventFilter(seqs=seqs)):
        if not calls and tracks.bytes_before:
            sink.live_bytes(event.timestamp_ns, tracks.bytes_before)
        sink.call(event)
        calls += 1
        for problem in problems.pop(event.seq, ()):
            sink.problem(event.timestamp_ns, problem)
            marked += 1
    return TimelineReport(output, process.name, calls, tracks.launches, marked)


class _Tracks:
    def __init__(self, process: ProcessArchive, seqs: range, sink: PerfettoWriter) -> None:
        self.state = ProcessState(process, self)
        self.launches = 0
        self.bytes_before = 0
        self._seqs = seqs
        self._sink = sink

    def saw_work(self, work: Operation, stream: Stream) -> None:
        if work.seq in self._seqs and isinstance(work, Launch | GraphLaunch):
            self._sink.kernel(work, stream.name, label_of(work))
            self.launches += 1

    def saw_memory(self, call: Operation, allocation: Allocation) -> None:
        if call.seq < self._seqs.start:
            self.bytes_before = self.state.heap.live_bytes
        elif call.seq in self._seqs and allocation.kind.takes_vram:
            self._sink.live_bytes(call.time, self.state.heap.live_bytes)
