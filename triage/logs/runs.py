"""Gathers a log's observations, and parts them into runs.

Playback's stdout arrives when it exits, after all of its stderr, so a banner does not mark a
start. Only a second banner, or new trouble after an ending, does.
"""

from collections import Counter

from msgspec.structs import replace

from triage.logs.messages import Message
from triage.logs.patterns.pattern import Pattern, Printer
from triage.logs.repeats import Repeats
from triage.logs.runtime_trace.reader import RuntimeTraceReader
from triage.logs.traces.window import Traced, TraceWindow
from triage.model import observations as seen
from triage.model.observations import Context, Evidence, Observation, Origin
from triage.model.run import AddressSpace, Run

MAX_OF_A_KIND = 1000
_MOST_RANKS = 16_384
"""The watchdog's lines are compared, and one that is left out may be the odd one."""
_MOST_LATE_NAMES = 100
_STARTS = seen.RunStart | seen.CommandStart
_ENDINGS = seen.Signal | seen.Exit | seen.TimeLimit | seen.Stall
_AFTERMATH = _ENDINGS | seen.GaveUp | seen.UnspecifiedError
_DIFFERENCE = seen.Mismatch | seen.Divergence
_NAMING = seen.GpuReport | seen.KernelDump
_GPU_FAILURES = seen.GpuFault | seen.QueueAbort
_NOT_ONLY_COUNTED = _STARTS | seen.Banner | seen.LoadBanner | seen.Restart | seen.Mismatch


def is_only_counted(message: Message) -> bool:
    """Whether its repeats can go to `add_repeats`."""
    return not (message.pattern.ends_run or isinstance(message.said, _NOT_ONLY_COUNTED))


class RunCollector:
    """Counts a repeated message once in a run, and keeps each run's latest traces."""

    def __init__(self, source: str) -> None:
        self.window = TraceWindow(source)
        self.runtime_trace = RuntimeTraceReader(source)
        self.repeats = Repeats()
        """Lines of this run whose messages have been added."""
        self.has_left_out = False
        self._kept: list[Observation] = []
        self._kinds: Counter[object] = Counter()
        self._names: set[seen.ReportedName] = set()
        self._late_names = 0
        self._positions: dict[object, int] = {}
        """Where each message of this run is kept."""
        self._has_mismatch = self._is_in_a_command = False
        self._trace_position: int | None = None

    def add(self, message: Message, evidence: Evidence) -> bool:
        """False if it is left out, since too many are like it."""
        pattern, said, origin = message.pattern, message.said, message.origin
        if isinstance(said, seen.Banner) or not isinstance(said, Context | _DIFFERENCE):
            self._read_trace()
        is_traces = pattern.printer is Printer.TRACE
        if pattern.ends_run or isinstance(said, _STARTS | seen.LoadBanner):
            self.window.forget()
            self._trace_position = None
            # A command's other processes go on when a shell reports the death of one.
            if is_traces or not self._is_in_a_command:
                self._end_runtime_trace(evidence.line)
                self._is_in_a_command = isinstance(said, seen.CommandStart)
        if isinstance(said, seen.Restart):
            self._end_runtime_trace(evidence.line)
            self._forget_messages()
        if isinstance(said, seen.Mismatch):
            said = self._placed(said, origin)
            message = replace(message, said=said)
        if self.add_repeats(message, 1, evidence.line or 0):
            return True
        is_playbacks = pattern.printer in (Printer.PLAYBACK, Printer.TRIAGE)
        said = replace(said, evidence=evidence, origin=origin, from_playback=is_playbacks)
        said = replace(said, ends_run=pattern.ends_run, from_trace_command=is_traces)
        position = self._keep(said, pattern)
        if pattern.ends_run or isinstance(said, _STARTS | seen.Banner):
            self._forget_messages()
        elif position is not None:
            self._positions[message.identity] = position
        return position is not None

    def add_repeats(self, message: Message, count: int, last_line: int) -> bool:
        """Count a message that came again. False if it is not kept."""
        said = message.said
        if isinstance(said, _GPU_FAILURES) and said.fault_class.is_workload_failure:
            self.runtime_trace.saw_a_gpu_failure(last_line)
        if (position := self._positions.get(message.identity)) is None:
            return False
        first = self._kept[position]
        self._kept[position] = replace(first, count=first.count + count, last_line=last_line)
        return True

    def finish(self, is_original: bool) -> tuple[Run, ...]:
        """Make the runs. `is_original` says that the log is the captured program's own."""
        self._read_trace()
        self._end_runtime_trace()
        splitter = _Splitter()
        for observation in sorted(self._kept, key=lambda observation: observation.line):
            splitter.add(observation)
        return tuple(_as_run(observations, is_original) for observations in splitter.runs)

    def _placed(self, mismatch: seen.Mismatch, origin: Origin) -> seen.Mismatch:
        """Give a run's first mismatch the traced event, if it says nothing of where it is.

        The oldest playback prints no `seq=` there. ROCm/rocm-systems 71ee1166d9aa does.
        """
        is_first, self._has_mismatch = not self._has_mismatch, True
        if mismatch.seq is not None or not is_first:
            return mismatch
        self._read_trace()
        event = Run(traces=self._latest_traced().traces).trace_of(origin).event
        return replace(mismatch, event_index=event.index if event else None)

    def _latest_traced(self) -> Traced:
        kept = None if self._trace_position is None else self._kept[self._trace_position]
        return kept if isinstance(kept, Traced) else Traced((), has_restarted=False)

    def _read_trace(self) -> None:
        traced = self.window.read()
        if traced is None:
            return
        if traced.has_restarted:
            self._forget_messages()
        if traced.has_restarted or self._trace_position is None:
            self._trace_position = self._keep(traced, None)
        else:
            self._kept[self._trace_position] = replace(self._latest_traced(), traces=traced.traces)

    def _end_runtime_trace(self, line: int | None = None) -> None:
        if traces := self.runtime_trace.finish(line):
            self._keep(traces, None)

    def _forget_messages(self) -> None:
        self._positions.clear()
        self.repeats.forget()
        self._has_mismatch = False

    def _keep(self, observation: Observation, pattern: Pattern | None) -> int | None:
        """Add an observation and return its position; None if too many are like it."""
        kind = (pattern, observation.fault_class if isinstance(observation, seen.Symptom) else None)
        self._kinds[kind] += 1
        is_a_ranks = isinstance(observation, seen.CollectiveTimeout | seen.CollectiveStatus)
        most = _MOST_RANKS if is_a_ranks else MAX_OF_A_KIND
        name = observation.kernel if isinstance(observation, _NAMING) else None
        if self._kinds[kind] > most:
            # Without a second name, the first would pass for the only one.
            if name is None or name in self._names or self._late_names >= _MOST_LATE_NAMES:
                self.has_left_out = True
                return None
            self._late_names += 1
        self._names |= {name} if name else set()
        self._kept.append(observation)
        return len(self._kept) - 1


