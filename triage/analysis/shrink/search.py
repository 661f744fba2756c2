"""The search for the fewest records that still fail. Each trial costs a replay."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from triage.analysis.shrink.outline import Outline


class Plan(Struct, frozen=True):
    last_seq: int
    dropped: frozenset[int] = frozenset()

    def keeps(self, seq: int) -> bool:
        return seq <= self.last_seq and seq not in self.dropped


class Search:
    """Tries ever smaller plans. `best` was always seen to fail, so it can stop anywhere."""

    def __init__(self, outline: Outline, last_seq: int, fails: Callable[[Plan], bool]) -> None:
        self.best = Plan(last_seq)
        self._outline = outline
        self._fails = fails
        self._pinned: set[int] = set()

    def run(self, failing_seq: int | None, is_mismatch: bool, idle_calls: Iterable[int]) -> None:
        outline = self._outline
        if failing_seq is not None:
            self._pinned = {failing_seq}
            self._try(Plan(min(outline.safe_cut(failing_seq), self.best.last_seq)))
        # Once launches are gone, read-backs would differ and end the replay for that reason.
        self._try_without(outline.read_backs)
        related = self._related(transitive=is_mismatch)
        self._try_without(outline.launches - set(related))
        # Leaving out a launch that feeds the data makes any read-back differ, which proves nothing.
        if not is_mismatch:
            others = sorted(outline.launches - set(related), reverse=True)
            self._bisect(self._droppable([*related, *others]))
        self._drop_unused_memory()
        self._try_without(idle_calls)
        self._try_without(outline.waits)

    def _bisect(self, candidates: list[int]) -> None:
        """Find needed launches one at a time, each as the end of the shortest failing prefix."""
        while candidates and not self._try_without(candidates):
            passing, failing = 0, len(candidates)
            while failing - passing > 1:
                middle = (passing + failing) // 2
                if self._try_without(candidates[middle:]):
                    failing = middle
                else:
                    passing = middle
            candidates = candidates[: failing - 1]

    def _related(self, transitive: bool) -> list[int]:
        """List launches that share memory with the failing one: equal pointers, then latest."""
        outline = self._outline
        inside = {seq for pin in self._pinned for seq in outline.graph_kernels.get(pin, ())}
        memory = self._memory_of(self._pinned)
        if transitive:
            memory = self._spread(memory, outline.launches | outline.transfers)
        pointers = {p for seq in self._pinned for p in outline.pointers.get(seq, ())}
        sharing = {seq for seq in outline.launches if memory & outline.memory[seq]} | inside
        if not self._pinned:
            sharing = outline.launches
        return sorted(sharing, key=lambda seq: (not pointers & outline.pointers[seq], -seq))

    def _drop_unused_memory(self) -> None:
        outline = self._outline
        users = (outline.memory.keys() - outline.transfers) | self._pinned
        needed = self._spread(self._memory_of(filter(self.best.keeps, users)), outline.transfers)
        copies = [seq for seq in outline.transfers if not needed & outline.memory[seq]]
        unused = (seqs for start, seqs in outline.lifetimes.items() if start not in needed)
        allocations = [seq for seqs in unused for seq in seqs]
        # A buffer may be reached through a pointer in another, which the record does not show.
        if not self._try_without([*copies, *allocations]) and self._droppable(allocations):
            self._try_without(copies)

    def _spread(self, memory: set[int], carriers: set[int]) -> set[int]:
        """Add whatever could have flowed into `memory`, going back in time."""
        for seq in sorted(filter(self.best.keeps, carriers), reverse=True):
            if memory & self._outline.memory[seq]:
                memory |= self._outline.memory[seq]
        return memory

    def _memory_of(self, seqs: Iterable[int]) -> set[int]:
        return {owner for seq in seqs for owner in self._outline.memory.get(seq, ())}

    def _droppable(self, seqs: Iterable[int]) -> list[int]:
        return [seq for seq in seqs if self.best.keeps(seq) and seq not in self._pinned]

    def _try_without(self, seqs: Iterable[int]) -> bool:
        return self._try(Plan(self.best.last_seq, self.best.dropped.union(self._droppable(seqs))))

    def _try(self, plan: Plan) -> bool:
        if plan != self.best and not self._fails(plan):
            return False
        self.best = plan
        return True
