"""Folds one origin's tracing lines into how far it had come."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from re import Match

from msgspec.structs import replace

from triage.logs.traces import syntax
from triage.model.addresses import LiveAddress, RecordedAddress
from triage.model.observations import Evidence, Origin
from triage.model.run import Heartbeat, PointerPair, Trace, TracedEvent, TracedLaunch
from triage.regex import linear

_MAX_PAIRS = 8192


class TraceFolder:
    def __init__(self, origin: Origin) -> None:
        self.has_restarted = False
        """The numbering went backwards, so another run began."""
        self._trace = Trace(origin)
        self._may_have_left_a_graph = False
        self._pairs: deque[PointerPair] = deque(maxlen=_MAX_PAIRS)

    def get_trace(self) -> Trace:
        return replace(self._trace, pairs=tuple(self._pairs))

    def note_unwaited(self, api: str) -> None:
        if api not in self._trace.unwaited:
            self._set(unwaited=(*self._trace.unwaited, api))

    def _set(self, **changes: object) -> None:
        self._trace = replace(self._trace, **changes)

    def _drained(self) -> None:
        """A wait covers the current device, which need not be the one that a graph went to."""
        left = ("hipGraphLaunch",) if self._may_have_left_a_graph else ()
        self._set(unwaited=left, has_unwaited_launch=False)

    def _restart(self) -> None:
        self._may_have_left_a_graph = False
        self._trace = Trace(self._trace.origin, multi_threaded=self._trace.multi_threaded)
        self._pairs.clear()
        self.has_restarted = True

    def _launch(self, found: Match[str], line: Evidence) -> None:
        is_wait, seq, last = found[1] == "sync begin", int(found[2]), self._trace.launch
        launch = TracedLaunch(line, seq, found[4], int(found[3]), wait_began=is_wait)
        if last and is_wait and last.seq == seq and not last.wait_began:
            launch = replace(last, wait_began=True, evidence=line)
        elif last and last.wait_began and not last.finished and seq > last.seq:
            self._set(multi_threaded=True)
        elif last and seq <= last.seq:
            self._restart()
        elif last and not last.wait_began:
            self._set(skipped_a_wait=True, has_unwaited_launch=True)
        self._set(launch=launch, waits_seen=self._trace.waits_seen or is_wait)

    def _wait_done(self, found: Match[str], line: Evidence) -> None:
        launch, seq = self._trace.launch, int(found[1])
        self._set(last_waited_seq=seq)
        if launch and launch.seq == seq:
            self._finish(launch.name, line)

    def _kernel_ok(self, found: Match[str], line: Evidence) -> None:
        self._finish(found[1], line)

    def _finish(self, kernel: str, line: Evidence) -> None:
        launch = self._trace.launch and replace(self._trace.launch, finished=True)
        self._set(launch=launch, last_finished_kernel=kernel, last_waited_line=line.line or 0)
        self._set(event_finished=True, waits_seen=True)
        self._drained()

    def _heartbeat(self, found: Match[str], line: Evidence) -> None:
        elapsed, *counts, kernel = found.groups()
        launches, passed, failed, attempted = map(int, counts)
        beat = Heartbeat(line, float(elapsed), launches, passed, failed, attempted, kernel)
        self._set(heartbeats=(*self._trace.heartbeats[-1:], beat))

    def _event(self, found: Match[str], line: Evidence) -> None:
        index, api, last = int(found[1]), found[2], self._trace.event
        if last and index <= last.index:
            self._restart()
        elif last and last.api in syntax.HOST_WAITS:
            self._drained()
        if api == "hipSetDevice" and "hipGraphLaunch" in self._trace.unwaited:
            self._may_have_left_a_graph = True
        self._set(event=TracedEvent(line, index, api), event_finished=False)
        if _is_unwaited(api):
            self.note_unwaited(api)

    def _pair(self, found: Match[str], _line: Evidence) -> None:
        recorded = RecordedAddress(int(found[1], 16))
        live = LiveAddress(0 if found[2] == "(nil)" else int(found[2], 16))
        event = self._trace.event
        if recorded:
            self._pairs.append(PointerPair(recorded, live, event.index if event else None))


@lru_cache(maxsize=1024)
def _is_unwaited(api: str) -> bool:
    return linear(syntax.UNWAITED_API).match(api) is not None


Step = Callable[[TraceFolder, Match[str], Evidence], None]
_STEPS: dict[tuple[str, str], Step] = {
    syntax.WAIT_DONE: TraceFolder._wait_done,
    syntax.LAUNCH: TraceFolder._launch,
    syntax.HEARTBEAT: TraceFolder._heartbeat,
    syntax.EVENT: TraceFolder._event,
    syntax.THREADED_EVENT: lambda folder, *_: folder._set(multi_threaded=True),
    syntax.KERNEL_OK: TraceFolder._kernel_ok,
    syntax.GRAPH_LAUNCH: lambda folder, *_: folder.note_unwaited("hipGraphLaunch"),
    syntax.PAIR: TraceFolder._pair,
}


def iter_steps(line: str) -> Iterator[tuple[Step, Match[str]]]:
    """Yield each piece of tracing on a line, with the step that folds it."""
    for (keyword, expression), step in _STEPS.items():
        if keyword in line and (found := syntax.compiled(expression).search(line)):
            yield step, found
