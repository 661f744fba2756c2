"""Whether a smaller archive has the same bug. Leaving records out can make a new one."""

from msgspec import Struct

from triage.analysis.diagnosis import Diagnosis
from triage.analysis.signature import Signature, signature_of
from triage.analysis.state.flight import launches_of
from triage.analysis.state.location import NEAR
from triage.hip.kernel_names import may_share_a_kernel
from triage.model.addresses import NEAR_NULL, PAGE_SIZE
from triage.model.memory import Relation
from triage.model.observations import NulledPointer


class _Place(Struct, frozen=True):
    """A fault's address, in terms that hold from one replay to the next."""

    address: int
    beside: tuple[int, Relation, bool] | None
    """An allocation's recorded base, how the address lies to it, and whether far from it."""
    offsets: dict[int, int]
    """From each pointer of the failing work, by its recorded value."""

    def is_like(self, other: "_Place") -> bool:
        if self.address == other.address or (self.beside and self.beside == other.beside):
            return True
        shared = self.offsets.keys() & other.offsets.keys()
        if any(abs(self.offsets[each] - other.offsets[each]) < PAGE_SIZE for each in shared):
            return True
        # Waves that go far astray do not fault in the same order each time.
        return self._is_wild and other._is_wild

    @property
    def _is_wild(self) -> bool:
        return self.beside is None and self.address >= NEAR_NULL


class Imprint(Struct, frozen=True):
    """What a replay's failure has to share with another to count as the same."""

    signature: Signature
    kernel: str | None
    possible_kernels: set[str]
    details: Signature
    """The class and what tells its causes apart, with no kernel."""
    place: _Place | None
    nulled: set[int]

    def is_met_by(self, trial: "Imprint") -> bool:
        if trial.details != self.details or not trial.nulled <= self.nulled:
            return False
        if self.place and not (trial.place and self.place.is_like(trial.place)):
            return False
        if self.kernel:
            return trial.signature == self.signature
        # With fewer launches around it, the kernel may gain its name.
        return may_share_a_kernel(self.possible_kernels, trial.possible_kernels)


def imprint_of(diagnosis: Diagnosis) -> Imprint:
    verdict = diagnosis.verdict
    nulled = {line.pointer for line in verdict.run.having(NulledPointer)}
    return Imprint(
        signature=diagnosis.signature,
        kernel=diagnosis.kernel,
        possible_kernels=diagnosis.possible_kernels,
        details=signature_of(verdict.incident, None),
        place=_place_of(diagnosis),
        nulled=nulled,
    )


def _place_of(diagnosis: Diagnosis) -> _Place | None:
    address, fit = diagnosis.address, diagnosis.location and diagnosis.location.fit
    if address is None:
        return None
    launches = (launch for work in diagnosis.unfinished for launch in launches_of(work))
    given = {pointer.value for launch in launches for pointer in launch.pointers}
    pairs = (pair for pair in diagnosis.verdict.trace.pairs if pair.live and pair.recorded in given)
    offsets = {int(pair.recorded): address - pair.live for pair in pairs}
    beside = (fit.allocation.base, fit.relation, fit.gap > NEAR) if fit else None
    return _Place(address, beside, offsets)