class _Splitter:
    def __init__(self) -> None:
        self.runs: list[list[Observation]] = []
        self._start([])

    def add(self, observation: Observation) -> None:
        kind = type(observation)
        is_reload = kind is seen.LoadBanner and Traced in self._kinds
        if isinstance(observation, _STARTS) or is_reload or kind in self._banners:
            self._start([])
        elif kind is seen.Restart:
            # A traced command goes on, with new ranks.
            self._start([each for each in self.runs[-1] if isinstance(each, seen.CommandStart)])
        elif self._is_another_run(observation):
            self._start(self._take_trailing_context())
        self._keep(observation)

    def _is_another_run(self, observation: Observation) -> bool:
        kind, messages = type(observation), self._kinds - {Traced}
        if isinstance(observation, Context) or (self._supervised and not self._closed):
            return False
        if isinstance(observation, Traced) and observation.has_restarted:
            return True
        if kind is seen.Pass:
            return self._ended or bool(messages - {seen.GaveUp})
        # PASS is flushed as playback exits, so what a shell or a scheduler ends is another process.
        if seen.Pass in messages and isinstance(observation, seen.Signal | seen.TimeLimit):
            return self._closed or not observation.from_playback
        if isinstance(observation, _AFTERMATH):
            # Other ranks go on dying of the first failure, and a wrapper reports it again.
            only_a_signal = self._ended and messages == {seen.Signal}
            starts_anew = self._closed and observation.from_playback and kind is not seen.Exit
            return starts_anew or (only_a_signal and kind is seen.TimeLimit)
        if isinstance(observation, _DIFFERENCE) and seen.Fail in messages and not self._closed:
            return False
        return self._ended

    def _start(self, carried: list[Observation]) -> None:
        if not self.runs or self.runs[-1]:
            self.runs.append([])
        self._kinds: set[type] = set()
        self._banners: set[type] = set()
        self._ended = self._closed = self._supervised = False
        for observation in carried:
            self._keep(observation)

    def _keep(self, observation: Observation) -> None:
        self.runs[-1].append(observation)
        if isinstance(observation, _STARTS):
            self._supervised = True
        elif isinstance(observation, seen.Banner):
            self._banners.add(type(observation))
        elif not isinstance(observation, Context):
            self._kinds.add(type(observation))
        self._ended |= observation.ends_run
        # Only the supervisor's own last word says for sure that nothing more belongs to the run.
        is_last_word = observation.ends_run and isinstance(observation, _AFTERMATH)
        self._closed |= is_last_word and (
            observation.from_playback or observation.from_trace_command
        )

    def _take_trailing_context(self) -> list[Observation]:
        """Remove and return what came after the last run's last word, for the next run."""
        run, carried = self.runs[-1], []
        while run and isinstance(run[-1], Context) and not run[-1].ends_run:
            if isinstance(run[-1], seen.SavedConclusion | seen.PythonStack):
                break
            carried.append(run.pop())
        return carried[::-1]


def _as_run(observations: list[Observation], is_original: bool) -> Run:
    traces = [each.traces for each in observations if isinstance(each, Traced)]
    messages = tuple(each for each in observations if not isinstance(each, Traced))
    if any(each.from_playback for each in observations):
        address_space = AddressSpace.LIVE
    elif is_original or any(isinstance(each, seen.CaptureMessage) for each in messages):
        address_space = AddressSpace.RECORDED
    else:
        address_space = AddressSpace.UNKNOWN
    return Run(messages, traces[-1] if traces else (), address_space)
