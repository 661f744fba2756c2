"""The blocks inside a framework allocator's segments, from region streams."""

from collections.abc import Sequence

from triage.analysis.state.ranges import Allocation, Ranges
from triage.model.operations import MemoryKind, RegionChange

_LEAST_SHARE_IN_SPAN = 0.1


class Tensors:
    def __init__(self, changes: Sequence[RegionChange]) -> None:
        self.blocks = Ranges()
        self.segments = Ranges()
        self._changes = changes
        self._next = 0
        stamps = [change.time for change in changes if change.time]
        # The producer starts late and polls, so blocks are known only between these two.
        self._first_stamp, self._last_stamp = (stamps[0], stamps[-1]) if stamps else (1, 0)

    def advance(self, time: int, seq: int) -> None:
        changes = self._changes
        while self._next < len(changes) and changes[self._next].time <= time:
            change = changes[self._next]
            self._next += 1
            ranges = self.segments if change.is_segment else self.blocks
            if change.added:
                end = change.base + change.size
                ranges.add(Allocation(change.base, end, MemoryKind.TENSOR, seq))
            elif found := ranges.live.get(change.base):
                ranges.free(found, seq)

    def covers(self, time: int) -> bool:
        return self._first_stamp <= time <= self._last_stamp

    def is_stray(self, pointer: int) -> bool:
        """Whether a pointer is in a segment but in no block, and not just one past a block."""
        below = self.blocks.live_below(pointer)
        return (below is None or pointer > below.end) and self.segments.live_at(pointer) is not None

    def share_a_clock_with(self, first_time: int, last_time: int) -> bool:
        stamps = [change.time for change in self._changes if change.time]
        inside = sum(first_time <= stamp <= last_time for stamp in stamps)
        return inside >= len(stamps) * _LEAST_SHARE_IN_SPAN
