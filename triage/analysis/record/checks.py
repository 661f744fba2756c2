"""Problems that the recorded calls show by themselves.

A false alarm on a healthy capture is worse than a miss. So a pointer into memory that the
record never mentions is no problem, and anything with an innocent reading is only a warning.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from triage.analysis.kernel_names import short_name
from triage.analysis.record.flight import Graph, GraphLaunch, Stream
from triage.analysis.record.heap import Heap
from triage.analysis.record.ranges import HOT_SHIFT, Allocation
from triage.analysis.record.tensors import Tensors
from triage.model.memory import Problem, Severity
from triage.model.operations import Free, Launch, MemoryKind, Operation, Pointer
from triage.model.wording import size_in_words

USE_AFTER_FREE = "use_after_free"
UNORDERED_FREE = "unordered_free"
STRAY_POINTER = "pointer_outside_tensors"
MISSING_BLOB = "missing_blob"
MISSING_CODE = "missing_code_object"

_MAX_PROBLEMS = 10_000
_MAX_CHECKED_GRAPHS = 1024


class Files(Protocol):
    def has_blob(self, digest: str) -> bool: ...
    def has_code_object(self, digest: str) -> bool: ...


@dataclass(slots=True)
class _GraphCheck:
    """What a graph's pointers led to when they were last looked up."""

    frees: int
    owners: set[Allocation] = field(default_factory=set)
    pooled: dict[Allocation, Launch] = field(default_factory=dict)
    stale: list[tuple[Launch, Pointer]] = field(default_factory=list)


