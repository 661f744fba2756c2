"""Where a witness's address came from, found by running its workgroup again."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from triage.execution.addresses import Accesses
from triage.execution.bits import FLAG, U64, Array, Bits
from triage.execution.budget import Budget
from triage.execution.dispatch import ARGUMENTS_BASE, Dispatch
from triage.execution.machine import Machine, Watcher
from triage.execution.memory import Memory
from triage.execution.steps import Step, Work
from triage.execution.survey import Witness
from triage.isa.instructions import Operand

_MOST_INPUTS = 64
# From gfx11 on, a 32-bit multiply-add is the lower half of a 64-bit one.
_MAY_WRAP = re.compile(r"_(mul|mad|add|lshl)(?!.*(_hi|_co_|64|f32|addc))|s_addk?_co_i32|u64_u32")
_MOVES_BITS_DOWN = re.compile(r"shr|bfe|brev|pk_mov")
_TAKES_ONE = {"cndmask": (0, 1), "cselect": (1, 0)}
"""The input that each gives when its flag is clear, and when it is set."""


class Loaded(Struct, frozen=True, order=True):
    """Up to four bytes of memory or of the arguments."""

    address: int
    size: int
    value: int


class Provenance(Struct, frozen=True):
    inputs: frozenset[Loaded] = frozenset()
    has_wrapped: bool = False
    """On the way, a sum or a product of numbers that were not negative left 31 bits."""
    upper: frozenset[Loaded] = frozenset()
    """Those that reach only the address's upper half, as the upper half of a number does."""

    def __or__(self, other: "Provenance") -> "Provenance":
        inputs = self.inputs | other.inputs if len(self.inputs) < _MOST_INPUTS else self.inputs
        return Provenance(inputs, self.has_wrapped or other.has_wrapped)


class _Arrived(Exception):
    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance


def trace_back(
    dispatch: Dispatch, memory: Memory, witness: Witness, budget: Budget
) -> Provenance | None:
    """None if the witness does not come about when its workgroup runs alone."""
    kernel, registers = dispatch.kernel, dispatch.start(np.array([witness.workgroup]))
    tracer = _Tracer(witness, *divmod(witness.work_item, kernel.lanes))
    for register, offset in kernel.preloaded.items():
        value = int(registers.read(Operand(register)).value.flat[0])
        tracer.made_of[register] = Provenance(
            frozenset([Loaded(ARGUMENTS_BASE + offset, 4, value)])
        )
    try:
        Machine(kernel.program, kernel.generation, registers, memory, tracer, budget).run()
    except _Arrived as arrived:
        return arrived.provenance
    return None


class _Tracer(Watcher):
    """Follows one lane."""

    def __init__(self, witness: Witness, wave: int, lane: int) -> None:
        self.made_of: dict[object, Provenance] = {}
        self._witness, self._place, self._address = witness, (0, wave, lane), 0

    def saw_access(self, step: Step, accesses: Accesses) -> None:
        self._address = self._own(accesses.address.value)
        if step is not self._witness.step or self._address != self._witness.address:
            return
        if (
            (access := step.addressing)
            and self._own(accesses.happens.value)
            and not self._own(accesses.address.doubt)
        ):
            operands = list(filter(None, (access.base, access.lane_part, access.scalar_part)))
            whole, lower = (
                self._of([register for each in operands for register in each.registers[:words]])
                for words in (2, 1)
            )
            raise _Arrived(replace(whole, upper=whole.inputs - lower.inputs))

    def saw_work(
        self, work: Work, inputs: Sequence[Bits], results: Sequence[Bits], lanes: Bits
    ) -> None:
        if self._own(lanes.highest):
            self.made_of.update(list(self._iter_results(work, inputs, results)))

    def _iter_results(
        self, work: Work, inputs: Sequence[Bits], results: Sequence[Bits]
    ) -> Iterator[tuple[object, Provenance]]:
        name, access = work.instruction.name, work.instruction.addressing
        written = [register for each in work.outputs for register in each.registers]
        if access:
            for n, (register, bits) in enumerate(zip(written, results, strict=True)):
                loaded = Loaded(self._address + 4 * n, min(access.size, 4), self._own(bits.value))
                yield register, Provenance(frozenset([] if self._own(bits.doubt) else [loaded]))
        elif not work.row:
            yield from ((register, Provenance()) for register in written)
        elif name == "v_writelane_b32":
            # Compilers keep spare scalars in the lanes of a vector register.
            yield (written[0], self._own(inputs[1].value)), self._of(work.inputs[0].registers)
        elif name == "v_readlane_b32":
            kept = self.made_of.get((work.inputs[0].register, self._own(inputs[1].value)))
            yield written[0], kept or self._of(work.inputs[0].registers)
        else:
            whole = self._computed(work, inputs, results[0], words=2)
            yield from ((register, whole) for register in written)
            if results[0].type is U64 and not _MOVES_BITS_DOWN.search(name) and written:
                yield written[0], self._computed(work, inputs, results[0], words=1)

    def _computed(self, work: Work, inputs: Sequence[Bits], result: Bits, words: int) -> Provenance:
        """`words` says how many of each input's registers count."""
        name, pairs = work.instruction.name, list(zip(work.inputs, inputs, strict=True))
        if choices := next((pair for word, pair in _TAKES_ONE.items() if word in name), None):
            pairs = [pairs[choices[self._own(inputs[2].value)]]]
        numbers = [(operand, bits) for operand, bits in pairs if bits.type is not FLAG]
        provenance = self._of(
            [register for each, _ in numbers for register in each.registers[:words]]
        )
        values = [self._own(bits.value) for _, bits in numbers]
        if not _MAY_WRAP.search(name) or any(each >> 31 & 1 for each in values):
            return provenance
        is_past = ("mul" in name or "mad" in name) and values[0] * values[1] >> 31
        return provenance | Provenance(
            has_wrapped=bool(is_past or self._own(result.value) >> 31 & 1)
        )

    def _of(self, registers: Sequence[int]) -> Provenance:
        whole = Provenance()
        for register in registers:
            whole |= self.made_of.get(register, whole)
        return whole

    def _own(self, array: Array) -> int:
        place = tuple(min(at, size - 1) for at, size in zip(self._place, array.shape, strict=True))
        return int(array[place])
