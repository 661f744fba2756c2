"""Folds tracing lines into how far a run had come."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from re import Match

from triage.logs.regex import linear
from triage.model.addresses import LiveAddress, RecordedAddress
from triage.model.observations import (
    Evidence,
    Heartbeat,
    PointerPair,
    Trace,
    TracedEvent,
    TracedLaunch,
)
from triage.model.wording import clipped

UNWAITED_API = r"hipGraphLaunch|hip\w*Mem\w*Async"
_WHOLE_LINE = (
    r"\[HRR (?:launch|sync begin|progress|ptr-dump)\] .*=\".*\"\s*$|\[HRR\] Kernel '.*' OK\s*$"
)
_HOST_WAITS = ("hipDeviceSynchronize", "hipCtxSynchronize")
_MAX_PAIRS = 8192
_MAX_EVIDENCE = 400
_N = r"\d{1,19}"
_HEX = r"0x[0-9a-fA-F]{1,16}"


def is_only_tracing(line: str) -> bool:
    """Whether no other message has broken in, so that all else on the line is a kernel's name."""
    return line.count("[HRR") == 1 and linear(_WHOLE_LINE).search(line) is not None


class TraceFolder:
    def __init__(self) -> None:
        self._trace = Trace()
        self._pairs: deque[PointerPair] = deque(maxlen=_MAX_PAIRS)
        self._steps: tuple[tuple[str, str, Callable[[Match[str], Evidence], None]], ...] = (
            ("[HRR sync done]", rf"\[HRR sync done\] seq=({_N})\b", self._wait_done),
            (
                "[HRR ",
                rf"\[HRR (launch|sync begin)\] seq=({_N}) kernel=({_N}) (?:.*? )??name=\"(.*)\"",
                self._launch,
            ),
            (
                "[HRR progress]",
                rf"\[HRR progress\] elapsed_s=({_N}(?:\.\d+)?) seq=({_N}) kernels=({_N}) "
                rf"d2h_pass=({_N}) d2h_fail=({_N}) d2h_attempted=({_N}) last=\"([^\"]*)\"",
                self._heartbeat,
            ),
            ("] Event ", rf"\[HRR\] Event ({_N}): (\w+)", self._event),
            ("] T", rf"\[HRR\] T\d+ \[({_N})\] (\w+)", self._threaded_event),
            ("' OK", r"Kernel '(.*)' OK", self._kernel_ok),
            (
                "hipGraphLaunch",
                r"\[HRR\] hipGraphLaunch: exec|hipGraphLaunch \(",
                self._graph_launch,
            ),
            (
                " arg[",
                rf"arg\[\d+\](?:: (?:embedded )?ptr(?: @\+\d+)? | recorded=)({_HEX}) -> "
                rf"(?:live=)?({_HEX}|\(nil\))",
                self._pair,
            ),
            ("ShaderName", r"(?:(\[[^\[]*tid: ?\w+\]).*)?ShaderName : (.*\S)", self._shader),
            (": Returned hip", r": Returned hipSuccess", self._call_returned),
        )

    def fold(self, line: Evidence) -> bool:
        counted = False
        for keyword, expression, step in self._steps:
            if keyword in line.text and (found := linear(expression).search(line.text)):
                step(found, replace(line, text=clipped(line.text.strip(), _MAX_EVIDENCE)))
                counted = True
        return counted

    def snapshot(self) -> Trace:
        trace = self._trace
        copy = replace(
            trace,
            launch=replace(trace.launch) if trace.launch else None,
            unwaited=list(trace.unwaited),
            pairs=list(self._pairs),
            shader_threads=set(trace.shader_threads),
        )
        trace.restarted = False
        return copy

    def _restart(self) -> None:
        self._trace = Trace(restarted=True, multi_threaded=self._trace.multi_threaded)
        self._pairs.clear()

    def _launch(self, found: Match[str], line: Evidence) -> None:
        is_wait, seq = found[1] == "sync begin", int(found[2])
        last = self._trace.launch
        if last and is_wait and last.seq == seq and not last.wait_began:
            last.wait_began, last.evidence = True, line
        else:
            if last and last.wait_began and not last.finished and seq > last.seq:
                self._trace.multi_threaded = True
            elif last and seq <= last.seq:
                self._restart()
            elif last and not last.wait_began:
                self._trace.skipped_a_wait = True
            self._trace.launch = TracedLaunch(line, seq, found[4], int(found[3]), is_wait)
        self._trace.waits_seen |= is_wait

    def _wait_done(self, found: Match[str], line: Evidence) -> None:
        trace = self._trace
        trace.last_waited_seq = int(found[1])
        if trace.launch and trace.launch.seq == trace.last_waited_seq:
            trace.launch.finished = True
            self._finish(trace.launch.name, line)

    def _kernel_ok(self, found: Match[str], line: Evidence) -> None:
        if self._trace.launch:
            self._trace.launch.finished = True
        self._finish(found[1], line)

    def _finish(self, kernel: str, line: Evidence) -> None:
        trace = self._trace
        trace.last_finished_kernel, trace.event_finished, trace.waits_seen = kernel, True, True
        trace.last_waited_line = line.line or 0
        trace.unwaited.clear()

    def _heartbeat(self, found: Match[str], line: Evidence) -> None:
        seq, launches, passed, failed, attempted = map(int, found.groups()[1:6])
        beat = Heartbeat(line, float(found[1]), seq, launches, passed, failed, attempted, found[7])
        self._trace.heartbeats = [*self._trace.heartbeats[-1:], beat]

    def _event(self, found: Match[str], line: Evidence) -> None:
        index, api = int(found[1]), found[2]
        last = self._trace.event
        if last and index <= last.index:
            self._restart()
        elif last and last.api in _HOST_WAITS:
            self._trace.unwaited.clear()
        self._trace.event, self._trace.event_finished = TracedEvent(line, index, api), False
        if linear(UNWAITED_API).match(api):
            self.note_unwaited(api)

    def _threaded_event(self, _found: Match[str], _line: Evidence) -> None:
        self._trace.multi_threaded = True

    def _graph_launch(self, _found: Match[str], _line: Evidence) -> None:
        self.note_unwaited("hipGraphLaunch")

    def note_unwaited(self, api: str) -> None:
        if api not in self._trace.unwaited:
            self._trace.unwaited.append(api)

    def _pair(self, found: Match[str], _line: Evidence) -> None:
        recorded = RecordedAddress(int(found[1], 16))
        live = LiveAddress(0 if found[2] == "(nil)" else int(found[2], 16))
        event = self._trace.event
        if recorded:
            self._pairs.append(PointerPair(recorded, live, event.index if event else None))

    def _shader(self, found: Match[str], line: Evidence) -> None:
        self._trace.queued_shader = (found[2], line)
        if len(self._trace.shader_threads) < 2:
            self._trace.shader_threads.add(found[1] or "")

    def _call_returned(self, _found: Match[str], _line: Evidence) -> None:
        self._trace.queued_shader = None
