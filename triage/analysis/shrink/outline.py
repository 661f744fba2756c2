"""What each record of an archive needs, by sequence id."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from triage.analysis.state.flight import launches_of
from triage.analysis.state.process_state import ProcessState
from triage.model.operations import (
    Action,
    Allocate,
    Control,
    Free,
    GraphKernel,
    Launch,
    LoadCode,
    MemoryKind,
    Operation,
    Transfer,
)
from triage.model.recording import Recording

_SELF_CONTAINED = (MemoryKind.DEVICE, MemoryKind.POOL, MemoryKind.MANAGED, MemoryKind.PINNED)
_ORDERING = (
    Action.WAIT_FOR_DEVICE,
    Action.WAIT_FOR_STREAM,
    Action.WAIT_FOR_EVENT,
    Action.RECORD_EVENT,
    Action.STREAM_WAITS_FOR_EVENT,
)


@dataclass(slots=True)
class Outline:
    launches: set[int] = field(default_factory=set)
    """Kernel launches, under stream capture too, and graph launches."""
    graph_kernels: dict[int, list[int]] = field(default_factory=dict)
    transfers: set[int] = field(default_factory=set)
    read_backs: set[int] = field(default_factory=set)
    waits: set[int] = field(default_factory=set)
    """Calls that only order work. Those of a stream capture hold it together, and are not here."""
    lifetimes: dict[int, list[int]] = field(default_factory=dict)
    """For each allocation that can go by itself: its own record and that of its free."""
    memory: dict[int, frozenset[int]] = field(default_factory=dict)
    """The allocations that a record touches, each by the sequence id that made it."""
    pointers: dict[int, frozenset[int]] = field(default_factory=dict)
    files: dict[int, tuple[str, ...]] = field(default_factory=dict)
    captures: list[range] = field(default_factory=list)

    def safe_cut(self, seq: int) -> int:
        """The first point from `seq` on that leaves no stream capture open."""
        return next((span[-1] for span in self.captures if seq in span), seq)


def outline_of(recording: Recording) -> Outline:
    state = ProcessState(recording)
    outliner = _Outliner(state)
    state.follow(outliner.noting(recording.iter_operations()))
    return outliner.outline


class _Outliner:
    def __init__(self, state: ProcessState) -> None:
        self.outline = Outline()
        self._state = state
        self._open_captures = 0
        self._capture_start = 0

    def noting(self, operations: Iterable[Operation]) -> Iterator[Operation]:
        """Pass the operations on, each noted before the state applies it."""
        for operation in operations:
            match operation:
                case Launch():
                    self.outline.launches.add(operation.seq)
                    self._note_kernels(operation.seq, [operation])
                case GraphKernel():
                    self._note_kernels(operation.seq, [operation.launch])
                case Transfer():
                    self._note_transfer(operation)
                case Control():
                    self._note_control(operation)
                case Allocate() | Free():
                    self._note_memory(operation)
                case LoadCode():
                    self._note_files(operation.seq, operation.digest)
            yield operation

    def _note_kernels(self, seq: int, launches: list[Launch]) -> None:
        pointers = frozenset(p.value for launch in launches for p in launch.pointers if p.value)
        self.outline.pointers[seq] = pointers
        self.outline.memory[seq] = self._owners(pointers)
        if len(launches) == 1 and launches[0].seq == seq:
            self._note_files(seq, launches[0].code_object, *launches[0].blobs)

    def _note_transfer(self, transfer: Transfer) -> None:
        seq = transfer.seq
        self.outline.memory[seq] = self._owners(
            filter(None, (transfer.source, transfer.destination))
        )
        self._note_files(seq, transfer.uploaded, transfer.read_back)
        # One with no recorded addresses may touch anything.
        if not self._open_captures and None not in (transfer.destination, transfer.size):
            self.outline.transfers.add(seq)
        if not self._open_captures and transfer.read_back:
            self.outline.read_backs.add(seq)

    def _note_control(self, call: Control) -> None:
        if call.action is Action.LAUNCH_GRAPH:
            kernels = launches_of(self._state.flight.as_graph_launch(call))
            self.outline.launches.add(call.seq)
            self.outline.graph_kernels[call.seq] = [kernel.seq for kernel in kernels]
            self._note_kernels(call.seq, kernels)
        elif call.action is Action.BEGIN_CAPTURE:
            self._capture_start = self._capture_start if self._open_captures else call.seq
            self._open_captures += 1
        elif call.action is Action.END_CAPTURE and self._open_captures:
            self._open_captures -= 1
            if not self._open_captures:
                self.outline.captures.append(range(self._capture_start, call.seq + 1))
        elif call.action in _ORDERING and not self._open_captures:
            self.outline.waits.add(call.seq)

    def _note_memory(self, call: Allocate | Free) -> None:
        lifetimes = self.outline.lifetimes
        if isinstance(call, Free):
            owner = self._state.heap.ranges.live.get(call.base)
            if owner and owner.seq in lifetimes and self._open_captures:
                del lifetimes[owner.seq]
            elif owner and owner.seq in lifetimes:
                lifetimes[owner.seq].append(call.seq)
            return
        self._note_files(call.seq, call.contents)
        if call.kind in _SELF_CONTAINED and call.base and call.exact and not self._open_captures:
            lifetimes[call.seq] = [call.seq]
        elif call.base:
            self.outline.memory[call.seq] = self._owners([call.base])

    def _note_files(self, seq: int, *digests: str | None) -> None:
        if any(digests):
            self.outline.files[seq] = tuple(filter(None, digests))

    def _owners(self, addresses: Iterable[int]) -> frozenset[int]:
        ranges = self._state.heap.ranges
        owners = (
            ranges.live_at(a) or ranges.live_at(a - 1) or ranges.freed_at(a) for a in addresses
        )
        return frozenset(owner.seq for owner in owners if owner)
