"""Follows memory as well as work, and runs the checks on both."""

from collections.abc import Sequence
from typing import Protocol

from triage.analysis.record.activity import Activity
from triage.analysis.record.checks import Checks, Files
from triage.analysis.record.flight import GraphLaunch, Stream
from triage.analysis.record.heap import Heap
from triage.analysis.record.ranges import Allocation
from triage.analysis.record.tensors import Tensors
from triage.model.memory import Problem
from triage.model.operations import (
    Action,
    Allocate,
    Control,
    Free,
    Launch,
    LoadCode,
    Operation,
    RegionChange,
    Transfer,
)

_PAUSE_NS = 10 * 10**9
_MAX_VARIANTS = 200_000


class Watcher(Protocol):
    """Told about what really happened: work under stream capture comes with its graph launch."""

    def saw_work(self, work: Operation, stream: Stream) -> None: ...
    def saw_memory(self, call: Operation, allocation: Allocation) -> None: ...


class Study(Activity):
    """Activity, memory and the checks on them."""

    def __init__(
        self, files: Files, regions: Sequence[RegionChange] = (), watcher: Watcher | None = None
    ) -> None:
        super().__init__()
        self.heap = Heap()
        self.tensors = Tensors(regions) if regions else None
        self.variants: dict[tuple[str | None, str | None, tuple[int, ...]], int] = {}
        """The first launch of each name, code object and block shape."""
        self.last_time = 0
        self._checks = Checks(self.heap, self.tensors, files)
        self._watcher = watcher
        self._first_time: int | None = None
        self._frees_at_restart = 0
        self._first_thread: int | None = None
        self._first_thread_has_freed = False

    @property
    def trusts_tensors(self) -> bool:
        span = (self._first_time or 0, self.last_time)
        return self.tensors is not None and self.tensors.share_a_clock_with(*span)

    def problems(self) -> list[Problem]:
        return self._checks.problems(self.trusts_tensors)

    def _advance(self, operation: Operation) -> None:
        time = operation.time
        if not -_PAUSE_NS < time - self.last_time < _PAUSE_NS or self._first_time is None:
            self._checks.last_pause_seq = operation.seq
            if self._first_time is None:
                self._first_time, self._first_thread = time, operation.thread
        self.last_time = time
        if self.tensors:
            self.tensors.advance(time, operation.seq)

    def _launch(self, launch: Launch) -> Stream | None:
        self._advance(launch)
        variant = (launch.name, launch.code_object, launch.dimensions[3:6])
        if variant not in self.variants and len(self.variants) < _MAX_VARIANTS:
            self.variants[variant] = launch.seq
            if launch.code_object:
                self._checks.code_object(launch, launch.code_object, is_fatal=False)
        for digest in launch.blobs:
            self._checks.blob(launch, digest, is_fatal=False)
        stream = Activity._launch(self, launch)
        if stream:
            self._checks.launch(launch, stream)
            if self._watcher:
                self._watcher.saw_work(launch, stream)
        return stream

    def _transfer(self, transfer: Transfer) -> Stream | None:
        self._advance(transfer)
        if digest := transfer.uploaded or transfer.read_back:
            self._checks.blob(transfer, digest, is_fatal=transfer.uploaded is not None)
        stream = super()._transfer(transfer)
        if stream and self._watcher:
            self._watcher.saw_work(transfer, stream)
        return stream

    def _control(self, call: Control) -> None:
        self._advance(call)
        super()._control(call)
        if call.action is Action.RESET_DEVICE:
            self.heap.restart(call.seq, call.device)

    def _launch_graph(self, run: GraphLaunch) -> Stream | None:
        stream = super()._launch_graph(run)
        if stream:
            self._checks.graph_launch(run, stream)
            if self._watcher:
                self._watcher.saw_work(run, stream)
        return stream

    def _load_code(self, call: LoadCode) -> None:
        self._advance(call)
        super()._load_code(call)
        if call.digest:
            self._checks.code_object(call, call.digest, is_fatal=not call.is_fat_binary)

    def _has_worked(self) -> bool:
        used_memory = bool(self.heap.ranges.live) or self.heap.frees > self._frees_at_restart
        return used_memory or super()._has_worked()

    def _restart(self, seq: int) -> None:
        super()._restart(seq)
        self.heap.restart(seq)
        self._frees_at_restart = self.heap.frees

    def _allocate(self, call: Allocate) -> None:
        self._advance(call)
        super()._allocate(call)
        if call.contents:
            self._checks.blob(call, call.contents, is_fatal=False)
        allocation = self.heap.allocate(call)
        if allocation and call.stream_ordered:
            allocation.belongs_to_graph = self.flight.stream_of(call).capture is not None
        if allocation and self._watcher:
            self._watcher.saw_memory(call, allocation)

    def _free(self, call: Free) -> None:
        self._advance(call)
        stream = self.flight.stream_of(call) if call.stream_ordered else None
        if stream and stream.capture:
            # The graph owns this memory, and gets it back at every launch.
            return
        if stream:
            self.flight.order(stream, call.seq)
        # The first HIP call is not recorded, so its thread's first free may be of that call's.
        is_first = call.thread == self._first_thread and not self._first_thread_has_freed
        self._first_thread_has_freed |= is_first
        for allocation in self.heap.free(call, stream):
            allocation.may_be_live = is_first and allocation.thread != call.thread
            if stream:
                self._checks.stream_ordered_free(call, stream, allocation)
            if self._watcher:
                self._watcher.saw_memory(call, allocation)