class Checks:
    def __init__(self, heap: Heap, tensors: Tensors | None, files: Files) -> None:
        self.last_pause_seq = -1
        """The last jump in time, which may be where another run was appended to the file."""
        self._heap = heap
        self._tensors = tensors
        self._files = files
        self._problems: dict[tuple[object, ...], Problem] = {}
        self._graphs: dict[Graph, _GraphCheck] = {}

    def problems(self, trust_tensors: bool) -> list[Problem]:
        """Worst first, then earliest."""
        found = [p for p in self._problems.values() if trust_tensors or p.kind != STRAY_POINTER]
        return sorted(found, key=lambda p: (p.severity is not Severity.ERROR, p.seq))

    def launch(self, launch: Launch, stream: Stream) -> None:
        ranges = self._heap.ranges
        hot = ranges.hot
        for pointer in launch.pointers:
            value = pointer[0]
            owner = hot.get(value >> HOT_SHIFT)
            if owner is None or not (owner.base <= value < owner.end and owner.is_live):
                owner = ranges.live_at(value) if value else None
                if owner is None:
                    if value:
                        self._check_unowned(launch, launch, pointer, stream)
                    continue
            if owner.last_uses is not None and pointer[2] is None:
                owner.last_uses[stream] = launch
        if self._tensors and self._tensors.covers(launch.time):
            self._check_tensors(self._tensors, launch)

    def graph_launch(self, run: GraphLaunch, stream: Stream) -> None:
        """Only a free can change the answer, and servers launch one graph millions of times."""
        if not run.graph.is_known:
            return
        if len(self._graphs) > _MAX_CHECKED_GRAPHS:
            self._graphs.clear()
        check = self._graphs.get(run.graph)
        if check is None or (
            check.frees != self._heap.frees and not all(owner.is_live for owner in check.owners)
        ):
            check = self._graphs[run.graph] = self._look_up(run.graph)
        check.frees = self._heap.frees
        for launch, pointer in check.stale:
            if self._heap.ranges.live_at(pointer[0]):
                self._graphs.pop(run.graph, None)
            else:
                self._check_unowned(run, launch, pointer, stream)
        for allocation, launch in check.pooled.items():
            if allocation.last_uses is not None:
                allocation.last_uses[stream] = Launch(*run.head, launch.name)

    def stream_ordered_free(self, call: Free, stream: Stream, allocation: Allocation) -> None:
        for other, launch in (allocation.last_uses or {}).items():
            if not stream.comes_after(other, launch.seq):
                self._report_unordered(call, stream, allocation, other, launch)
        allocation.last_uses = None

    def blob(self, call: Operation, digest: str, is_fatal: bool) -> None:
        if not self._files.has_blob(digest):
            self._report_missing(MISSING_BLOB, call, f"blob {digest}", is_fatal)

    def code_object(self, call: Operation, digest: str, is_fatal: bool) -> None:
        if not (self._files.has_code_object(digest) or self._files.has_blob(digest)):
            self._report_missing(MISSING_CODE, call, f"code object {digest}", is_fatal)

    def _look_up(self, graph: Graph) -> _GraphCheck:
        check, ranges = _GraphCheck(self._heap.frees), self._heap.ranges
        stale = {}
        for launch in graph.launches:
            for pointer in launch.pointers:
                if owner := ranges.live_at(pointer[0]):
                    check.owners.add(owner)
                    if pointer[2] is None and owner.last_uses is not None:
                        check.pooled[owner] = launch
                elif ranges.freed_at(pointer[0]):
                    stale[launch.name, pointer[1]] = (launch, pointer)
        check.stale = list(stale.values())
        return check

    def _check_unowned(
        self, work: Operation, launch: Launch, pointer: Pointer, stream: Stream
    ) -> None:
        ranges, (value, index, offset) = self._heap.ranges, pointer
        freed = ranges.freed_at(value)
        if freed is None or freed.free_seq is None or freed.kind is MemoryKind.REGISTERED:
            return
        below = ranges.live_below(value)
        if below and (below.end == value or (not below.exact and below.seq > freed.free_seq)):
            return
        doubt = self._doubt(freed, freed.free_seq, offset, stream)
        verb = "unmapped" if freed.kind is MemoryKind.MAPPING else "freed"
        self._report(
            (USE_AFTER_FREE, launch.name, index, doubt, work is launch),
            Severity.WARNING if doubt else Severity.ERROR,
            work.seq,
            launch.name,
            lambda: (
                f"{_argument(launch, pointer)}{'' if work is launch else ', run by a graph,'} is "
                f"{value:#x}, in the {size_in_words(freed.size)} allocated at event {freed.seq} "
                f"and {verb} at event {freed.free_seq}.{doubt}"
            ),
        )

    def _doubt(self, freed: Allocation, free_seq: int, offset: int | None, stream: Stream) -> str:
        if offset is not None:
            return " A pointer inside a struct is a guess, and may be an unused slot."
        if freed.freed_on and not stream.comes_after(freed.freed_on, free_seq):
            return " The free is on another stream, and nothing orders the two."
        if freed.may_be_live:
            return " Another thread made that free, perhaps of an earlier, unrecorded allocation."
        if freed.kind in (MemoryKind.PINNED, MemoryKind.MANAGED):
            return " The address may since have become ordinary host memory."
        if self._heap.last_unplaced_seq > free_seq:
            return " A later allocation, whose address is not recorded, may have reused it."
        if self.last_pause_seq > free_seq:
            return " The clock jumps in between, so these may be two runs in one file."
        return ""

    def _check_tensors(self, tensors: Tensors, launch: Launch) -> None:
        for pointer in launch.pointers:
            if pointer[2] is None and pointer[0] and tensors.is_stray(pointer[0]):
                self._report_stray(tensors, launch, pointer)

    def _report_stray(self, tensors: Tensors, launch: Launch, pointer: Pointer) -> None:
        def message() -> str:
            block = tensors.blocks.freed_at(pointer[0])
            past = f" Its block was freed by event {block.free_seq}." if block else ""
            return (
                f"{_argument(launch, pointer)} is {pointer[0]:#x}, in an allocator segment but in "
                f"no live tensor.{past} Region times are approximate."
            )

        key = (STRAY_POINTER, launch.name, pointer[1])
        self._report(key, Severity.WARNING, launch.seq, launch.name, message)

    def _report_unordered(
        self, call: Free, stream: Stream, allocation: Allocation, other: Stream, launch: Launch
    ) -> None:
        self._report(
            (UNORDERED_FREE, launch.name),
            Severity.WARNING,
            call.seq,
            launch.name,
            lambda: (
                f"{call.api} on stream {stream.handle:#x} frees {allocation.base:#x}, and nothing "
                f"orders it after {short_name(launch.name)} (event {launch.seq}), which uses that "
                f"memory on stream {other.handle:#x}."
            ),
        )

    def _report_missing(self, kind: str, call: Operation, what: str, is_fatal: bool) -> None:
        effect = "Replay cannot get past it." if is_fatal else "Replay may go on without it."
        self._report(
            (kind, is_fatal),
            Severity.ERROR if is_fatal else Severity.WARNING,
            call.seq,
            call.name if isinstance(call, Launch) else None,
            lambda: f"{call.api} needs {what}, which is not in the archive. {effect}",
        )

    def _report(
        self,
        key: tuple[object, ...],
        severity: Severity,
        seq: int,
        kernel: str | None,
        message: Callable[[], str],
    ) -> None:
        """Fold repeats, which share a key that starts with the kind."""
        if key in self._problems:
            self._problems[key].count += 1
        elif len(self._problems) < _MAX_PROBLEMS:
            self._problems[key] = Problem(str(key[0]), severity, seq, kernel, message())


def _argument(launch: Launch, pointer: Pointer) -> str:
    inside = "" if pointer[2] is None else f" (at byte {pointer[2]})"
    return f"Argument {pointer[1]}{inside} of {short_name(launch.name)}"
