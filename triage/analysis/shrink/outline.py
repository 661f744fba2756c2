"""What each record of an archive needs, by sequence id."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from triage.analysis.state.flight import launches_of
from triage.analysis.state.process_state import ProcessState
from triage.model import operations as ops
from triage.model.operations import Action, MemoryKind
from triage.model.recording import Recording

_SELF_CONTAINED = (MemoryKind.DEVICE, MemoryKind.POOL, MemoryKind.MANAGED, MemoryKind.PINNED)
_WAITS = (Action.WAIT_FOR_DEVICE, Action.WAIT_FOR_STREAM, Action.WAIT_FOR_EVENT)
_ORDERING = (*_WAITS, Action.RECORD_EVENT, Action.STREAM_WAITS_FOR_EVENT)


class Outline(Struct):
    launches: set[int] = set()
    """Kernel launches, under stream capture too, and graph launches."""
    graph_kernels: dict[int, list[int]] = {}
    transfers: set[int] = set()
    read_backs: set[int] = set()
    waits: set[int] = set()
    """Calls that only order work. Those of a stream capture hold it together, and are not here."""
    lifetimes: dict[int, list[int]] = {}
    """For each allocation that can go by itself: its own record and that of its free."""
    memory: dict[int, frozenset[int]] = {}
    """The allocations that a record touches, each by the sequence id that made it."""
    pointers: dict[int, frozenset[int]] = {}
    files: dict[int, tuple[str, ...]] = {}
    captures: list[range] = []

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

    def noting(self, operations: Iterable[ops.Operation]) -> Iterator[ops.Operation]:
        """Pass the operations on, each noted before the state applies it."""
        for operation in operations:
            match operation:
                case ops.Launch():
                    self.outline.launches.add(operation.seq)
                    self._note_kernels(operation.seq, [operation])
                case ops.GraphKernel():
                    self._note_kernels(operation.seq, [operation.launch])
                case ops.Transfer():
                    self._note_transfer(operation)
                case ops.Control():
                    self._note_control(operation)
                case ops.Allocate() | ops.Free():
                    self._note_memory(operation)
                case ops.LoadCode():
                    self._note_files(operation.seq, operation.digest)
            yield operation

    def _note_kernels(self, seq: int, launches: list[ops.Launch]) -> None:
        pointers = frozenset(p.value for launch in launches for p in launch.pointers if p.value)
        self.outline.pointers[seq] = pointers
        self.outline.memory[seq] = self._owners(pointers)
        if len(launches) == 1 and launches[0].seq == seq:
            self._note_files(seq, launches[0].code_object, *launches[0].blobs)

    def _note_transfer(self, transfer: ops.Transfer) -> None:
        seq = transfer.seq
        addresses = filter(None, (transfer.source, transfer.destination))
        self.outline.memory[seq] = self._owners(addresses)
        self._note_files(seq, transfer.uploaded, transfer.read_back)
        # One with no recorded addresses may touch anything.
        if not self._open_captures and None not in (transfer.destination, transfer.size):
            self.outline.transfers.add(seq)
        if not self._open_captures and transfer.read_back:
            self.outline.read_backs.add(seq)

    def _note_control(self, call: ops.Control) -> None:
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

    def _note_memory(self, call: ops.Allocate | ops.Free) -> None:
        lifetimes = self.outline.lifetimes
        if isinstance(call, ops.Free):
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

    def _owners(self, spots: Iterable[int]) -> frozenset[int]:
        ranges = self._state.heap.ranges
        owners = [ranges.live_at(a) or ranges.live_at(a - 1) or ranges.freed_at(a) for a in spots]
        return frozenset(owner.seq for owner in owners if owner)
