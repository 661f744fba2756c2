"""Everything that happened to one address."""

from collections import deque

from triage.analysis.record.flight import Graph, GraphLaunch, Stream, launches_of
from triage.analysis.record.location import argument_row
from triage.analysis.record.ranges import Allocation
from triage.model.memory import ArgumentRow, HistoryEntry
from triage.model.operations import Allocate, Launch, Operation, Pointer, Transfer
from triage.model.wording import size_in_words

MAX_ENTRIES = 200
_MAX_TAKERS = 5


class History:
    """Watches the range from `start` to `end`, and whichever allocation holds it at the time."""

    def __init__(self, start: int, end: int) -> None:
        self.total = 0
        self._start, self._end = start, end
        self._owner = range(start, end)
        self._by_graph: dict[Graph, list[tuple[Launch, Pointer]]] = {}
        self._lifetimes: deque[HistoryEntry] = deque(maxlen=MAX_ENTRIES)
        self._uses: deque[HistoryEntry] = deque(maxlen=MAX_ENTRIES)
        self._takers: deque[ArgumentRow] = deque(maxlen=_MAX_TAKERS)
        self._neighbours: deque[ArgumentRow] = deque(maxlen=_MAX_TAKERS)

    def entries(self) -> list[HistoryEntry]:
        """The latest allocations and frees, and the latest uses, in order."""
        return sorted((*self._lifetimes, *self._uses), key=lambda entry: entry.seq)

    def last_takers(self) -> list[ArgumentRow]:
        """Latest first: launches given a pointer into the range, or else into its allocation."""
        return list(reversed(self._takers or self._neighbours))

    def saw_memory(self, call: Operation, allocation: Allocation) -> None:
        if allocation.end <= self._start or self._end <= allocation.base:
            return
        size = size_in_words(allocation.size) if allocation.exact else "memory"
        what = f"{size} at {allocation.base:#x}"
        if isinstance(call, Allocate):
            self._owner = range(allocation.base, allocation.end)
            self._by_graph.clear()
            self._takers.clear()
            self._neighbours.clear()
            self._add(self._lifetimes, call, "allocate", None, f"allocated {what}")
        else:
            self._add(self._lifetimes, call, "free", None, f"freed {what}")

    def saw_work(self, work: Operation, stream: Stream) -> None:
        if isinstance(work, Transfer):
            self._saw_transfer(work)
        if isinstance(work, GraphLaunch) and work.graph not in self._by_graph:
            self._by_graph[work.graph] = self._uses_by(work)
        uses = self._by_graph[work.graph] if isinstance(work, GraphLaunch) else self._uses_by(work)
        self.total += max(len(uses) - _MAX_TAKERS, 0)
        for launch, pointer in uses[-_MAX_TAKERS:]:
            row = argument_row(work, launch, pointer)
            (self._takers if self._is_inside(pointer) else self._neighbours).append(row)
            text = f"argument {row.index} of {row.kernel_short} is {row.pointer}"
            self._add(self._uses, work, "launch", launch.name, text)

    def _uses_by(self, work: Operation) -> list[tuple[Launch, Pointer]]:
        """Those that point into the range itself come last."""
        uses = [(k, p) for k in launches_of(work) for p in k.pointers if p[0] in self._owner]
        return sorted(uses, key=lambda use: self._is_inside(use[1]))

    def _is_inside(self, pointer: Pointer) -> bool:
        return self._start <= pointer[0] < self._end

    def _saw_transfer(self, transfer: Transfer) -> None:
        size = transfer.size or 1
        for verb, address in (("wrote", transfer.destination), ("read", transfer.source)):
            if address is not None and address < self._end and self._start < address + size:
                amount = size_in_words(size) if transfer.size else "data"
                self._add(
                    self._uses, transfer, "transfer", None, f"{verb} {amount} at {address:#x}"
                )

    def _add(
        self,
        entries: deque[HistoryEntry],
        call: Operation,
        action: str,
        kernel: str | None,
        text: str,
    ) -> None:
        self.total += 1
        entries.append(HistoryEntry(call.seq, action, call.api, call.thread, kernel, text))
